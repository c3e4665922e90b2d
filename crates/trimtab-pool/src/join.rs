//! The closure fork.

use std::any::Any;
use std::hint::black_box;
use std::panic::resume_unwind;

use crate::Worker;
use crate::job::{StackJob, attempt, discard};
use crate::worker::with_worker;

/// Runs two closures, in parallel if a worker is free, and returns both results.
///
/// It uses the pool that the calling thread works for, or else [`Pool::global`](crate::Pool::global).
/// [`Worker::join`] does the same and saves a look-up.
///
/// ```
/// fn sum(values: &[u64]) -> u64 {
///     if values.len() <= 64 {
///         return values.iter().sum();
///     }
///     let (left, right) = values.split_at(values.len() / 2);
///     let (left, right) = trimtab_pool::join(|| sum(left), || sum(right));
///     left + right
/// }
/// assert_eq!(sum(&[2; 1000]), 2000);
/// ```
///
/// # Panics
/// Both closures always run. If one panics, so does `join`, once the other is done. If both do, `a`'s panic wins.
#[inline]
pub fn join<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    with_worker(|worker| worker.join(|_| a(), |_| b()))
}

impl Worker {
    /// Runs `a` here and offers `b` to other workers. If none took it, `b` runs here too.
    ///
    /// This is the stalling kind of join: if `b` was stolen, this thread runs other jobs until `b` is done.
    ///
    /// ```
    /// use trimtab_pool::{Pool, Worker};
    ///
    /// fn fib(w: &Worker, n: u32) -> u64 {
    ///     if n < 2 {
    ///         return n.into();
    ///     }
    ///     let (a, b) = w.join(move |w| fib(w, n - 1), move |w| fib(w, n - 2));
    ///     a + b
    /// }
    /// assert_eq!(Pool::new(2).run(|w| fib(w, 20)), 6765);
    /// ```
    ///
    /// # Panics
    /// As for [`join`].
    #[inline(always)]
    pub fn join<A, B, RA, RB>(&self, a: A, b: B) -> (RA, RB)
    where
        A: FnOnce(&Worker) -> RA + Send,
        B: FnOnce(&Worker) -> RB + Send,
        RA: Send,
        RB: Send,
    {
        let job = StackJob::new(b, ());
        // SAFETY: a `&Worker` exists only on its own thread. `job` outlives its time in the deque and with a
        // thief, since every path below takes it back or waits for its latch, and nothing unwinds before that.
        // Joins nest, and thieves take the oldest first, so what `retract` takes back is `job`.
        unsafe {
            let (worker, a) =
                if self.seat.forks.push(job.as_job()) { self.after_push_with(a) } else { (self, a) };
            let first = match attempt(|| a(worker)) {
                Ok(first) => first,
                Err(payload) => worker.finish_and_unwind(&job, payload),
            };
            let second =
                if worker.seat.forks.retract() { job.take_work()(worker) } else { worker.settle(&job) };
            (first, second)
        }
    }

    /// Hands `value` through, so that the fast path need not keep it in registers that it would have to save.
    #[cold]
    #[inline(never)]
    fn after_push_with<T>(&self, value: T) -> (&Self, T) {
        self.after_push();
        black_box((self, value))
    }

    /// Runs `job` here after all, or waits for its thief.
    ///
    /// # Safety
    /// `retract` has just failed to take back `job`.
    #[cold]
    #[inline(never)]
    unsafe fn settle<B: FnOnce(&Worker) -> R + Send, R: Send>(&self, job: &StackJob<B, R, ()>) -> R {
        // SAFETY: we are the owner. The job is ours again, or we read its result after its latch.
        unsafe {
            if self.seat.forks.settle() {
                return job.take_work()(self);
            }
            self.work_until(&|| job.latch.is_set());
            job.take_result()
        }
    }

    /// # Safety
    /// `job` is the newest fork that has not been taken back.
    #[cold]
    #[inline(never)]
    unsafe fn finish_and_unwind<B: FnOnce(&Worker) -> R + Send, R: Send>(
        &self,
        job: &StackJob<B, R, ()>,
        payload: Box<dyn Any + Send>,
    ) -> ! {
        // SAFETY: as in `join`.
        discard(attempt(|| unsafe {
            if self.seat.forks.retract() { job.take_work()(self) } else { self.settle(job) }
        }));
        resume_unwind(payload)
    }
}
