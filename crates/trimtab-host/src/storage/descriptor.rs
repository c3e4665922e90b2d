//! Another process's descriptors: listing them, and borrowing one.

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{AtFlags, CWD, FileType, OFlags, Statx, StatxFlags, statx};
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};
use serde::{Deserialize, Serialize};

use super::files::device_number;
use super::{FileId, SMALL_BYTES};
use crate::{At, Error, Process, Result, read_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Descriptor {
    pub process: Process,
    pub fd: u32,
    /// As `stat` shows it, which on btrfs and overlayfs is not what the page cache says.
    pub shown: FileId,
}

#[derive(Clone, Copy, Debug)]
pub struct Details {
    pub position: u64,
    pub mount_id: u64,
    flags: OFlags,
    /// With a lock that belongs to the open file, and so lives as long as any duplicate.
    pub locked: bool,
}

impl Details {
    pub fn is_direct(&self) -> bool {
        self.flags.contains(OFlags::DIRECT)
    }

    pub fn is_writable(&self) -> bool {
        self.flags.intersects(OFlags::WRONLY | OFlags::RDWR)
    }

    /// Whether reads through it use readahead.
    pub fn reads_ahead(&self) -> bool {
        !self.flags.intersects(OFlags::WRONLY | OFlags::PATH | OFlags::DIRECT)
    }
}

/// Asks no server, so a stalled mount cannot hang trimtab.
fn look(folder: impl AsFd, name: &str) -> Option<Statx> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::SIZE;
    let found = statx(folder, name, AtFlags::STATX_DONT_SYNC | AtFlags::EMPTY_PATH, wanted).ok()?;
    (FileType::from_raw_mode(found.stx_mode.into()) == FileType::RegularFile).then_some(found)
}

fn identity(found: &Statx) -> FileId {
    FileId { device: device_number(found.stx_dev_major, found.stx_dev_minor), inode: found.stx_ino }
}

impl Descriptor {
    /// The process's regular files that are large enough to matter, each with its size.
    pub fn all_of(process: Process) -> Vec<(Descriptor, u64)> {
        let Ok(folder) = std::fs::File::open(process.path("fd")) else { return Vec::new() };
        let large = |fd: u32| {
            let found = look(&folder, &fd.to_string()).filter(|found| found.stx_size >= SMALL_BYTES)?;
            Some((Descriptor { process, fd, shown: identity(&found) }, found.stx_size))
        };
        process.numbered("fd").unwrap_or_default().into_iter().filter_map(large).collect()
    }

    pub fn find(pid: u32, fd: u32) -> Option<Descriptor> {
        let process = Process::find(pid).ok()?;
        Some(Descriptor { process, fd, shown: identity(&look(CWD, &format!("/proc/{pid}/fd/{fd}"))?) })
    }

    pub fn path(&self) -> Option<PathBuf> {
        std::fs::read_link(self.process.path(&format!("fd/{}", self.fd))).ok()
    }

    pub fn details(&self) -> Option<Details> {
        let text = read_text(self.process.path(&format!("fdinfo/{}", self.fd))).ok()?;
        let number = |key: &str, radix| {
            text.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(key)?.trim(), radix).ok())
        };
        Some(Details {
            position: number("pos:", 10)?,
            mount_id: number("mnt_id:", 10)?,
            flags: OFlags::from_bits_retain(number("flags:", 8)? as u32),
            locked: text.lines().any(|line| line.starts_with("lock:") && !line.contains("POSIX")),
        })
    }

    /// A duplicate, to be dropped at once. `None` if the descriptor is closed or is now another file.
    pub fn borrow(&self) -> Result<Option<OwnedFd>> {
        let duplicate = self.process.pidfd().and_then(|pidfd| {
            pidfd_getfd(pidfd, self.fd as i32, PidfdGetfdFlags::empty()).during("pidfd_getfd")
        });
        match duplicate {
            Ok(file) => {
                Ok(look(&file, "").is_some_and(|found| identity(&found) == self.shown).then_some(file))
            }
            Err(Error::Call { cause, .. })
                if matches!(cause.raw_os_error(), Some(libc::ESRCH | libc::EBADF | libc::EINVAL)) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
