//! Publishes how long this rank has spent inside MPI. It needs no handles, so it works under any MPI.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::shared::call::{POLL_GAP_NS, Role};
use crate::shared::format::waiting;
use crate::sys::{Mapping, create_new, now_ns};

pub struct Publisher {
    _locked: File,
    word: &'static AtomicU64,
    total: Mutex<Total>,
}

/// The rank waits for as long as at least one of its threads does.
#[derive(Default)]
struct Total {
    threads_inside: u32,
    since_ns: u64,
    waited_ns: u64,
    /// When the last wait ended, if it was a poll.
    polled_ns: Option<u64>,
}

/// A thread's stay inside MPI, which ends when this is dropped.
pub struct Stay<'a> {
    publisher: &'a Publisher,
    is_poll: bool,
}

impl Drop for Stay<'_> {
    fn drop(&mut self) {
        self.publisher.update(|total| {
            total.threads_inside -= 1;
            if total.threads_inside == 0 {
                let now_ns = now_ns();
                total.waited_ns += now_ns.saturating_sub(total.since_ns);
                total.polled_ns = self.is_poll.then_some(now_ns);
            }
        });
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
        Ok(Publisher { _locked: file, word: &words[1], total: Mutex::default() })
    }

    /// `None` for a call that is work.
    pub fn enter(&self, role: Role) -> Option<Stay<'_>> {
        if role == Role::File {
            return None;
        }
        self.update(|total| {
            if total.threads_inside == 0 {
                // The loop around a poll is no more work than the poll is.
                let now_ns = now_ns();
                total.since_ns = total.polled_ns.filter(|&end| now_ns < end + POLL_GAP_NS).unwrap_or(now_ns);
            }
            total.threads_inside += 1;
        });
        Some(Stay { publisher: self, is_poll: role.is_poll() })
    }

    fn update(&self, change: impl FnOnce(&mut Total)) {
        let mut total = self.total.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut total);
        let since_ns = (total.threads_inside > 0).then_some(total.since_ns);
        // Relaxed: the word stands alone, and the lock orders its writers.
        self.word.store(waiting::pack(total.waited_ns, since_ns), Ordering::Relaxed);
    }
}
