//! Async tasks with Cilk's discipline: the child runs first, and the parent's continuation is what gets stolen.
//!
//! On one worker, tasks run in the order of the serial program. A loop that spawns a million tasks holds one for
//! each worker. No thread ever waits at a sync: the last task to arrive goes on with the parent.
//!
//! ```
//! use trimtab_pool::cilk::{self, Spawner};
//!
//! // A recursive task has to state that it is `Send`, so it cannot be an `async fn`.
//! fn fib(tasks: Spawner<'_>, n: u32) -> impl Future<Output = u64> + Send {
//!     async move {
//!         if n < 2 {
//!             return n.into();
//!         }
//!         let a = tasks.spawn(fib(tasks, n - 1)).await;
//!         let b = tasks.spawn(fib(tasks, n - 2)).await;
//!         a.await + b.await
//!     }
//! }
//! assert_eq!(cilk::block_on(|tasks| fib(tasks, 20)), 6765);
//! ```
//!
//! # Which to use
//!
//! | | [`join`](crate::join) | [`scope`](crate::scope) | [`Spawner::spawn`] |
//! |---|---|---|---|
//! | Suits | divide and conquer | a few unlike jobs | long spawning loops, very deep recursion |
//! | Cost of a fork | lowest | an allocation | about three `join`s |
//! | Children may borrow | the parent's locals | from outside the scope | from outside [`block_on`] |
//! | Order on one worker | serial | newest first | serial |
//! | While a child is late | its thread runs other jobs on top | the same | its thread is free |
//!
//! This is not an executor for I/O. A task may wait only for a spawn, a [`Handle`] or a sync, also through
//! combinators that poll all their parts; it panics if it waits for anything else.

mod frame;
mod trampoline;

use std::fmt;
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::latch::{Ending, Promise};
use crate::worker::with_worker;
pub(crate) use frame::FrameCache;
use frame::Task;
use trampoline::{ChildPanicked, Root, RootId};

/// Runs the task that `start` makes, and returns once it and all its descendants are done.
///
/// It uses the pool that the calling thread works for, or else [`Pool::global`](crate::Pool::global).
///
/// ```
/// let mut rows = vec![0; 100];
/// let borrowed = &mut rows;
/// trimtab_pool::cilk::block_on(|tasks| async move {
///     for (i, row) in borrowed.iter_mut().enumerate() {
///         tasks.spawn(async move { *row = i }).await;
///     }
/// });
/// assert_eq!(rows[99], 99);
/// ```
///
/// # Panics
/// The first panic of any task goes on from here, whatever became of its handle. A task that awaits the handle of
/// one that panicked is unwound. Other tasks run to their end.
pub fn block_on<'env, F>(start: impl FnOnce(Spawner<'env>) -> F) -> F::Output
where
    F: Future + Send + 'env,
    F::Output: Send + 'env,
{
    let root = RootId::fresh();
    let future = start(Spawner { root, lifetime: PhantomData });
    with_worker(|worker| {
        let task = Task::new(future, root);
        // SAFETY: the task is new, and `'env` outlasts the call, within which all of this root's tasks end.
        let panic = unsafe { Root::run(task, worker) };
        let mut handle = Handle::<F::Output> { task: Some(task), output: PhantomData };
        if let Some(payload) = panic {
            crate::job::discard(handle);
            resume_unwind(payload);
        }
        // SAFETY: the task has ended, so this only unwinds if it failed for want of another `block_on`'s result.
        unsafe {
            assert!(!must_wait(task));
            handle.take(task)
        }
    })
}

/// Spawns tasks that may borrow anything that outlives `'env`. It is valid within the [`block_on`] that made it.
#[derive(Clone, Copy, Debug)]
pub struct Spawner<'env> {
    root: RootId,
    /// Invariant, so that `'env` cannot be shortened to fit a parent's locals.
    lifetime: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl<'env> Spawner<'env> {
    /// When awaited, runs `child` at once and lets other workers steal the rest of the current task.
    ///
    /// # Panics
    /// If it is awaited anywhere but in a task of this spawner's [`block_on`].
    #[inline(always)]
    pub fn spawn<F>(self, child: F) -> Spawn<'env, F::Output>
    where
        F: Future + Send + 'env,
        F::Output: Send + 'env,
    {
        Spawn { unstarted: Some(Task::new(child, self.root)), handle: Handle::EMPTY, lifetime: PhantomData }
    }

    /// Waits for all children of the current task. Every task also does so when it ends.
    ///
    /// # Panics
    /// As for [`Spawner::spawn`].
    pub fn sync(self) -> impl Future<Output = ()> + Send {
        std::future::poll_fn(move |_| trampoline::request_sync(self.root))
    }
}

/// The future of [`Spawner::spawn`]. It yields the child's [`Handle`].
#[must_use = "the child does not start until this is awaited"]
pub struct Spawn<'env, T> {
    unstarted: Option<Task>,
    handle: Handle<T>,
    lifetime: PhantomData<&'env ()>,
}

// SAFETY: it owns a future and an output that are both `Send`, as `spawn` demands.
unsafe impl<T: Send> Send for Spawn<'_, T> {}

impl<T> Future for Spawn<'_, T> {
    type Output = Handle<T>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Handle<T>> {
        let this = self.get_mut();
        let Some(child) = this.unstarted else {
            return Poll::Ready(std::mem::replace(&mut this.handle, Handle::EMPTY));
        };
        // SAFETY: we own the child, and give it up if the request is accepted.
        if unsafe { trampoline::request_spawn(child) } {
            this.handle.task = this.unstarted.take();
        }
        Poll::Pending
    }
}

impl<T> Drop for Spawn<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(task) = self.unstarted {
            // SAFETY: the task never ran and is ours, and what it borrows lives for `'env`.
            unsafe { task.cancel() };
        }
    }
}

/// A child's result, which is got by awaiting it.
///
/// Dropping or forgetting it does not stop the child, and the parent still waits for the child when it ends.
pub struct Handle<T> {
    task: Option<Task>,
    output: PhantomData<T>,
}

// SAFETY: it gives access to nothing but the output.
unsafe impl<T: Send> Send for Handle<T> {}
impl<T> Unpin for Handle<T> {}

impl<T> Handle<T> {
    const EMPTY: Self = Self { task: None, output: PhantomData };

    /// # Safety
    /// `task` is this handle's, and has returned, which makes its frame ours.
    #[inline(always)]
    unsafe fn take(&mut self, task: Task) -> T {
        // SAFETY: the caller's promise.
        unsafe {
            let output = task.output::<T>().read();
            task.free();
            self.task = None;
            output
        }
    }

    /// Out of line, so that dropping a finished future stays cheap.
    ///
    /// # Safety
    /// The caller gives up the task's one handle.
    #[inline(never)]
    unsafe fn release(task: Task) {
        // SAFETY: if the task has ended the frame is ours, and otherwise it becomes the task's own.
        unsafe {
            let promise = &raw const (*task.as_ptr()).promise;
            let ending =
                if (*promise).has_returned() { Some(Ending::Returned) } else { Promise::abandon(promise) };
            if let Some(ending) = ending {
                let output = (ending == Ending::Returned).then(|| task.output::<T>().read());
                task.free();
                drop(output);
            }
        }
    }
}

impl<T> Future for Handle<T> {
    type Output = T;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<T> {
        let this = self.get_mut();
        let task = this.task.expect("a handle is not polled again after it was ready");
        // SAFETY: the handle keeps the frame alive, and we take the output only once the task has returned.
        unsafe {
            if !task.header().promise.has_returned() && must_wait(task) {
                return Poll::Pending;
            }
            Poll::Ready(this.take(task))
        }
    }
}

/// False if `task` has returned after all. Unwinds if it has panicked.
///
/// # Safety
/// The caller holds the task's handle.
#[cold]
#[inline(never)]
unsafe fn must_wait(task: Task) -> bool {
    // SAFETY: the handle keeps the frame alive.
    unsafe {
        let promise = &task.header().promise;
        let waits = promise.ending().is_none() && trampoline::request_wait(task);
        if !waits && !promise.has_returned() {
            resume_unwind(Box::new(ChildPanicked));
        }
        waits
    }
}

impl<T> Drop for Handle<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(task) = self.task {
            // SAFETY: this is the task's one handle.
            unsafe { Self::release(task) };
        }
    }
}

impl<T> fmt::Debug for Spawn<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawn").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
