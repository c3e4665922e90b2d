//! A name for a disk that outlasts reboots, which its number does not.

use std::path::Path;

use super::{Disk, Mounts};
use crate::read_text;

/// Under a block device's folder, the most specific first.
const LABELS: [&str; 7] =
    ["dm/uuid", "md/uuid", "wwid", "device/wwid", "serial", "device/serial", "loop/backing_file"];

impl Disk {
    /// Its volume's or hardware's id, an NFS export, or else where it is mounted. It asks no server.
    pub fn identity(&self, mounts: &Mounts) -> Option<String> {
        self.label().or_else(|| self.btrfs_volume()).or_else(|| {
            let mut local = mounts.all().iter().filter(|found| found.kind != "btrfs");
            let found = local.find(|found| found.disk().as_ref() == Some(self))?;
            Some(if found.is_nfs() {
                format!("nfs {}", found.source.display())
            } else {
                format!("{} at {}", found.kind, found.mount_point.display())
            })
        })
    }

    fn label(&self) -> Option<String> {
        let folder = Path::new("/sys/dev/block").join(self.name());
        LABELS.iter().find_map(|label| {
            let text = read_text(folder.join(label)).ok()?;
            let words: Vec<&str> = text.split_whitespace().collect();
            (!words.is_empty()).then(|| format!("{label} {}", words.join(" ")))
        })
    }

    fn btrfs_volume(&self) -> Option<String> {
        let mut volumes = std::fs::read_dir("/sys/fs/btrfs").ok()?.flatten();
        let volume =
            volumes.find(|volume| Disk::linked(&volume.path().join("bdi")).as_ref() == Some(self))?;
        Some(format!("btrfs {}", volume.file_name().display()))
    }

    /// The disks that have this identity now. An export that is mounted twice may have several.
    pub fn identified_as(identity: &str, mounts: &Mounts) -> Vec<Disk> {
        let all = std::fs::read_dir("/sys/class/bdi").into_iter().flatten().flatten();
        all.filter_map(|entry| Disk::named(entry.file_name().to_str()?))
            .filter(|disk| disk.identity(mounts).as_deref() == Some(identity))
            .collect()
    }
}
