//! A process's mapped files.

use std::ops::Range;
use std::path::PathBuf;

use super::files::parse_device;
use super::{FileId, page_bytes};
use crate::{Process, read_text};

#[derive(Clone, Debug)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub file: FileId,
    pub executable: bool,
    pub path: PathBuf,
}

impl Mapping {
    /// Where it shows that page of its file, if it does.
    pub fn address_of(&self, page: u64) -> Option<u64> {
        let within = page.checked_mul(page_bytes())?.checked_sub(self.offset)?;
        self.addresses.start.checked_add(within).filter(|address| self.addresses.contains(address))
    }
}

/// In order of address.
pub fn mappings(process: Process) -> Vec<Mapping> {
    read_text(process.path("maps")).unwrap_or_default().lines().filter_map(parse).collect()
}

fn parse(line: &str) -> Option<Mapping> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let [addresses, rights, offset, device, inode, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (start, end) = addresses.split_once('-')?;
    Some(Mapping {
        addresses: hex(start)?..hex(end)?,
        offset: hex(offset)?,
        file: FileId {
            device: parse_device(device, 16)?,
            inode: inode.parse().ok().filter(|inode| *inode != 0)?,
        },
        executable: rights.contains('x'),
        path: path.trim_start().into(),
    })
}
