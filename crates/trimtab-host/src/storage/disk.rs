//! What stands behind a filesystem and has a readahead value: the kernel's "backing device".

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::page_bytes;
use crate::{Error, Result, read_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KiB(pub u32);

impl KiB {
    pub(super) fn of_pages(pages: u32) -> KiB {
        KiB(pages.saturating_mul((page_bytes() >> 10) as u32))
    }

    /// What the kernel makes of it.
    pub fn in_whole_pages(self) -> KiB {
        KiB::of_pages(self.pages().max(1))
    }

    pub fn pages(self) -> u32 {
        self.0 / (page_bytes() >> 10) as u32
    }

    pub(super) fn doubled(self) -> KiB {
        KiB(self.0.saturating_mul(2))
    }
}

impl fmt::Display for KiB {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} KiB", self.0)
    }
}

/// By its name under /sys/class/bdi.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Disk(String);

/// Cumulative, for all programs together.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct DiskCounters {
    pub reads: u64,
    pub read_ms: u64,
}

impl Disk {
    pub(super) fn named(name: &str) -> Option<Disk> {
        Some(Disk(name.to_owned()))
            .filter(|disk| !name.is_empty() && !name.contains('/') && disk.knob().exists())
    }

    /// From a link to a folder under /sys/class/bdi.
    pub(super) fn linked(link: &Path) -> Option<Disk> {
        Disk::named(std::fs::read_link(link).ok()?.file_name()?.to_str()?)
    }

    pub(crate) fn name(&self) -> &str {
        &self.0
    }

    /// Not the file under `queue/`, a write to which freezes the disk's queue.
    pub fn knob(&self) -> PathBuf {
        format!("/sys/class/bdi/{}/read_ahead_kb", self.0).into()
    }

    pub(super) fn parse(&self, value: &str) -> Result<KiB> {
        value
            .trim()
            .parse()
            .map(KiB)
            .map_err(|_| Error::content(self.knob(), format_args!("{value:?} is no size")))
    }

    pub fn readahead(&self) -> Result<KiB> {
        self.parse(&read_text(self.knob())?)
    }

    /// The block device's name, such as `sda`. NFS and btrfs have none.
    pub fn block_name(&self) -> Option<String> {
        Some(std::fs::read_link(format!("/sys/dev/block/{}", self.0)).ok()?.file_name()?.to_str()?.to_owned())
    }

    /// A rule that makes `value` the disk's default.
    pub fn udev_rule(&self, value: KiB) -> String {
        match self.block_name() {
            Some(name) => format!(
                r#"ACTION=="add|change", SUBSYSTEM=="block", KERNEL=="{name}", ATTR{{queue/read_ahead_kb}}="{}""#,
                value.0
            ),
            None => format!(
                r#"ACTION=="add", SUBSYSTEM=="bdi", KERNEL=="{}", ATTR{{read_ahead_kb}}="{}""#,
                self.0, value.0
            ),
        }
    }

    pub(super) fn counters(&self) -> Option<DiskCounters> {
        let text = read_text(format!("/sys/dev/block/{}/stat", self.0)).ok()?;
        let mut fields = text.split_whitespace().map(|field| field.parse().ok());
        Some(DiskCounters { reads: fields.next()??, read_ms: fields.nth(2)?? })
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.block_name().unwrap_or_else(|| self.0.clone()))
    }
}
