//! Publishes how long this rank has spent inside MPI. It needs no handles, so it works under any MPI.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::shared::call::Role;
use crate::shared::format::waiting;
use crate::shared::tally::Tally;
use crate::sys::{Mapping, create_new, now_ns};

pub struct Publisher {
    _locked: File,
    word: &'static AtomicU64,
    tally: Mutex<Tally>,
}

/// A thread's stay inside MPI, which ends when this is dropped.
pub struct Stay<'a> {
    publisher: &'a Publisher,
    is_poll: bool,
}

impl Drop for Stay<'_> {
    fn drop(&mut self) {
        self.publisher.update(|tally| tally.leave(now_ns(), self.is_poll));
    }
}

impl Publisher {
    pub fn start(folder: &Path) -> io::Result<Publisher> {
        let path = folder.join(format!("{}-{}{}", std::process::id(), now_ns(), waiting::SUFFIX));
        let named = |error| io::Error::other(format!("cannot write {}: {error}", path.display()));
        let file = create_new(&path).map_err(named)?;
        file.lock().map_err(named)?;
        let words = Mapping::new(&file, 0, 16).map_err(named)?.into_words();
        words[0].store(waiting::MAGIC, Ordering::Release);
        Ok(Publisher { _locked: file, word: &words[1], tally: Mutex::default() })
    }

    /// `None` for a call that is work.
    pub fn enter(&self, role: Role) -> Option<Stay<'_>> {
        if role == Role::File {
            return None;
        }
        self.update(|tally| tally.enter(now_ns()));
        Some(Stay { publisher: self, is_poll: role.is_poll() })
    }

    fn update(&self, change: impl FnOnce(&mut Tally)) {
        let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut tally);
        // Relaxed: the word stands alone, and the lock orders its writers.
        self.word.store(tally.word(), Ordering::Relaxed);
    }
}
