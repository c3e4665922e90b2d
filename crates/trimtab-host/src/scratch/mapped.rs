//! A file that is read through a mapping, as a database reads it.

use std::fs::File;
use std::path::Path;

use crate::{At, Result};

pub struct Mapped {
    /// Stays open, or the mapping's readahead could not be reached.
    _file: File,
    map: memmap2::MmapRaw,
}

impl Mapped {
    pub fn open(path: &Path) -> Result<Mapped> {
        let file = File::open(path).at(path)?;
        Ok(Mapped { map: memmap2::MmapOptions::new().map_raw_read_only(&file).at(path)?, _file: file })
    }

    pub fn bytes(&self) -> usize {
        self.map.len()
    }

    pub fn byte(&self, offset: usize) -> Option<u8> {
        // SAFETY: the offset is inside the mapping, and a volatile read assumes nothing of what others write.
        (offset < self.map.len()).then(|| unsafe { self.map.as_ptr().add(offset).read_volatile() })
    }
}
