//! How many CPUs the process may use, and the thread that follows that number.

mod cgroup;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use crate::os::Mask;
use crate::registry::Registry;
use cgroup::Cgroups;

/// Linux sends no notice of a new mask or quota, so a busy pool looks this often.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub(crate) struct Limits(Cgroups);

impl Limits {
    pub(crate) fn of_this_process() -> Self {
        Self(Cgroups::under(Path::new("/")))
    }

    /// The main thread's mask counts too, since it is all that `taskset -p` changes.
    pub(crate) fn cpus(&mut self, of_the_pool: Option<Mask>) -> usize {
        let mask = [of_the_pool, Mask::of_main_thread()].iter().flatten().map(Mask::cpus).min();
        let mask = mask.or_else(|| thread::available_parallelism().ok().map(usize::from));
        mask.into_iter().chain(self.0.quota_cpus()).min().unwrap_or(1).max(1)
    }
}

/// A thread that polls the limits while the pool works, and is dormant while it is idle.
///
/// Only work from outside ends idleness. The watcher sets `dormant` and then counts the running workers, and
/// `announce` wakes a worker and then reads `dormant`. Both go through the sleep lock, so one sees the other.
#[derive(Default)]
pub(crate) struct Watcher {
    thread: OnceLock<Thread>,
    dormant: AtomicBool,
}

impl Watcher {
    /// Returns the thread if it is new. The caller holds the registry's control lock.
    pub(crate) fn start(&self, registry: &Arc<Registry>) -> io::Result<Option<JoinHandle<()>>> {
        if self.thread.get().is_some() {
            self.wake();
            return Ok(None);
        }
        let registry = Arc::clone(registry);
        let handle = thread::Builder::new().name("trimtab-limits".into()).spawn(move || watch(&registry))?;
        self.thread.get_or_init(|| handle.thread().clone());
        Ok(Some(handle))
    }

    pub(crate) fn is_dormant(&self) -> bool {
        self.dormant.load(Relaxed)
    }

    pub(crate) fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    pub(crate) fn wake_if_dormant(&self) {
        if self.is_dormant() {
            self.wake();
        }
    }
}

fn watch(registry: &Arc<Registry>) {
    let dormant = &registry.watcher.dormant;
    while !registry.closed.is_set() {
        if !registry.poll_limits() {
            thread::park();
            continue;
        }
        thread::park_timeout(POLL_INTERVAL);
        dormant.store(true, Relaxed);
        if registry.sleep.running() == 0 && !registry.closed.is_set() {
            thread::park();
        }
        dormant.store(false, Relaxed);
    }
}
