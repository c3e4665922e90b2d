//! What is known of one file.

use std::path::PathBuf;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{Disk, KiB};

/// A file as the page cache knows it: under overlayfs, the one in its layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct FileId {
    /// In the kernel's own encoding; see [`device_number`].
    pub device: u64,
    pub inode: u64,
}

pub fn device_number(major: u32, minor: u32) -> u64 {
    u64::from(major) << 20 | u64::from(minor)
}

/// Reads `major:minor`.
pub fn parse_device(text: &str, radix: u32) -> Option<u64> {
    let (major, minor) = text.split_once(':')?;
    Some(device_number(u32::from_str_radix(major, radix).ok()?, u32::from_str_radix(minor, radix).ok()?))
}

/// Cumulative. Distances are in pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Counters {
    pub faults: u64,
    pub reads: u64,
    /// Accesses that continue no run.
    pub jumps: u64,
    /// Distance moved within runs.
    pub forward: u64,
    pub backward: u64,
    /// Pages that read() returned.
    pub returned: u64,
    /// Pages brought into the cache, readahead's included. This is never a measure of work.
    pub fetched: u64,
    /// Pieces in which they were added.
    pub folios: u64,
    /// Of offsets in 1024ths of the file.
    pub offset_sum: u64,
    pub offset_squares: u64,
    /// Of distances between a thread's successive accesses.
    pub distance_sum: u64,
}

impl Counters {
    fn combine(mut self, other: &Counters, operation: fn(u64, u64) -> u64) -> Counters {
        let mine: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut self));
        let theirs: &[u64] = bytemuck::cast_slice(std::slice::from_ref(other));
        mine.iter_mut().zip(theirs).for_each(|(mine, theirs)| *mine = operation(*mine, *theirs));
        self
    }

    pub fn since(self, earlier: &Counters) -> Counters {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn plus(self, other: &Counters) -> Counters {
        self.combine(other, u64::saturating_add)
    }

    pub fn events(&self) -> u64 {
        self.faults + self.reads
    }

    /// Net, so that dithering about one place counts for nothing.
    pub fn covered(&self) -> u64 {
        self.forward.abs_diff(self.backward)
    }
}

/// Whether a file's readahead can be changed, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Open,
    /// The job gave its own advice.
    Advised,
    /// Without eBPF, a read() file's advice cannot be seen.
    AdviceUnknown,
    /// Holding a duplicate would prolong its lock, so it waits until it has been seen twice.
    Locked,
    /// Closing a duplicate would flush it over the network.
    RemoteWritable,
    AnotherTuner,
    Denied,
    /// No readahead setting stands behind its filesystem.
    NoDisk,
    /// The job has no descriptor for it any more.
    Closed,
    /// Program code.
    Executable,
    /// Not on a filesystem that `--only` names.
    Outside,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileInfo {
    pub id: FileId,
    pub path: Option<PathBuf>,
    pub disk: Option<Disk>,
    pub reach: Reach,
    /// Its readahead without trimtab.
    pub untuned: Option<KiB>,
}
