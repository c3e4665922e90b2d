//! The calls that the tracer makes for its own purposes.

use std::ffi::c_int;
use std::thread;
use std::time::Duration;

use crate::shared::abi::{Abi, Handle, SUCCESS, Status, StatusBuffer};
use crate::symbols::{self, Function};

/// Any valid tag would do: the tracer's messages have a communicator of their own.
const TAG: usize = 0x7454;
const THREAD_MULTIPLE: c_int = 3;
/// Polls before a waiter offers its core to a peer that may need it.
const SPINS: u32 = 64;

/// Calls a function of the real library, and gives `None` if it fails.
macro_rules! pmpi {
    ($name:ident($($arg:expr),*)) => {{
        static FUNCTION: Function = Function::new(concat!("PMPI_", stringify!($name)));
        let args = [$($arg as usize),*];
        // SAFETY: each use below passes the standard's arguments, with handles that MPI has accepted or made.
        (unsafe { FUNCTION.call(&args) } == SUCCESS).then_some(())
    }};
}

/// How to wait for a message.
#[derive(Clone, Copy)]
pub enum Waiting {
    Eagerly,
    Asleep,
}

/// An initialised MPI library. The handles given to its methods must be live.
#[derive(Clone, Copy)]
pub struct Mpi {
    pub abi: Abi,
}

impl Mpi {
    pub fn detect() -> Option<Mpi> {
        // SAFETY: `find` looks in the MPI library that the program has loaded.
        unsafe { Abi::detect(symbols::find) }.map(|abi| Mpi { abi })
    }

    pub fn rank_and_size(&self) -> Option<(u32, u32)> {
        let (mut rank, mut size) = (0_u32, 0_u32);
        pmpi!(Comm_rank(self.abi.comm_world.0, &raw mut rank))?;
        pmpi!(Comm_size(self.abi.comm_world.0, &raw mut size))?;
        Some((rank, size))
    }

    /// Whether threads may call MPI at the same time.
    pub fn is_concurrent(&self) -> bool {
        let mut level = THREAD_MULTIPLE;
        pmpi!(Query_thread(&raw mut level));
        level >= THREAD_MULTIPLE
    }

    #[inline]
    pub fn bytes(&self, count: u64, datatype: usize) -> u64 {
        let mut size = 0_u64;
        if count > 0 {
            pmpi!(Type_size_x(datatype, &raw mut size));
        }
        size.saturating_mul(count)
    }

    /// The status of a request that is complete. The request stays as it is.
    pub fn status_of(&self, request: Handle) -> Option<Status> {
        let (mut done, mut status) = (0_i32, StatusBuffer::default());
        pmpi!(Request_get_status(request.0, &raw mut done, &raw mut status))?;
        // SAFETY: the buffer has room for a status.
        (done != 0).then(|| unsafe { self.abi.status_at(&raw const status as usize, 0) })
    }

    /// The world ranks of a communicator's own group, negative for processes of another job.
    pub fn members(&self, comm: Handle) -> Option<Vec<c_int>> {
        let mut group = Handle::default();
        pmpi!(Comm_group(comm.0, &raw mut group))?;
        self.world_ranks(group)
    }

    /// The world ranks of an intercommunicator's other group; `None` for an ordinary communicator.
    pub fn remote_members(&self, comm: Handle) -> Option<Vec<c_int>> {
        let (mut inter, mut group) = (0_i32, Handle::default());
        pmpi!(Comm_test_inter(comm.0, &raw mut inter)).filter(|()| inter != 0)?;
        pmpi!(Comm_remote_group(comm.0, &raw mut group))?;
        self.world_ranks(group)
    }

    fn world_ranks(&self, mut group: Handle) -> Option<Vec<c_int>> {
        let (mut world, mut size) = (Handle::default(), 0_i32);
        pmpi!(Comm_group(self.abi.comm_world.0, &raw mut world))?;
        pmpi!(Group_size(group.0, &raw mut size))?;
        let ranks: Vec<c_int> = (0..size).collect();
        let mut translated = ranks.clone();
        pmpi!(Group_translate_ranks(group.0, size, ranks.as_ptr(), world.0, translated.as_mut_ptr()))?;
        pmpi!(Group_free(&raw mut group))?;
        pmpi!(Group_free(&raw mut world))?;
        Some(translated)
    }

    /// Makes a communicator of some world ranks. Only those ranks take part.
    pub fn communicator_of(&self, ranks: &[u32]) -> Option<Handle> {
        let [mut world, mut group, mut comm] = [Handle::default(); 3];
        pmpi!(Comm_group(self.abi.comm_world.0, &raw mut world))?;
        pmpi!(Group_incl(world.0, ranks.len(), ranks.as_ptr(), &raw mut group))?;
        pmpi!(Comm_create_group(self.abi.comm_world.0, group.0, TAG, &raw mut comm))?;
        pmpi!(Group_free(&raw mut group))?;
        pmpi!(Group_free(&raw mut world))?;
        Some(comm)
    }

    pub fn free(&self, mut comm: Handle) {
        pmpi!(Comm_free(&raw mut comm));
    }

    pub fn send(&self, comm: Handle, to: usize, word: u64) -> Option<()> {
        pmpi!(Send(&raw const word, 8, self.abi.byte.0, to, TAG, comm.0))
    }

    pub fn receive(&self, comm: Handle, from: usize, waiting: Waiting) -> Option<u64> {
        // Left allocated if MPI fails, since the receive may still be pending then.
        let word = Box::into_raw(Box::new(0_u64));
        let (mut request, mut done) = (Handle::default(), 0_i32);
        pmpi!(Irecv(word, 8, self.abi.byte.0, from, TAG, comm.0, &raw mut request))?;
        let mut polls = 0_u32;
        loop {
            pmpi!(Test(&raw mut request, &raw mut done, self.abi.status_ignore))?;
            if done != 0 {
                // SAFETY: the pointer came from a box, and MPI has finished with it.
                return Some(*unsafe { Box::from_raw(word) });
            }
            polls = polls.saturating_add(1);
            match waiting {
                _ if polls < SPINS => {}
                Waiting::Eagerly => thread::yield_now(),
                Waiting::Asleep => thread::sleep(Duration::from_micros(50)),
            }
        }
    }
}
