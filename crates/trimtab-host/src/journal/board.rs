//! Where the runs of one node show each other what they use. Marks are byte locks, which die with their holder.

use std::fs::{File, OpenOptions};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;

use super::Store;
use super::store::{is_locked, set_lock};
use crate::{At, Result};

#[derive(Debug)]
pub struct Board(File);

impl Board {
    pub fn open(store: &Store) -> Result<Board> {
        store.prepare()?;
        let path = store.path().join("board");
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        options.open(&path).at(&path).map(Board)
    }

    /// Takes places for this run alone. `false` if another run has any of them.
    pub fn take(&self, places: Range<i64>) -> bool {
        set_lock(&self.0, libc::F_WRLCK, places)
    }

    /// Marks places that any number of runs may mark.
    pub fn mark(&self, places: Range<i64>) {
        set_lock(&self.0, libc::F_RDLCK, places);
    }

    pub fn leave(&self, places: Range<i64>) {
        set_lock(&self.0, libc::F_UNLCK, places);
    }

    pub fn others_have(&self, places: Range<i64>) -> bool {
        is_locked(&self.0, places)
    }
}
