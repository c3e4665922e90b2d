//! The options that say where tasks run.

use std::net::IpAddr;
use std::path::PathBuf;

use trimtab_net::transport::Placement;

#[derive(clap::Args)]
pub struct PlacementArgs {
    /// The number of tasks [default: the MPI launcher's, or 2]
    #[arg(long, value_name = "N")]
    tasks: Option<u32>,
    /// The address that a task listens on; several are dealt out to the tasks in turn [default: 127.0.0.1]
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    address: Vec<IpAddr>,
    /// A command to start a task under, such as 'ip netns exec left'; several are dealt out in turn
    #[arg(long, value_name = "COMMAND")]
    prefix: Vec<String>,
    /// Leave Nagle's algorithm on, so that TCP batches small messages
    #[arg(long)]
    nagle: bool,
    /// The MPI library to load [default: the launcher's]
    #[arg(long, value_name = "FILE")]
    mpi_lib: Option<PathBuf>,
}

impl PlacementArgs {
    pub fn placement(&self) -> Placement {
        Placement {
            tasks: self.tasks,
            addresses: self.address.clone(),
            prefixes: self.prefix.clone(),
            nagle: self.nagle,
            mpi_library: self.mpi_lib.clone(),
        }
    }
}
