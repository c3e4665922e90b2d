//! From a path or a descriptor to its filesystem, and from there to its disk.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::Disk;
use super::files::parse_device;
use crate::{At, Error, Process, Result, read_text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filesystem {
    mount_id: u64,
    /// The same for every mount and subvolume of one filesystem.
    pub device: u64,
    pub mount_point: PathBuf,
    pub kind: String,
    pub source: PathBuf,
    /// This mount's own options, such as `nosuid`.
    pub(super) flags: String,
    pub(super) options: String,
}

#[derive(Clone, Debug, Default)]
pub struct Mounts(Vec<Filesystem>);

impl Mounts {
    pub fn own() -> Result<Mounts> {
        Ok(Mounts::parse(&read_text("/proc/self/mountinfo")?))
    }

    pub(super) fn of(process: Process) -> Result<Mounts> {
        Ok(Mounts::parse(&read_text(process.path("mountinfo"))?))
    }

    pub(super) fn parse(text: &str) -> Mounts {
        let parse_line = |line: &str| {
            let (mount, filesystem) = line.split_once(" - ")?;
            let (mount, filesystem): (Vec<_>, Vec<_>) =
                (mount.split(' ').collect(), filesystem.split(' ').collect());
            Some(Filesystem {
                mount_id: mount.first()?.parse().ok()?,
                device: parse_device(mount.get(2)?, 10)?,
                mount_point: unescape(mount.get(4)?),
                kind: (*filesystem.first()?).to_owned(),
                source: unescape(filesystem.get(1)?),
                flags: (*mount.get(5)?).to_owned(),
                options: (*filesystem.get(2)?).to_owned(),
            })
        };
        Mounts(text.lines().filter_map(parse_line).collect())
    }

    pub fn all(&self) -> &[Filesystem] {
        &self.0
    }

    pub(super) fn with_id(&self, mount_id: u64) -> Option<&Filesystem> {
        self.0.iter().find(|filesystem| filesystem.mount_id == mount_id)
    }

    pub(super) fn with_device(&self, device: u64) -> Option<&Filesystem> {
        self.0.iter().find(|filesystem| filesystem.device == device)
    }

    pub fn holding(&self, path: &Path) -> Result<&Filesystem> {
        let path = path.canonicalize().at(path)?;
        let flags = rustix::fs::StatxFlags::MNT_ID;
        let found =
            rustix::fs::statx(rustix::fs::CWD, &path, rustix::fs::AtFlags::STATX_DONT_SYNC, flags).ok();
        let exact = found
            .filter(|found| found.stx_mask & flags.bits() != 0)
            .and_then(|found| self.with_id(found.stx_mnt_id));
        exact.or_else(|| self.at(&path)).ok_or_else(|| Error::content(&path, "is on no mounted filesystem"))
    }

    /// By the text of a canonical path alone, which touches no filesystem.
    pub fn at(&self, path: &Path) -> Option<&Filesystem> {
        let above = self.0.iter().filter(|filesystem| path.starts_with(&filesystem.mount_point));
        above.max_by_key(|filesystem| filesystem.mount_point.as_os_str().len())
    }

    /// The filesystems that really hold the data: an overlay's layers, or else this one.
    pub fn layers<'a>(&'a self, filesystem: &'a Filesystem) -> Vec<&'a Filesystem> {
        if filesystem.kind != "overlay" {
            return vec![filesystem];
        }
        filesystem.layer_paths().iter().filter_map(|layer| self.holding(layer).ok()).collect()
    }

    /// The disks behind a filesystem. Only an overlay has more than one.
    pub fn disks(&self, filesystem: &Filesystem) -> Vec<Disk> {
        let mut disks: Vec<Disk> = self.layers(filesystem).into_iter().filter_map(Filesystem::disk).collect();
        disks.sort();
        disks.dedup();
        disks
    }

    /// The disk behind one file, at its path as the job sees it.
    pub(super) fn disk_of(&self, filesystem: &Filesystem, path: &Path) -> Option<Disk> {
        if filesystem.kind != "overlay" {
            return filesystem.disk();
        }
        let inside = path.strip_prefix(&filesystem.mount_point).ok()?;
        filesystem.layer_paths().iter().find_map(|layer| self.holding(&layer.join(inside)).ok())?.disk()
    }
}

impl Filesystem {
    pub fn disk(&self) -> Option<Disk> {
        if self.kind == "btrfs" {
            return self.btrfs_disk();
        }
        // Device-mapper and md volumes have their own value, and a partition has its disk's.
        let number = format!("{}:{}", self.device >> 20, self.device & 0xf_ffff);
        Disk::named(&number).or_else(|| Disk::linked(Path::new(&format!("/sys/dev/block/{number}/../bdi"))))
    }

    /// btrfs ignores its devices' values and keeps one of its own.
    fn btrfs_disk(&self) -> Option<Disk> {
        let source = self.source.canonicalize().ok()?;
        let member = Path::new("devices").join(source.file_name()?);
        let mut volumes = std::fs::read_dir("/sys/fs/btrfs").ok()?.flatten().map(|entry| entry.path());
        Disk::linked(&volumes.find(|volume| volume.join(&member).exists())?.join("bdi"))
    }

    /// The upper layer first.
    fn layer_paths(&self) -> Vec<PathBuf> {
        let listed =
            |key: &'static str| self.options.split(',').filter_map(move |option| option.strip_prefix(key));
        let lower = listed("lowerdir=").flat_map(|layers| layers.split(':'));
        listed("upperdir=").chain(lower).chain(listed("lowerdir+=")).map(unescape).collect()
    }

    pub fn is_nfs(&self) -> bool {
        ["nfs", "nfs4"].contains(&self.kind.as_str())
    }

    pub(super) fn option(&self, name: &str) -> Option<&str> {
        self.options.split(',').find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether it prefetches by rules of its own.
    pub fn has_own_prefetch(&self) -> bool {
        ["lustre", "gpfs", "beegfs", "zfs"].contains(&self.kind.as_str())
    }

    /// Whether closing a writable descriptor waits for a server.
    pub(super) fn flushes_on_close(&self) -> bool {
        ["nfs", "cifs", "smb", "fuse", "9p", "ceph", "afs", "virtiofs"]
            .iter()
            .any(|kind| self.kind.starts_with(kind))
    }
}

/// The kernel writes spaces and the like as a backslash and three octal digits.
pub(super) fn unescape(field: &str) -> PathBuf {
    let mut parts = field.split('\\');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&part.as_bytes()[3..])),
            None => bytes.extend(b"\\".iter().chain(part.as_bytes())),
        }
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "\
36 1 8:1 / /mnt/my\\040data rw shared:1 - ext4 /dev/sda1 rw
37 1 0:50 / /merged rw - overlay overlay rw,lowerdir=/a:/b\\040c,upperdir=/u,workdir=/w
38 1 0:51 / /scratch rw - lustre mds@tcp:/fs rw,flock
39 1 0:52 / /home rw - nfs4 server:/home rw";

    #[test]
    fn names_layers_and_kinds_are_read() {
        let mounts = Mounts::parse(TABLE);
        assert_eq!(mounts.with_device(8 << 20 | 1).unwrap().mount_point, Path::new("/mnt/my data"));
        assert_eq!(mounts.with_id(37).unwrap().layer_paths(), ["/u", "/a", "/b c"].map(PathBuf::from));
        let traits =
            |id| mounts.with_id(id).map(|found| (found.has_own_prefetch(), found.flushes_on_close()));
        assert_eq!(
            [36, 38, 39].map(traits),
            [Some((false, false)), Some((true, false)), Some((false, true))]
        );
    }
}
