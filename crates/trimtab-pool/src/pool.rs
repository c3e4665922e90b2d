//! The handle to a set of workers.

use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use crate::Worker;
use crate::observe::{Recording, Stats};
use crate::registry::Registry;

/// Address space, not memory: only the pages that a worker touches are ever backed.
const DEFAULT_STACK_SIZE: usize = if usize::BITS >= 64 { 32 << 20 } else { 4 << 20 };

/// How many workers may run at once in the pool that the calling thread works for, or else in [`Pool::global`].
///
/// It changes when the pool is resized, and is no bound for [`Worker::index`].
///
/// ```
/// assert_eq!(trimtab_pool::Pool::new(3).run(|_| trimtab_pool::current_num_threads()), 3);
/// ```
pub fn current_num_threads() -> usize {
    // SAFETY: the reference ends with this call.
    match unsafe { Worker::current() } {
        Some(worker) => worker.registry().size(),
        None => Pool::global().workers(),
    }
}

/// A set of worker threads. Dropping it ends them.
///
/// ```
/// let pool = trimtab_pool::Pool::new(2);
/// let words = ["fork", "join"];
/// let (left, right) = pool.run(|w| w.join(|_| words[0].len(), |_| words[1].to_uppercase()));
/// assert_eq!((left, right.as_str()), (4, "JOIN"));
/// ```
pub struct Pool {
    registry: Arc<Registry>,
}

impl Pool {
    /// Larger sizes are cut to this.
    pub(crate) const MAX_WORKERS: usize = 4096;

    /// A pool of `workers` threads, 4096 at most. With 0 it follows the CPU limits, as [`Pool::default`] does.
    ///
    /// # Panics
    /// If a thread cannot be started. [`Pool::with_stack_size`] returns the error instead.
    pub fn new(workers: usize) -> Self {
        Self::with_stack_size(workers, DEFAULT_STACK_SIZE)
            .unwrap_or_else(|error| panic!("cannot start the pool's threads: {error}"))
    }

    /// Like [`Pool::new`], with stacks of `bytes` instead of 32 MiB (4 MiB on 32-bit targets).
    ///
    /// # Errors
    /// If a thread cannot be started.
    pub fn with_stack_size(workers: usize, bytes: usize) -> io::Result<Self> {
        let pool = Self { registry: Registry::new(bytes) };
        match workers {
            0 => pool.registry.follow_limits()?,
            _ => pool.registry.set_workers(workers)?,
        }
        Ok(pool)
    }

    /// The pool that the free functions and loops use outside any other. It starts on first use, and follows
    /// the CPU limits.
    pub fn global() -> &'static Pool {
        static GLOBAL: OnceLock<Pool> = OnceLock::new();
        GLOBAL.get_or_init(Pool::default)
    }

    /// Runs `work` on one of the workers, and waits for it. A panic goes on in the caller.
    ///
    /// Free functions, loops and graphs within `work` use this pool. A caller that is a worker of another pool
    /// goes on working for that pool while it waits.
    pub fn run<R: Send>(&self, work: impl FnOnce(&Worker) -> R + Send) -> R {
        self.registry.run(work)
    }

    /// How many workers may run at once.
    pub fn workers(&self) -> usize {
        // An idle pool does not watch its limits.
        if self.registry.watcher.is_dormant() {
            self.registry.poll_limits();
        }
        self.registry.size()
    }

    /// Changes how many workers may run at once, at any time and from any thread. 0 counts as 1. The pool
    /// keeps this size, whatever the CPU limits, until [`Pool::follow_limits`].
    ///
    /// A surplus worker pauses at its next fork, or between the pieces of a loop or the tasks of a graph, and the
    /// others take its queued work. If the system refuses a new thread, the pool makes do with those that it
    /// has, as [`Pool::workers`] then shows.
    ///
    /// ```
    /// let pool = trimtab_pool::Pool::new(4);
    /// pool.run(|_| pool.set_workers(1));
    /// assert_eq!(pool.workers(), 1);
    /// ```
    pub fn set_workers(&self, workers: usize) {
        let _ = self.registry.set_workers(workers);
    }

    /// Makes the size follow the affinity mask and the cgroup quota from now on, as that of [`Pool::default`] does.
    ///
    /// If the system refuses the thread that watches them, the pool keeps its size.
    pub fn follow_limits(&self) {
        let _ = self.registry.follow_limits();
    }

    /// What each worker has done since it started.
    pub fn stats(&self) -> Stats {
        Stats { workers: self.registry.ledgers().map(|ledger| ledger.stats()).collect() }
    }

    /// Starts to record events, and forgets any that were recorded before.
    pub fn start_recording(&self) {
        self.registry.recorder.start(|| self.registry.ledgers());
    }

    /// The events since [`Pool::start_recording`], or none if it was not called.
    ///
    /// ```
    /// let pool = trimtab_pool::Pool::new(2);
    /// pool.start_recording();
    /// pool.run(|w| w.join(|_| (), |_| ()));
    /// let mut file = Vec::new();
    /// pool.stop_recording().write_to(&mut file)?;
    /// assert!(file.starts_with(b"trimtab-pool-events 1\n"));
    /// # std::io::Result::Ok(())
    /// ```
    pub fn stop_recording(&self) -> Recording {
        self.registry.recorder.stop(|| self.registry.ledgers())
    }
}

/// A pool with a worker for each CPU that the affinity mask and the cgroup quota allow, as they change.
impl Default for Pool {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.registry.close();
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("workers", &self.registry.size()).finish_non_exhaustive()
    }
}
