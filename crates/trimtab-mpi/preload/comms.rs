//! Gives each communicator a number that its members agree on without talking.
//!
//! The number is a hash of the parent, the members, and how many communicators with that parent and those
//! members came before. Creation is collective, so all members count alike.

use std::ffi::c_int;
use std::sync::Arc;

use crate::hash::{self, Map};
use crate::mpi::Mpi;
use crate::shared::abi::Handle;
use crate::shared::format::Envelope;

pub struct Communicator {
    /// Its position among those of this rank's file.
    pub index: u32,
    pub id: u64,
    pub is_inter: bool,
    /// The world ranks that its messages can address.
    peers: Arc<[c_int]>,
}

impl Communicator {
    /// `None` for `MPI_PROC_NULL`, a wildcard, or a process of another job.
    #[inline]
    pub fn envelope(&self, rank: c_int, tag: c_int) -> Option<Envelope> {
        let peer = *self.peers.get(usize::try_from(rank).ok()?)?;
        Some(Envelope { comm: self.index, peer: peer.try_into().ok()?, tag: tag.try_into().ok()? })
    }
}

pub struct Communicators {
    mpi: Mpi,
    world: Arc<Communicator>,
    live: Map<Handle, Arc<Communicator>>,
    /// How many communicators each combination of parent and members has had.
    generations: Map<u64, u64>,
    count: u32,
    /// The numbers of those that the file has yet to introduce.
    pub unannounced: Vec<u64>,
}

impl Communicators {
    pub fn new(mpi: Mpi, world_size: u32) -> Communicators {
        let world = Arc::new(Communicator {
            index: 0,
            id: 0,
            is_inter: false,
            peers: (0..world_size as c_int).collect(),
        });
        let (live, generations) = Default::default();
        Communicators { mpi, unannounced: vec![world.id], world, live, generations, count: 1 }
    }

    /// Looks up a communicator that MPI has just accepted. Some, such as `MPI_COMM_SELF`, are first met here.
    #[inline]
    pub fn get(&mut self, comm: Handle) -> &Arc<Communicator> {
        if comm == self.mpi.abi.comm_world {
            return &self.world;
        }
        if !self.live.contains_key(&comm) {
            self.created(comm, None);
        }
        &self.live[&comm]
    }

    #[cold]
    pub fn created(&mut self, comm: Handle, parent: Option<Handle>) {
        let parent = parent.map(|parent| self.get(parent).id);
        let local = self.mpi.members(comm).unwrap_or_default();
        match self.mpi.remote_members(comm) {
            // The two sides see the groups the other way round.
            Some(remote) => {
                let lineage = hash::of((parent, (&local).min(&remote), (&local).max(&remote)));
                self.insert(comm, lineage, true, remote.into());
            }
            None => self.insert(comm, hash::of((parent, &local)), false, local.into()),
        }
    }

    /// Asks MPI nothing about the copy, which may not be ready yet.
    pub fn duplicated(&mut self, comm: Handle, parent: Handle) {
        let parent = Arc::clone(self.get(parent));
        self.insert(comm, hash::of(parent.id), parent.is_inter, Arc::clone(&parent.peers));
    }

    pub fn forget(&mut self, comm: Handle) {
        self.live.remove(&comm);
    }

    fn insert(&mut self, comm: Handle, lineage: u64, is_inter: bool, peers: Arc<[c_int]>) {
        let generation = self.generations.entry(lineage).or_default();
        *generation += 1;
        let id = hash::of((lineage, *generation));
        self.live.insert(comm, Arc::new(Communicator { index: self.count, id, is_inter, peers }));
        self.unannounced.push(id);
        self.count += 1;
    }
}
