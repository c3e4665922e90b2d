//! Starts the tasks of a run.

use std::net::IpAddr;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Transport};

/// Where the tasks run and how they reach each other.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The number of tasks. The default is the MPI launcher's count, or else 2.
    pub tasks: Option<u32>,
    /// The addresses that tasks listen on, dealt out in turn. The default is loopback.
    pub addresses: Vec<IpAddr>,
    /// Commands that tasks are started under, such as `ip netns exec left`, dealt out in turn.
    pub prefixes: Vec<String>,
    /// Leaves Nagle's algorithm on.
    pub nagle: bool,
    pub mpi_library: Option<PathBuf>,
}

/// Runs `body` in every task, and gives all their results to one process; any other gets `None`.
///
/// Over TCP each task is this program started again with the same arguments, so the way to this call must
/// have no side effects. Under an MPI launcher this process is one of the tasks already.
pub fn launch<T: Serialize + DeserializeOwned>(
    _placement: &Placement,
    _body: impl FnOnce(&mut dyn Transport) -> Result<T, Error>,
) -> Result<Option<Vec<T>>, Error> {
    Err(Error::Placement("no transport is built in yet".into()))
}
