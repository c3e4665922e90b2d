//! Linux for trimtab: sensors, knobs and the journal. It decides nothing. Internal: not a stable interface.

pub mod cpu;
mod error;
pub mod job;
pub mod journal;
mod process;
pub mod progress;
pub mod scratch;
pub mod slurm;
pub mod storage;
mod tree;

pub use error::{At, Error, Result};
pub use process::{Activity, Process};
pub use tree::{Target, Tree};

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The text of a kernel file, whose paths and names need not be UTF-8.
pub(crate) fn read_text(path: impl AsRef<std::path::Path>) -> Result<String> {
    let bytes = std::fs::read(&path).at(&path)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
