//! Type-erased work, one pointer wide.

use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::thread;

use crate::Worker;
use crate::latch::Latch;
use crate::sync::lock;

/// The first field of every kind of job, which are all `repr(C)`.
pub(crate) struct Job {
    /// Never unwinds.
    pub(crate) execute: unsafe fn(JobRef, &Worker),
}

pub(crate) type JobRef = NonNull<Job>;

/// # Safety
/// `job` came out of a queue of `worker`'s pool, and so is live and is run this once.
#[inline]
pub(crate) unsafe fn execute(job: JobRef, worker: &Worker) {
    // SAFETY: the caller's promise.
    unsafe { ((*job.as_ptr()).execute)(job, worker) }
}

/// Runs user code. Every caller passes the panic on, so unwind safety is its own caller's concern.
#[inline(always)]
pub(crate) fn attempt<R>(work: impl FnOnce() -> R) -> thread::Result<R> {
    catch_unwind(AssertUnwindSafe(work))
}

/// Drops a value, such as a second panic's payload, where nothing may unwind.
pub(crate) fn discard<T>(value: T) {
    if let Err(payload) = attempt(|| drop(value)) {
        std::mem::forget(payload);
    }
}

/// Keeps the first of several jobs' panics.
#[derive(Default)]
pub(crate) struct FirstPanic(Mutex<Option<Box<dyn Any + Send>>>);

impl FirstPanic {
    #[cold]
    pub(crate) fn keep(&self, payload: Box<dyn Any + Send>) {
        let mut first = lock(&self.0);
        if first.is_none() {
            *first = Some(payload);
        } else {
            drop(first);
            discard(payload);
        }
    }

    pub(crate) fn take(&self) -> Option<Box<dyn Any + Send>> {
        lock(&self.0).take()
    }
}

/// How to wake whoever waits for a [`StackJob`].
pub(crate) trait Wake: Clone {
    fn wake(self);
}

/// For a `join`, whose thief knows its victim and wakes it.
impl Wake for () {
    fn wake(self) {}
}

impl Wake for thread::Thread {
    fn wake(self) {
        self.unpark();
    }
}

/// A job in the frame of the function that waits for it.
#[repr(C)]
pub(crate) struct StackJob<F, R, W> {
    /// Until it is set it doubles as the [`Job`], which saves a store at every fork.
    pub(crate) latch: Latch,
    waiter: W,
    work: UnsafeCell<ManuallyDrop<F>>,
    result: UnsafeCell<MaybeUninit<thread::Result<R>>>,
}

impl<F: FnOnce(&Worker) -> R + Send, R: Send, W: Wake + Send + Sync> StackJob<F, R, W> {
    #[inline(always)]
    pub(crate) fn new(work: F, waiter: W) -> Self {
        let execute: unsafe fn(JobRef, &Worker) = Self::execute;
        Self {
            latch: Latch::holding(NonNull::new(execute as *mut ()).expect("a function is not null")),
            waiter,
            work: UnsafeCell::new(ManuallyDrop::new(work)),
            result: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    #[inline(always)]
    pub(crate) fn as_job(&self) -> JobRef {
        NonNull::from(self).cast()
    }

    unsafe fn execute(job: JobRef, worker: &Worker) {
        let this = job.cast::<Self>().as_ptr();
        // SAFETY: the waiter keeps the job alive and leaves it alone until the latch is set, which is our last use.
        unsafe {
            let work = (*this).take_work();
            (*this).result.get().write(MaybeUninit::new(attempt(|| work(worker))));
            let waiter = (*this).waiter.clone();
            Latch::set(&raw const (*this).latch);
            waiter.wake();
        }
    }

    /// # Safety
    /// Called once, by the thread that took the job out of its queue.
    #[inline(always)]
    pub(crate) unsafe fn take_work(&self) -> F {
        // SAFETY: the caller's promise.
        unsafe { ManuallyDrop::take(&mut *self.work.get()) }
    }

    /// # Safety
    /// Called once, after the latch was seen set.
    pub(crate) unsafe fn take_outcome(&self) -> thread::Result<R> {
        // SAFETY: `execute` wrote the result before it set the latch.
        unsafe { (*self.result.get()).assume_init_read() }
    }

    /// # Safety
    /// As for `take_outcome`.
    pub(crate) unsafe fn take_result(&self) -> R {
        // SAFETY: the caller's promise.
        unsafe { self.take_outcome() }.unwrap_or_else(|payload| resume_unwind(payload))
    }
}
