//! MPI as a transport.

use trimtab_mpi::library::World;

use super::{Buffer, Error, Transport};
use crate::op::{Tag, Task};

impl Transport for World {
    fn task(&self) -> Task {
        self.rank
    }

    fn tasks(&self) -> u32 {
        self.ranks
    }

    fn describe(&self) -> String {
        format!("MPI ({})", self.version)
    }

    #[inline]
    fn send(&mut self, to: Task, tag: Tag, data: &[u8]) -> Result<(), Error> {
        Ok(World::send(self, to, tag, data)?)
    }

    #[inline]
    fn recv(&mut self, from: Task, tag: Tag, data: &mut [u8]) -> Result<(), Error> {
        Ok(World::recv(self, from, tag, data)?)
    }

    fn isend(&mut self, to: Task, tag: Tag, data: Buffer) -> Result<(), Error> {
        Ok(World::isend(self, to, tag, data)?)
    }

    fn irecv(&mut self, from: Task, tag: Tag, data: Buffer) -> Result<(), Error> {
        Ok(World::irecv(self, from, tag, data)?)
    }

    fn wait_all(&mut self, done: &mut Vec<Buffer>) -> Result<(), Error> {
        Ok(World::wait_all(self, done)?)
    }

    fn mpi(&mut self) -> Option<&mut World> {
        Some(self)
    }
}
