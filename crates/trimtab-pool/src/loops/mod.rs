//! Parallel loops over ranges, slices and vectors.

mod collect;
mod drive;
mod schedule;
mod source;
mod start;

use std::iter::Sum;
use std::marker::PhantomData;
use std::ops::Range;

use crate::worker::with_worker;
pub use schedule::{Balance, Schedule};
use source::{Count, Indexed, Map, Zip};
pub use start::{IntoParallelIterator, ParallelSlice, ParallelSliceMut};

/// A parallel loop over items of type `T` that has not run yet. The traits in [`prelude`](crate::prelude) make one.
///
/// It runs on the pool that the calling thread works for, or else on [`Pool::global`](crate::Pool::global).
/// Results are combined in the order of the items under every [`Schedule`], so an operation must be associative
/// and need not be commutative. The grouping varies, and with it the rounding of floating-point sums.
///
/// If a closure panics, the panic goes on in the caller once the running pieces are done. Other items may be
/// skipped; all are dropped.
///
/// ```
/// use trimtab_pool::prelude::*;
///
/// let squares: Vec<u64> = (0..1000_u64).into_par_iter().map(|i| i * i).collect();
/// assert_eq!(squares.par_iter().sum::<u64>(), 332_833_500);
/// ```
#[must_use = "a loop does nothing until it is consumed"]
pub struct ParIter<'s, T, S> {
    source: S,
    schedule: Schedule<'s>,
    item: PhantomData<fn() -> T>,
}

impl<'s, T, S: Indexed<T>> ParIter<'s, T, S> {
    fn new(source: S, schedule: Schedule<'s>) -> Self {
        Self { source, schedule, item: PhantomData }
    }

    /// Chooses how the items are assigned to workers.
    pub fn schedule(self, schedule: Schedule<'_>) -> ParIter<'_, T, S> {
        ParIter::new(self.source, schedule)
    }

    /// Turns each item into another.
    pub fn map<U, F: Fn(T) -> U + Send + Sync>(self, map: F) -> ParIter<'s, U, Map<S, F, T>> {
        ParIter::new(Map { source: self.source, map, input: PhantomData }, self.schedule)
    }

    /// Pairs each item with its position.
    pub fn enumerate(self) -> ParIter<'s, (usize, T), Zip<Count<usize>, S>> {
        let positions = Count { start: 0, length: self.source.positions() };
        ParIter::new(Zip(positions, self.source), self.schedule)
    }

    /// Pairs the items with those of `other`, up to the end of the shorter. The schedule is that of `self`.
    pub fn zip<O: IntoParallelIterator>(self, other: O) -> ParIter<'s, (T, O::Item), Zip<S, O::Source>> {
        ParIter::new(Zip(self.source, other.into_par_iter().source), self.schedule)
    }

    /// Calls `body` with each item.
    pub fn for_each(self, body: impl Fn(T) + Send + Sync) {
        // SAFETY: `drive` passes each position once.
        self.drive(|source, range| unsafe { source.items(range) }.for_each(&body), |(), ()| ());
    }

    /// Combines the items with `combine`. `identity` may be called any number of times.
    ///
    /// ```
    /// use trimtab_pool::prelude::*;
    ///
    /// let digits = (0..10).into_par_iter().map(|i| i.to_string()).reduce(String::new, |a, b| a + &b);
    /// assert_eq!(digits, "0123456789");
    /// ```
    pub fn reduce(
        self,
        identity: impl Fn() -> T + Send + Sync,
        combine: impl Fn(T, T) -> T + Send + Sync,
    ) -> T
    where
        T: Send,
    {
        // SAFETY: `drive` passes each position once.
        self.drive(|source, range| unsafe { source.items(range) }.fold(identity(), &combine), &combine)
    }

    /// Adds up the items.
    pub fn sum<R: Send + Sum<T> + Sum<R>>(self) -> R {
        // SAFETY: `drive` passes each position once.
        self.drive(
            |source, range| unsafe { source.items(range) }.sum(),
            |a: R, b: R| [a, b].into_iter().sum(),
        )
    }

    /// Gathers the items in order. A `Vec` is filled in place, and any other collection is built from one.
    ///
    /// Collecting into a `Result` gives the first error in order, after every item has been made.
    pub fn collect<C: FromIterator<T>>(self) -> C
    where
        T: Send,
    {
        collect::into_vec(self).into_iter().collect()
    }

    /// Calls `piece` for disjoint ranges that cover the positions, and combines the results in order.
    fn drive<R: Send>(
        self,
        piece: impl Fn(&S, Range<usize>) -> R + Sync,
        combine: impl Fn(R, R) -> R + Sync,
    ) -> R {
        let Self { source, schedule, .. } = self;
        let length = source.positions();
        let body = drive::Body::new(|range| piece(&source, range), combine);
        with_worker(|worker| body.run(worker, length, schedule))
    }
}

impl<T, S> std::fmt::Debug for ParIter<'_, T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ParIter").field("schedule", &self.schedule).finish_non_exhaustive()
    }
}
