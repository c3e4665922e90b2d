//! Any number of jobs that borrow from the caller.

use std::fmt;
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Worker;
use crate::inbox::ScopeId;
use crate::job::{FirstPanic, Job, JobRef, attempt, discard};
use crate::latch::CountLatch;
use crate::registry::Registry;
use crate::worker::with_worker;

/// Runs `body`, and returns once every job that was spawned on its [`Scope`] is done.
///
/// It uses the pool that the calling thread works for, or else [`Pool::global`](crate::Pool::global).
///
/// ```
/// let mut squares = [0; 8];
/// trimtab_pool::scope(|s| {
///     for (i, square) in squares.iter_mut().enumerate() {
///         s.spawn(move |_| *square = i * i);
///     }
/// });
/// assert_eq!(squares[7], 49);
/// ```
///
/// # Panics
/// Every spawned job runs. If `body` or a job panics, the first panic goes on from here afterwards.
pub fn scope<'scope, F, R>(body: F) -> R
where
    F: FnOnce(&Scope<'scope>) -> R + Send,
    R: Send,
{
    with_worker(|worker| worker.scope(body))
}

/// Spawns jobs that may borrow anything that outlives `'scope`. See [`scope`].
pub struct Scope<'scope> {
    registry: NonNull<Registry>,
    owner: usize,
    outstanding: CountLatch,
    /// The inbox may hold jobs of this scope. Raised with `Release` once one is there, so the owner finds it.
    injected: AtomicBool,
    panic: FirstPanic,
    /// Invariant, so that `'scope` cannot be shortened to fit a job's borrows.
    lifetime: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

// SAFETY: the registry is `Sync`, and outlives the scope, which is on the stack of one of its workers.
unsafe impl Sync for Scope<'_> {}

impl Worker {
    /// [`scope`] on this worker's pool.
    pub fn scope<'scope, R>(&self, body: impl FnOnce(&Scope<'scope>) -> R) -> R {
        let scope = Scope {
            registry: self.registry().into(),
            owner: self.index(),
            outstanding: CountLatch::new(),
            injected: AtomicBool::new(false),
            panic: FirstPanic::default(),
            lifetime: PhantomData,
        };
        let result = attempt(|| body(&scope)).map_err(|payload| scope.panic.keep(payload));
        scope.wait(self);
        match (scope.panic.take(), result) {
            (Some(payload), result) => {
                discard(result);
                resume_unwind(payload)
            }
            (None, Ok(result)) => result,
            (None, Err(())) => unreachable!("the body's panic was kept"),
        }
    }
}

#[repr(C)]
struct Spawned<'scope, F> {
    job: Job,
    scope: *const Scope<'scope>,
    work: F,
}

impl<'scope, F: FnOnce(&Scope<'scope>)> Spawned<'scope, F> {
    unsafe fn execute(job: JobRef, worker: &Worker) {
        // SAFETY: `spawn` boxed the job. The scope waits for its count, which we lower as our last use of it.
        unsafe {
            let Self { scope, work, .. } = *Box::from_raw(job.cast::<Self>().as_ptr());
            if let Err(payload) = attempt(|| work(&*scope)) {
                (*scope).panic.keep(payload);
            }
            let owner = (*scope).owner;
            if CountLatch::finish(&raw const (*scope).outstanding) {
                worker.registry().notify(owner);
            }
        }
    }
}

impl<'scope> Scope<'scope> {
    /// Queues `work` and returns. The job gets the scope, so that it can spawn more.
    ///
    /// Each queued job holds an allocation. For very many, use a loop or [`cilk`](crate::cilk).
    pub fn spawn<F>(&self, work: F)
    where
        F: FnOnce(&Scope<'scope>) + Send + 'scope,
    {
        let job = Box::new(Spawned { job: Job { execute: Spawned::<F>::execute }, scope: self, work });
        let job = NonNull::from(Box::leak(job)).cast();
        self.outstanding.add();
        // SAFETY: the registry outlives the scope. The job is `Send`, and the scope waits for it within `'scope`.
        unsafe {
            let registry = self.registry.as_ref();
            match Worker::current() {
                // Another worker's scope must not depend on a deque that is being held back.
                Some(worker)
                    if worker.belongs_to(registry)
                        && (!worker.is_restrained() || worker.index() == self.owner) =>
                {
                    worker.push_task(job)
                }
                _ => {
                    registry.inject_spawned(self.id(), job);
                    // The caller's borrow keeps the scope open, even if the job is done by now.
                    if !self.injected.swap(true, Release) {
                        registry.notify(self.owner);
                    }
                }
            }
        }
    }

    fn id(&self) -> ScopeId {
        ScopeId(ptr::from_ref(self).addr())
    }

    /// The owner may be barred from stealing and have no colleague, so it fetches the scope's injected jobs.
    fn wait(&self, owner: &Worker) {
        loop {
            owner.work_until(&|| self.outstanding.is_set() || self.injected.load(Relaxed));
            if self.outstanding.is_set() {
                return;
            }
            self.injected.swap(false, Acquire);
            for job in owner.registry().inbox.take_all_of(self.id()) {
                // SAFETY: the job moves from one of the pool's queues to another.
                unsafe { owner.push_task(job) };
            }
        }
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
