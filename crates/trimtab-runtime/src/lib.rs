//! The live loop, job supervision and run folders. Internal to trimtab, with no stable interface.
#![forbid(unsafe_code)]

pub mod agent;
pub mod compare;
pub mod doctor;
mod error;
pub mod fleet;
pub mod folder;
mod launch;
mod live;
pub mod memory;
pub mod parity;
pub mod plan;
pub mod provenance;
pub mod raw;
pub mod recording;
mod report;
mod stall;
pub mod summary;
pub mod supervise;
pub mod sweep;

pub use error::{Error, Result};
pub use live::nfs;

/// Slurm's name for this node if it has given one, or else the host's. It is safe as a folder's name.
pub fn node_name() -> String {
    let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let name = std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| host()).replace('/', "_");
    if name.trim_matches('.').is_empty() { "node".into() } else { name }
}
