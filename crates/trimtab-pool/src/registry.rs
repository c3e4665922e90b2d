//! What a pool's threads share.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread::{self, JoinHandle};

use crate::inbox::{Inbox, ScopeId};
use crate::job::{Job, JobRef, StackJob, Wake};
use crate::latch::Latch;
use crate::limits::{Limits, Watcher};
use crate::observe::{Ledger, Recorder};
use crate::os::Mask;
use crate::sleep::{Crew, Seat, Sleep};
use crate::sync::lock;
use crate::{Pool, Worker, os};

pub(crate) struct Registry {
    pub(crate) sleep: Sleep,
    pub(crate) inbox: Inbox,
    pub(crate) closed: Latch,
    pub(crate) recorder: Recorder,
    pub(crate) watcher: Watcher,
    workers: Box<[OnceLock<Box<Worker>>]>,
    /// How many of `workers` exist. Stored with `Release` once the newest does.
    threads: AtomicUsize,
    /// A copy of the number of permits, for dividing loops.
    size: AtomicUsize,
    control: Mutex<Control>,
    stack_size: usize,
    fenced: bool,
}

/// Its lock puts changes of size in order.
#[derive(Default)]
struct Control {
    /// Present while the pool follows the limits.
    limits: Option<Limits>,
    workers: Vec<JoinHandle<()>>,
    watcher: Option<JoinHandle<()>>,
}

impl Control {
    /// The affinity mask of the pool's threads, which is not the caller's if that is pinned. The watcher's is
    /// the best guide, since no job can have changed it.
    fn mask(&self) -> Option<Mask> {
        self.watcher.as_ref().or(self.workers.first()).map_or_else(Mask::for_a_new_pool, Mask::of)
    }

    /// Gives the pool's mask to a new thread, which has inherited the caller's.
    fn adopt(&self, thread: JoinHandle<()>) -> JoinHandle<()> {
        if let Some(mask) = self.mask() {
            mask.give_to(&thread);
        }
        thread
    }

    /// None if the pool does not follow the limits.
    fn allowed_cpus(&mut self) -> Option<usize> {
        let mask = self.mask();
        self.limits.as_mut().map(|limits| limits.cpus(mask))
    }
}

// SAFETY: only jobs that are `Send` are queued, and of another thread's `Worker` the registry hands out only
// the seat and the ledger, which are `Sync`.
unsafe impl Send for Registry {}
// SAFETY: as above.
unsafe impl Sync for Registry {}

impl Crew for Registry {
    type Job = Job;

    fn seat(&self, index: usize) -> &Seat<Job> {
        &self.worker(index).seat
    }

    fn has_work_for(&self, thief: usize) -> bool {
        self.inbox.has_work()
            || (0..self.threads()).any(|index| index != thief && self.seat(index).has_work())
    }
}

/// A worker that waits for a job in another pool. The count keeps its pool alive until it has been woken.
#[derive(Clone)]
struct Visitor(Arc<Registry>, usize);

impl Wake for Visitor {
    fn wake(self) {
        self.0.notify(self.1);
    }
}

impl Registry {
    pub(crate) fn new(stack_size: usize) -> Arc<Self> {
        let fenced = !os::register_membarrier();
        Arc::new(Self {
            sleep: Sleep::new(1, fenced),
            inbox: Inbox::default(),
            closed: Latch::new(),
            recorder: Recorder::default(),
            watcher: Watcher::default(),
            workers: (0..Pool::MAX_WORKERS).map(|_| OnceLock::new()).collect(),
            threads: AtomicUsize::new(0),
            size: AtomicUsize::new(0),
            control: Mutex::default(),
            stack_size,
            fenced,
        })
    }

    fn worker(&self, index: usize) -> &Worker {
        self.workers[index].get().expect("a worker exists before its index is known")
    }

    pub(crate) fn ledgers(&self) -> impl Iterator<Item = &Ledger> {
        (0..self.threads()).map(|index| &self.worker(index).ledger)
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads.load(Acquire)
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    pub(crate) fn notify(&self, index: usize) {
        self.sleep.notify(self, index);
    }

    pub(crate) fn set_workers(self: &Arc<Self>, workers: usize) -> io::Result<()> {
        let mut control = lock(&self.control);
        control.limits = None;
        self.resize(&mut control, workers)
    }

    pub(crate) fn follow_limits(self: &Arc<Self>) -> io::Result<()> {
        let mut control = lock(&self.control);
        if let Some(thread) = self.watcher.start(self)? {
            control.watcher = Some(control.adopt(thread));
        }
        control.limits = Some(Limits::of_this_process());
        let cpus = control.allowed_cpus().unwrap_or(1);
        self.resize(&mut control, cpus)
    }

    /// Reads the limits again. False if the pool does not follow them.
    pub(crate) fn poll_limits(self: &Arc<Self>) -> bool {
        let mut control = lock(&self.control);
        let Some(cpus) = control.allowed_cpus() else { return false };
        // If a thread cannot start, the pool goes on with those that it has and tries again next time.
        let _ = self.resize(&mut control, cpus);
        true
    }

    fn resize(self: &Arc<Self>, control: &mut Control, workers: usize) -> io::Result<()> {
        if self.closed.is_set() {
            return Ok(());
        }
        let workers = workers.clamp(1, Pool::MAX_WORKERS);
        let started = (self.threads()..workers).try_for_each(|index| self.start_thread(control, index));
        let size = workers.min(self.threads());
        if self.size.swap(size, Relaxed) != size {
            self.sleep.resize(&**self, size);
        }
        started
    }

    fn start_thread(self: &Arc<Self>, control: &mut Control, index: usize) -> io::Result<()> {
        // The seat is counted in only once its thread exists, and the thread starts only once it is counted in.
        let (enlisted, wait) = mpsc::channel::<Arc<Self>>();
        let builder = thread::Builder::new().name(format!("trimtab-{index}")).stack_size(self.stack_size);
        let thread = control.adopt(builder.spawn(move || {
            if let Ok(registry) = wait.recv() {
                registry.worker(index).main(registry.stack_size);
            }
        })?);
        control.workers.push(thread);
        let worker = self.workers[index].get_or_init(|| Box::new(Worker::new(self, index, self.fenced)));
        self.recorder.admit(&worker.ledger, || self.threads.store(index + 1, Release));
        self.sleep.enlist();
        let _ = enlisted.send(Arc::clone(self));
        Ok(())
    }

    /// Ends the threads. No job is left, since each is waited for by a call that borrows the pool.
    pub(crate) fn close(&self) {
        let mut control = lock(&self.control);
        // SAFETY: the latch is part of `self`.
        unsafe { Latch::set(&self.closed) };
        let handles = std::mem::take(&mut control.workers).into_iter().chain(control.watcher.take());
        drop(control);
        (0..self.threads()).for_each(|index| self.notify(index));
        self.watcher.wake();
        for handle in handles {
            let _ = handle.join();
        }
    }

    /// # Safety
    /// `job` may run on any of the pool's threads, and stays live until it has.
    pub(crate) unsafe fn inject_spawned(&self, scope: ScopeId, job: JobRef) {
        self.inbox.add_spawned(scope, job);
        self.announce();
    }

    /// # Safety
    /// As for `inject_spawned`.
    unsafe fn inject_call(&self, job: JobRef) {
        self.inbox.add_call(job).into_iter().for_each(|listener| self.notify(listener));
        self.announce();
    }

    fn announce(&self) {
        self.sleep.offer(self);
        self.watcher.wake_if_dormant();
    }

    pub(crate) fn run<R: Send>(&self, work: impl FnOnce(&Worker) -> R + Send) -> R {
        // SAFETY: the worker is used within this call. Each job is waited for before its frame ends.
        unsafe {
            match Worker::current() {
                Some(worker) if worker.belongs_to(self) => work(worker),
                Some(visitor) => {
                    let job = StackJob::new(work, Visitor(visitor.share_registry(), visitor.index()));
                    self.inject_call(job.as_job());
                    visitor.visit_until(&|| job.latch.is_set());
                    job.take_result()
                }
                None => {
                    let job = StackJob::new(work, thread::current());
                    self.inject_call(job.as_job());
                    while !job.latch.is_set() {
                        thread::park();
                    }
                    job.take_result()
                }
            }
        }
    }
}
