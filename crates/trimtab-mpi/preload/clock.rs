//! Reads the reference rank's clock by round trips, and keeps the fastest.

use crate::mpi::{Mpi, Waiting};
use crate::shared::abi::Handle;
use crate::shared::format::RoundTrip;
use crate::sys::now_ns;

const MOST_TRIPS: u32 = 200;
/// The first few trips set up connections and are slow, so they never end the measurement.
const FEWEST_TRIPS: u32 = 10;
const BUDGET_NS: u64 = 5_000_000;
const ASK: u64 = 1;
const DONE: u64 = 0;

/// The traced ranks, with a communicator that the program cannot see. The first is the reference.
pub struct Peers {
    mpi: Mpi,
    comm: Handle,
    count: usize,
    is_reference: bool,
}

impl Peers {
    /// Every rank of the roster must call this.
    pub fn join(mpi: Mpi, roster: &[u32], rank: u32) -> Option<Peers> {
        let comm = mpi.communicator_of(roster)?;
        Some(Peers { mpi, comm, count: roster.len(), is_reference: roster.first() == Some(&rank) })
    }

    /// Every peer must call this. The reference needs no trip, and gets none.
    pub fn measure(&self) -> Option<RoundTrip> {
        if self.is_reference {
            self.serve();
            return None;
        }
        // Ranks sleep out of turn, so that the two that measure have cores to run on.
        self.mpi.receive(self.comm, 0, Waiting::Asleep)?;
        let fastest = self.fastest_trip();
        self.mpi.send(self.comm, 0, DONE)?;
        self.mpi.receive(self.comm, 0, Waiting::Asleep)?;
        fastest
    }

    pub fn leave(&self) {
        self.mpi.free(self.comm);
    }

    fn serve(&self) -> Option<()> {
        for peer in 1..self.count {
            self.mpi.send(self.comm, peer, ASK)?;
            let mut waiting = Waiting::Asleep;
            while self.mpi.receive(self.comm, peer, waiting)? == ASK {
                self.mpi.send(self.comm, peer, now_ns())?;
                waiting = Waiting::Eagerly;
            }
        }
        (1..self.count).try_for_each(|peer| self.mpi.send(self.comm, peer, DONE))
    }

    fn fastest_trip(&self) -> Option<RoundTrip> {
        let deadline_ns = now_ns() + BUDGET_NS;
        (0..MOST_TRIPS)
            .take_while(|&trip| trip < FEWEST_TRIPS || now_ns() < deadline_ns)
            .map_while(|_| {
                let asked_ns = now_ns();
                self.mpi.send(self.comm, 0, ASK)?;
                let reference_ns = self.mpi.receive(self.comm, 0, Waiting::Eagerly)?;
                Some(RoundTrip { asked_ns, reference_ns, answered_ns: now_ns() })
            })
            .min_by_key(|trip| trip.duration_ns())
    }
}
