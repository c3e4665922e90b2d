//! A worker thread, and how it finds work.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, hint, thread};

use crate::Pool;
use crate::deque::Steal;
use crate::job::{Job, JobRef, execute};
use crate::observe::{EventKind, Ledger};
use crate::registry::Registry;
use crate::sleep::{Crew, Seat};
use crate::sync::soon;

/// How long a worker looks for work before it sleeps: a few times what it costs to sleep and be woken.
const SEARCH_TIME: Duration = Duration::from_micros(100);
/// Rounds of searching before a worker begins to yield its CPU between rounds.
const EAGER_ROUNDS: u32 = 16;
/// A worker with this many calls to other pools under way starts no job that could add to them. Its stack alone
/// is no bound, because the other pool may have to hold all of its callers' calls on one stack.
const MOST_OPEN_VISITS: u32 = 32;
const FIRST_DEQUE_CAPACITY: usize = 256;

thread_local! {
    static CURRENT: Cell<*const Worker> = const { Cell::new(ptr::null()) };
}

/// The thread of a [`Pool`] that is running the current closure.
///
/// A `&Worker` cannot leave its thread. Each forked closure is given the worker that runs it.
#[repr(C)]
pub struct Worker {
    // Other threads use these two fields and no others.
    pub(crate) seat: Seat<Job>,
    pub(crate) ledger: Ledger,

    registry: NonNull<Registry>,
    index: usize,
    /// Past this address half of the stack is used, and the worker stops stealing.
    stack_midpoint: Cell<usize>,
    /// How many calls to other pools are waiting on this stack.
    open_visits: Cell<u32>,
    /// One of them leaves the queued tasks alone, so the worker must take on none that others wait for.
    restrained: Cell<bool>,
    random: Cell<u32>,
}

/// Runs `work` on the current worker, or from outside on the global pool.
#[inline(always)]
pub(crate) fn with_worker<R: Send>(work: impl FnOnce(&Worker) -> R + Send) -> R {
    #[cold]
    #[inline(never)]
    fn from_outside<R: Send>(work: impl FnOnce(&Worker) -> R + Send) -> R {
        Pool::global().run(work)
    }
    // SAFETY: the reference ends with this call.
    match unsafe { Worker::current() } {
        Some(worker) => work(worker),
        None => from_outside(work),
    }
}

fn stack_position() -> usize {
    let marker = 0_u8;
    ptr::from_ref(hint::black_box(&marker)).addr()
}

impl Worker {
    pub(crate) fn new(registry: &Arc<Registry>, index: usize, fenced: bool) -> Self {
        Self {
            seat: Seat::new(FIRST_DEQUE_CAPACITY, fenced),
            ledger: Ledger::new(index),
            registry: NonNull::new(Arc::as_ptr(registry).cast_mut()).expect("an Arc is not null"),
            index,
            stack_midpoint: Cell::new(0),
            open_visits: Cell::new(0),
            restrained: Cell::new(false),
            random: Cell::new((index as u32 + 1).wrapping_mul(0x9E37_79B9)),
        }
    }

    /// This worker's number within its pool, from 0.
    ///
    /// It is below the largest size that the pool has had so far, and so below 4096. It is **not** bounded by
    /// [`Pool::workers`] or [`current_num_threads`](crate::current_num_threads): any of the threads may be the
    /// ones that run after the pool has shrunk, and a pool that follows its limits may grow at any time. To index
    /// a table with it, use a pool of fixed size.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// # Safety
    /// The reference must not outlive the caller's own call.
    #[inline(always)]
    pub(crate) unsafe fn current<'a>() -> Option<&'a Worker> {
        // SAFETY: the pointer is set only while `main` runs further up this thread's stack.
        unsafe { CURRENT.get().as_ref() }
    }

    #[inline]
    pub(crate) fn registry(&self) -> &Registry {
        // SAFETY: the registry owns this worker.
        unsafe { self.registry.as_ref() }
    }

    #[inline]
    pub(crate) fn belongs_to(&self, registry: &Registry) -> bool {
        ptr::eq(self.registry(), registry)
    }

    pub(crate) fn share_registry(&self) -> Arc<Registry> {
        // SAFETY: the pointer came from an `Arc`, of which this worker's thread holds a count.
        unsafe {
            Arc::increment_strong_count(self.registry.as_ptr());
            Arc::from_raw(self.registry.as_ptr())
        }
    }

    pub(crate) fn main(&self, stack_size: usize) {
        CURRENT.set(self);
        self.stack_midpoint.set(stack_position().saturating_sub(stack_size / 2));
        let _frames = crate::cilk::FrameCache::open();
        self.work(&|| self.registry().closed.is_set(), true);
        CURRENT.set(ptr::null());
    }

    /// # Safety
    /// `job` may run on any of the pool's threads, and stays live until it has.
    #[inline(always)]
    pub(crate) unsafe fn push_task(&self, job: JobRef) {
        // SAFETY: a `&Worker` exists only on the owner's thread.
        if unsafe { self.seat.tasks.push(job) } {
            self.after_push();
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn after_push(&self) {
        // SAFETY: a `&Worker` exists only on the owner's thread.
        if unsafe { self.seat.after_push() } {
            self.attend();
        }
    }

    /// Lets a pool that has shrunk suspend this worker, in code that does not fork.
    #[inline]
    pub(crate) fn checkpoint(&self) {
        if self.seat.is_alarmed() && self.registry().sleep.is_crowded() {
            self.attend();
        }
    }

    #[cold]
    fn attend(&self) {
        let registry = self.registry();
        let note = |suspended| self.ledger.note(if suspended { EventKind::Asleep } else { EventKind::Busy });
        // SAFETY: a `&Worker` exists only on the owner's thread.
        unsafe { registry.sleep.attend(registry, self.index, note) }
    }

    /// Runs other jobs until `done`. Whoever makes it true must then call `Registry::notify`.
    pub(crate) fn work_until(&self, done: &dyn Fn() -> bool) {
        self.work(done, self.may_steal());
    }

    /// A stolen job runs on top of the waiting one, so it is left at least half a stack.
    fn may_steal(&self) -> bool {
        !self.is_restrained() && stack_position() > self.stack_midpoint.get()
    }

    #[inline]
    pub(crate) fn is_restrained(&self) -> bool {
        self.restrained.get()
    }

    /// Like `work_until`, for a job in another pool, which may call this one back.
    pub(crate) fn visit_until(&self, done: &dyn Fn() -> bool) {
        let open = self.open_visits.get();
        self.open_visits.set(open + 1);
        if open < MOST_OPEN_VISITS && self.may_steal() {
            self.work(done, true);
        } else {
            self.answer_calls_until(done);
        }
        self.open_visits.set(open);
    }

    /// Runs only calls of `Pool::run`. The queued tasks are older than the visit, which so cannot depend on them.
    fn answer_calls_until(&self, done: &dyn Fn() -> bool) {
        let abort_on_unwind = AbortOnDrop;
        let inbox = &self.registry().inbox;
        let outermost = !self.restrained.replace(true);
        if outermost {
            inbox.add_listener(self.index);
        }
        while !done() {
            match inbox.take_call() {
                // SAFETY: the job came out of our pool's inbox.
                Some(job) => unsafe { execute(job, self) },
                // Without stealing this finds nothing, and only waits.
                None => _ = self.search(&|| done() || inbox.has_calls(), false),
            }
        }
        if outermost {
            inbox.remove_listener(self.index);
            self.restrained.set(false);
        }
        std::mem::forget(abort_on_unwind);
    }

    /// A worker runs its own tasks even if it does not steal, so no job depends on being stolen.
    fn work(&self, done: &dyn Fn() -> bool, steals: bool) {
        // Callers have lent out their stack frames, so a fault in the scheduler must not unwind through them.
        let abort_on_unwind = AbortOnDrop;
        while !done() {
            // SAFETY: we are the owner, and run each job that we take once.
            unsafe {
                if let Some(job) = self.seat.tasks.pop() {
                    execute(job, self);
                    self.checkpoint();
                } else if let Some((job, waiter)) = self.search(done, steals) {
                    execute(job, self);
                    if let Some(waiter) = waiter {
                        self.registry().notify(waiter);
                    }
                }
            }
        }
        std::mem::forget(abort_on_unwind);
    }

    /// Looks for a job, and sleeps, until it has one or `done`. With a fork comes the worker that waits for it.
    fn search(&self, done: &dyn Fn() -> bool, steals: bool) -> Option<(JobRef, Option<usize>)> {
        let registry = self.registry();
        let mut since = self.ledger.note_now(EventKind::Searching);
        let (mut rounds, mut slept) = (0, false);
        let found = loop {
            if done() {
                break None;
            }
            let crowded = registry.sleep.is_crowded();
            if let Some(found) = (steals && !crowded).then(|| self.steal()).flatten() {
                break Some(found);
            }
            rounds += 1;
            if !crowded && rounds < EAGER_ROUNDS {
                (0..rounds).for_each(|_| hint::spin_loop());
            } else if !crowded && since.elapsed() < SEARCH_TIME {
                thread::yield_now();
            } else {
                self.ledger.note(EventKind::Asleep);
                registry.sleep.sleep(registry, self.index, steals, done);
                (since, rounds, slept) = (self.ledger.note_now(EventKind::Searching), 0, true);
            }
        };
        // We may have been woken for a job other than the one that we go on with.
        if slept && (self.seat.has_work() || registry.has_work_for(self.index)) {
            registry.sleep.offer(registry);
        }
        self.ledger.note(EventKind::Busy);
        found
    }

    fn steal(&self) -> Option<(JobRef, Option<usize>)> {
        let registry = self.registry();
        let threads = registry.threads();
        let first = self.next_random() as usize % threads;
        let (mut more, mut lost) = (Vec::new(), false);
        for victim in (first..threads).chain(0..first).filter(|&victim| victim != self.index) {
            let seat = registry.seat(victim);
            let (outcome, waiter) = if !seat.forks.is_empty() {
                (seat.forks.steal(None), Some(victim))
            } else if !seat.tasks.is_empty() {
                (seat.tasks.steal(Some(&mut more)), None)
            } else {
                continue;
            };
            match outcome {
                Steal::Taken(job) => {
                    self.ledger.note(EventKind::Steal { victim });
                    // SAFETY: the jobs move from one of the pool's deques to another.
                    more.into_iter().for_each(|job| unsafe { self.push_task(job) });
                    return Some((job, waiter));
                }
                Steal::Refused => {
                    registry.sleep.barrier_refused(registry);
                    // The owner changes over at its next fork, which may be a long way off.
                    thread::sleep(Duration::from_millis(1));
                }
                Steal::Lost => lost = true,
            }
        }
        let job = registry.inbox.take_any();
        if lost && job.is_none() {
            // Each attempt holds up the owner, whose jobs seem too short-lived to be stolen.
            soon(|| false);
        }
        job.map(|job| (job, None))
    }

    fn next_random(&self) -> u32 {
        let mut state = self.random.get();
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        self.random.set(state);
        state
    }
}

struct AbortOnDrop;

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        std::process::abort();
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("index", &self.index).finish_non_exhaustive()
    }
}
