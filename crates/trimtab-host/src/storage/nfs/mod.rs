//! NFS clients: their counters, their READ requests, and a second mount with another rsize.
//!
//! Only [`mount_again`] talks to a server.

mod remount;
mod stats;
mod trace;

use std::collections::BTreeSet;
use std::path::Path;

pub use remount::{Outside, mount_again};
pub use stats::{Export, ReadCounters, exports};
pub use trace::{Reads, Request, Tracer};

use super::Mounts;
use super::descriptor::Descriptor;
use super::mappings::mappings;
use crate::Process;

/// One system call on a node that has never mounted NFS.
pub fn is_loaded() -> bool {
    Path::new("/proc/fs/nfsfs").exists()
}

pub fn is_mounted() -> bool {
    is_loaded() && Mounts::own().is_ok_and(|mounts| mounts.all().iter().any(|found| found.is_nfs()))
}

/// Bytes that all programs have fetched from NFS servers.
pub(super) fn read_bytes() -> u64 {
    let all = is_loaded().then(|| Process::current().and_then(exports).ok()).flatten();
    all.iter().flatten().map(|export| export.counters.bytes).sum()
}

/// The filesystems on which a process has large files open or data mapped.
pub fn devices_used(process: Process) -> BTreeSet<u64> {
    let open = Descriptor::all_of(process).into_iter().map(|(descriptor, _)| descriptor.shown.device);
    let mapped = mappings(process);
    let code: BTreeSet<_> = mapped.iter().filter(|one| one.executable).map(|one| one.file).collect();
    open.chain(mapped.iter().filter(|one| !code.contains(&one.file)).map(|one| one.file.device)).collect()
}
