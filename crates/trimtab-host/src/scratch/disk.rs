//! An ext4 filesystem on a loop device. The image has no name and the device frees itself, so unmounting
//! is all the cleaning up there is.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::mount::{MountPropagationFlags, UnmountFlags};
use tempfile::TempDir;

use super::tool;
use crate::storage::{Disk, KiB, Mounts};
use crate::{At, Error, Result};

/// Seldom a tmpfs, unlike /tmp.
const HOME: &str = "/var/tmp";

#[derive(Debug)]
pub struct ScratchDisk {
    folder: TempDir,
    disk: Disk,
}

impl ScratchDisk {
    pub fn new(mebibytes: u64) -> Result<ScratchDisk> {
        let image = tempfile::tempfile_in(HOME).at(HOME)?;
        image.set_len(mebibytes << 20).at(HOME)?;
        let image_path = format!("/proc/{}/fd/{}", std::process::id(), image.as_raw_fd());
        // Direct I/O keeps the image out of the cache, so that a miss really reads.
        let attach =
            |direct: &str| tool(Command::new("losetup").args(["--find", "--show", direct, &image_path]));
        let device = attach("--direct-io=on").or_else(|_| attach("--direct-io=off"))?;
        let mounted = (|| {
            let folder = tempfile::Builder::new().prefix("trimtab-disk-").tempdir_in(HOME).at(HOME)?;
            tool(Command::new("mkfs.ext4").args([
                "-q",
                "-b",
                "4096",
                "-O",
                "^has_journal",
                "-E",
                "nodiscard",
                &device,
            ]))?;
            tool(
                Command::new("mount")
                    .args(["-t", "ext4", "-o", "noatime,noinit_itable", &device])
                    .arg(folder.path()),
            )?;
            Ok::<_, Error>(folder)
        })();
        // On a mounted device this only marks it to be freed at the unmount.
        let marked = tool(Command::new("losetup").args(["--detach", &device]));
        let folder = mounted?;
        let found = Mounts::own().and_then(|mounts| Ok(mounts.disks(mounts.holding(folder.path())?).pop()));
        match marked.and(found) {
            Ok(Some(disk)) => ScratchDisk { folder, disk }.with_readahead(KiB(128)),
            failed => {
                let _ = rustix::mount::unmount(folder.path(), UnmountFlags::DETACH);
                Err(failed.err().unwrap_or_else(|| Error::content(device, "has no readahead setting")))
            }
        }
    }

    pub fn with_readahead(self, value: KiB) -> Result<Self> {
        self.set_readahead(value).map(|()| self)
    }

    pub fn set_readahead(&self, value: KiB) -> Result<()> {
        fs::write(self.disk.knob(), value.0.to_string()).at(self.disk.knob())
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn disk(&self) -> &Disk {
        &self.disk
    }
}

impl Drop for ScratchDisk {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount(self.path(), UnmountFlags::DETACH);
    }
}

/// From here on, this process's mounts vanish with it, even if it is killed.
pub fn own_mount_namespace() -> Result<()> {
    // SAFETY: the danger in unshare is a split table of descriptors, which this flag leaves alone.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNS) }.during("unshare")?;
    rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .during("mount")
}
