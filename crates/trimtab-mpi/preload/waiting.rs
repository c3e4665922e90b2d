//! Publishes how long this rank has spent inside MPI. It needs no handles, so it works under any MPI.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::intercept::Invocation;
use crate::shared::call::Role;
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

    pub fn time(&self, invocation: &Invocation) -> c_int {
        if invocation.call.role() == Role::File {
            return invocation.forward();
        }
        self.update(|total| {
            if total.threads_inside == 0 {
                total.since_ns = now_ns();
            }
            total.threads_inside += 1;
        });
        let result = invocation.forward();
        self.update(|total| {
            total.threads_inside -= 1;
            if total.threads_inside == 0 {
                total.waited_ns += now_ns().saturating_sub(total.since_ns);
            }
        });
        result
    }

    fn update(&self, change: impl FnOnce(&mut Total)) {
        let mut total = self.total.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut total);
        let since_ns = (total.threads_inside > 0).then_some(total.since_ns);
        // Relaxed: the word stands alone, and the lock orders its writers.
        self.word.store(waiting::pack(total.waited_ns, since_ns), Ordering::Relaxed);
    }
}
