//! Moving bytes between tasks, over TCP or MPI, and starting the tasks.

pub(crate) mod collective;
pub(crate) mod ending;
mod launch;
mod mpi;
mod tcp;

pub use launch::{Placement, launch};
pub use trimtab_mpi::buffer::Buffer;

use trimtab_mpi::library::{self, World};

use crate::op::{Tag, Task};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{doing}: {cause}")]
    Io { doing: String, cause: std::io::Error },
    #[error("{0}")]
    Placement(String),
    #[error("{0}")]
    Failed(String),
    #[error("task {task} was waiting for task {peer}, which has gone")]
    Gone { task: Task, peer: Task },
    #[error("task {from} sent {sent} bytes where {expected} were expected")]
    Truncated { from: Task, sent: usize, expected: usize },
    #[error("messages that came before their receives fill a quarter of the memory; receive them sooner")]
    Flooded,
    #[error(transparent)]
    Mpi(#[from] library::Error),
}

impl Error {
    fn io(doing: impl Into<String>) -> impl FnOnce(std::io::Error) -> Error {
        move |cause| Error::Io { doing: doing.into(), cause }
    }
}

/// One task's connection to all tasks, itself included.
pub trait Transport {
    fn task(&self) -> Task;
    fn tasks(&self) -> u32;
    /// `TCP`, or `MPI` and the library's own name.
    fn describe(&self) -> String;
    /// Returns once `data` may be used again.
    fn send(&mut self, to: Task, tag: Tag, data: &[u8]) -> Result<(), Error>;
    /// Receives a message of at most `data.len()` bytes.
    fn recv(&mut self, from: Task, tag: Tag, data: &mut [u8]) -> Result<(), Error>;
    fn isend(&mut self, to: Task, tag: Tag, data: Buffer) -> Result<(), Error>;
    fn irecv(&mut self, from: Task, tag: Tag, data: Buffer) -> Result<(), Error>;
    /// Completes every asynchronous operation, and appends their buffers to `done` in the order of posting.
    fn wait_all(&mut self, done: &mut Vec<Buffer>) -> Result<(), Error>;
    /// The MPI underneath, whose own collective operations are then used.
    fn mpi(&mut self) -> Option<&mut World> {
        None
    }
}
