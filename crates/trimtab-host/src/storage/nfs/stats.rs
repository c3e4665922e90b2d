//! /proc/PID/mountstats, which the kernel answers from memory and shows to any user.

use std::collections::HashSet;

use crate::storage::mount::unescape;
use crate::storage::{Filesystem, KiB, Mounts};
use crate::{Process, Result, read_text};

/// Cumulative, for all programs that use the mount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadCounters {
    pub reads: u64,
    /// Of file data that the server returned.
    pub bytes: u64,
    pub round_trip_ms: u64,
    /// From each request's creation to its completion, queueing included.
    pub execute_ms: u64,
}

impl ReadCounters {
    pub fn since(self, earlier: ReadCounters) -> ReadCounters {
        ReadCounters {
            reads: self.reads.saturating_sub(earlier.reads),
            bytes: self.bytes.saturating_sub(earlier.bytes),
            round_trip_ms: self.round_trip_ms.saturating_sub(earlier.round_trip_ms),
            execute_ms: self.execute_ms.saturating_sub(earlier.execute_ms),
        }
    }
}

/// A mounted export. Mounts that share a cache are one.
#[derive(Clone, Debug)]
pub struct Export {
    pub filesystem: Filesystem,
    /// Such as `3` or `4.2`.
    pub version: String,
    pub rsize: KiB,
    pub counters: ReadCounters,
}

/// The exports that a process sees.
pub fn exports(process: Process) -> Result<Vec<Export>> {
    Ok(parse(&read_text(process.path("mountstats"))?, &Mounts::of(process)?))
}

fn parse(text: &str, mounts: &Mounts) -> Vec<Export> {
    let mut seen = HashSet::new();
    // Both tables list mounts in one order, which tells apart those stacked on one folder.
    let mut listed = mounts.all().iter().filter(|found| found.is_nfs());
    let export = |section: &str| {
        let (place, kind) =
            section.lines().next()?.split_once(" mounted on ")?.1.split_once(" with fstype ")?;
        if !matches!(kind.split(' ').next(), Some("nfs" | "nfs4")) {
            return None;
        }
        let filesystem = listed.find(|found| found.mount_point == unescape(place))?.clone();
        let version = filesystem.option("vers")?.to_owned();
        let rsize = KiB(filesystem.option("rsize")?.parse::<u32>().ok()? >> 10);
        let counters = counters(section)?;
        seen.insert(filesystem.device).then_some(Export { filesystem, version, rsize, counters })
    };
    text.split("\ndevice ").filter_map(export).collect()
}

fn counters(section: &str) -> Option<ReadCounters> {
    let numbers = |key: &str| -> Option<Vec<u64>> {
        let line = section.lines().find_map(|line| line.trim_start().strip_prefix(key))?;
        line.split_whitespace().map(|number| number.parse().ok()).collect()
    };
    // Version 4.2 may read with either.
    let operations = [Some(numbers("READ:")?), numbers("READ_PLUS:")];
    let total = |field: usize| operations.iter().flatten().map(|line| line.get(field)).sum::<Option<u64>>();
    Some(ReadCounters {
        reads: total(0)?,
        bytes: *numbers("bytes:")?.get(4)?,
        round_trip_ms: total(6)?,
        execute_ms: total(7)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "\
1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 0:52 / /my\\040data rw - nfs4 files:/data rw,vers=4.2,rsize=1048576
3 2 0:53 / /my\\040data ro - nfs files:/data ro,vers=3,rsize=32768,mountvers=3
4 1 0:52 / /again rw - nfs4 files:/data rw,vers=4.2,rsize=1048576";

    fn section(place: &str, kind: &str, operations: &str) -> String {
        format!(
            "device files:/data mounted on {place} with fstype {kind} statvers=1.1\n\
             \tbytes:\t1 2 3 4 8192 6 7 8\n\tper-op statistics\n\t READLINK: 9 9 0 9 9 9 9 9 0\n{operations}\n\n"
        )
    }

    #[test]
    fn stacked_and_shared_mounts_and_both_read_operations_are_told_apart() {
        let both = "\t  READ: 2 2 0 10 20 1 30 40 0\n\t READ_PLUS: 5 5 0 10 20 1 3 4 0";
        let text = [
            "device /dev/sda1 mounted on / with fstype ext4\n".into(),
            section("/my\\040data", "nfs4", both),
            section("/my\\040data", "nfs", "\t  READ: 1 1 0 10 20 1 6 9"),
            section("/again", "nfs4", both),
        ];
        let found: Vec<_> = parse(&text.concat(), &Mounts::parse(MOUNTS))
            .into_iter()
            .map(|one| (one.filesystem.device, one.version, one.rsize.0, one.counters))
            .collect();
        let read =
            |reads, round_trip_ms, execute_ms| ReadCounters { reads, bytes: 8192, round_trip_ms, execute_ms };
        assert_eq!(found, [(52, "4.2".into(), 1024, read(7, 33, 44)), (53, "3".into(), 32, read(1, 6, 9))]);
    }

    #[test]
    fn a_mount_without_counters_is_left_out_rather_than_shown_as_idle() {
        assert!(parse(&section("/again", "nfs4", "\t READ: 1 1"), &Mounts::parse(MOUNTS)).is_empty());
    }
}
