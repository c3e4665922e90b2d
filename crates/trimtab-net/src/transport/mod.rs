//! Moving bytes between tasks, over TCP or MPI, and starting the tasks.

mod launch;

pub use launch::{Placement, launch};
pub use trimtab_mpi::buffer::Buffer;

use crate::op::{Tag, Task};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{doing}: {cause}")]
    Io { doing: String, cause: std::io::Error },
    #[error("{0}")]
    Placement(String),
    #[error("{0}")]
    Failed(String),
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
}
