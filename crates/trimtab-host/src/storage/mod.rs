//! Readahead: seeing how a job reads its files, and changing the value of one open file.

mod advice;
pub mod cost;
mod cursor;
mod descriptor;
mod disk;
mod engine;
mod examine;
mod faults;
mod files;
mod identity;
mod kernel;
mod local;
mod mappings;
mod mount;
pub mod nfs;
mod object;
mod opens;
pub mod raw;
mod replay;
pub mod sentry;
mod tripwire;
mod undo;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use advice::{inspect_open, window};
pub use disk::{Disk, DiskCounters, KiB};
pub use engine::Engine;
pub use files::{Counters, FileId, FileInfo, Reach};
pub use local::{LocalStorage, probe};
pub use mount::{Filesystem, Mounts};
pub use replay::Replay;
pub use undo::{ChangedDisk, ChangedOpen};

use crate::{Activity, Result};

/// Readahead hardly matters below this size. The eBPF programs have the same limit.
const SMALL_BYTES: u64 = 512 << 10;

pub fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// Bytes that all programs have read from all disks and NFS servers.
pub fn machine_read_bytes() -> Option<u64> {
    let kib = |line: &str| line.strip_prefix("pgpgin ")?.parse::<u64>().ok();
    Some((crate::read_text("/proc/vmstat").ok()?.lines().find_map(kib)? << 10) + nfs::read_bytes())
}

/// Where the counters come from, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sensor {
    /// The page cache's tracepoints of Linux 6.12.
    Ebpf,
    /// Page-fault and system-call tracepoints.
    EbpfOlder,
    /// /proc and sampled page faults.
    Proc,
}

/// What this user can do on this machine. Each `String` gives a cause and its fix.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Abilities {
    pub sensor: Sensor,
    /// Why a better sensor is not in use.
    pub sensor_limit: Option<String>,
    /// Why readahead cannot be set.
    pub cannot_act: Option<String>,
}

/// An open file that bypasses the page cache's readahead.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Bypass {
    Direct {
        example: PathBuf,
    },
    /// A filesystem with its own prefetching, by its type.
    Filesystem(String),
}

/// All privileged sensing and acting for one job's readahead. Every argument and result can be serialised,
/// so that another process can serve it.
pub trait Storage {
    /// Cheap, and needs no sensor.
    fn activity(&mut self) -> Activity;
    /// The job's open files that no readahead reaches.
    fn bypasses(&mut self) -> Vec<Bypass>;
    /// Attaches the sensor, loading it the first time.
    fn watch(&mut self) -> Result<Abilities>;
    /// Detaches it. The counters stand still until the next `watch`.
    fn doze(&mut self);
    fn sample(&mut self) -> Result<Vec<(FileId, Counters)>>;
    /// Looks through the job's descriptors for these files.
    fn describe(&mut self, files: &[FileId]) -> Vec<FileInfo>;
    /// Sets the readahead of the job's opens of these files; `None` gives each its own value back.
    fn set(&mut self, files: &[FileId], value: Option<KiB>) -> Result<()>;
    /// Restores these files and drops their counters.
    fn forget(&mut self, files: &[FileId]) -> Result<()>;
    /// Leaves a value on a whole disk, or takes it off. `false` if an administrator has set their own.
    fn hold(&mut self, disk: &Disk, value: Option<KiB>) -> Result<bool>;
    fn disk_counters(&mut self, disk: &Disk) -> Option<DiskCounters>;
}
