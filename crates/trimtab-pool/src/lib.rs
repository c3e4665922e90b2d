#![doc = include_str!("../README.md")]
#![deny(missing_docs)]

pub mod cilk;
#[cfg(doctest)]
mod compile_fail;
mod deque;
mod graph;
mod inbox;
mod job;
mod join;
mod latch;
mod limits;
mod loops;
mod observe;
mod os;
mod pool;
mod progress;
mod registry;
mod scope;
mod sleep;
mod sync;
mod worker;

pub use graph::{Cycle, Graph, TaskId};
pub use join::join;
pub use loops::{Balance, ParIter, Schedule};
pub use observe::{Event, EventKind, Recording, Stats, WorkerStats};
pub use pool::{Pool, current_num_threads};
pub use scope::{Scope, scope};
pub use worker::Worker;

/// The traits that give ranges, slices and vectors their parallel loops.
pub mod prelude {
    pub use crate::loops::{IntoParallelIterator, ParallelSlice, ParallelSliceMut};
}
