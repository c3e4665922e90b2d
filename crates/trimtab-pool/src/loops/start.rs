//! The traits that begin a loop. They have rayon's method names.

use std::ops::{Range, RangeInclusive};

use super::source::{Chunks, Count, Indexed, Integer, Owned, SliceMut};
use super::{ParIter, Schedule};

/// These cannot be named outside the crate, so the public traits can gain methods.
mod sealed {
    pub trait Loopable {}

    pub trait SliceOf<T> {}

    impl<T> SliceOf<T> for [T] {}
}

/// `into_par_iter` for integer ranges, vectors and references to slices. This trait is sealed.
pub trait IntoParallelIterator: sealed::Loopable {
    /// What the loop passes to its closures.
    type Item;
    #[doc(hidden)]
    type Source: Indexed<Self::Item>;

    /// A loop over the items.
    ///
    /// # Panics
    /// If a range has more than `usize::MAX` items.
    fn into_par_iter(self) -> ParIter<'static, Self::Item, Self::Source>;
}

const TOO_LONG: &str = "a parallel loop has at most usize::MAX items";

macro_rules! loops_over {
    ($([$($generics:tt)*] $type:ty => $item:ty, $source:ty, |$this:ident| $make:expr;)*) => {$(
        impl<$($generics)*> sealed::Loopable for $type {}

        impl<$($generics)*> IntoParallelIterator for $type {
            type Item = $item;
            type Source = $source;

            fn into_par_iter(self) -> ParIter<'static, $item, $source> {
                let $this = self;
                ParIter::new($make, Schedule::Auto)
            }
        }
    )*};
}

loops_over! {
    [T: Integer] Range<T> => T, Count<T>, |range| {
        let length = if range.is_empty() { Some(0) } else { range.start.distance(range.end) };
        Count { start: range.start, length: length.expect(TOO_LONG) }
    };
    [T: Integer] RangeInclusive<T> => T, Count<T>, |range| {
        let steps = || range.start().distance(*range.end())?.checked_add(1);
        Count { start: *range.start(), length: if range.is_empty() { 0 } else { steps().expect(TOO_LONG) } }
    };
    [T: Send] Vec<T> => T, Owned<T>, |vector| Owned::new(vector);
    ['a, T: Sync] &'a [T] => &'a T, &'a [T], |slice| slice;
    ['a, T: Sync] &'a Vec<T> => &'a T, &'a [T], |vector| vector.as_slice();
    ['a, T: Send] &'a mut [T] => &'a mut T, SliceMut<'a, T>, |slice| SliceMut::new(slice);
    ['a, T: Send] &'a mut Vec<T> => &'a mut T, SliceMut<'a, T>, |vector| SliceMut::new(vector);
}

impl<T, S> sealed::Loopable for ParIter<'static, T, S> {}

/// So that `zip` takes a loop, whose schedule then plays no part.
impl<T, S: Indexed<T>> IntoParallelIterator for ParIter<'static, T, S> {
    type Item = T;
    type Source = S;

    fn into_par_iter(self) -> Self {
        self
    }
}

/// Loops that read a slice, and so also a vector or an array. This trait is sealed.
pub trait ParallelSlice<T: Sync>: sealed::SliceOf<T> {
    /// A loop over the elements.
    fn par_iter(&self) -> ParIter<'static, &T, &[T]>;

    /// A loop over runs of `size` elements, of which the last may be shorter.
    ///
    /// # Panics
    /// If `size` is zero.
    fn par_chunks(&self, size: usize) -> ParIter<'static, &[T], Chunks<&[T]>>;
}

impl<T: Sync> ParallelSlice<T> for [T] {
    fn par_iter(&self) -> ParIter<'static, &T, &[T]> {
        self.into_par_iter()
    }

    #[track_caller]
    fn par_chunks(&self, size: usize) -> ParIter<'static, &[T], Chunks<&[T]>> {
        ParIter::new(Chunks::new(self, size), Schedule::Auto)
    }
}

/// Loops that change a slice, and so also a vector or an array. This trait is sealed.
pub trait ParallelSliceMut<T: Send>: sealed::SliceOf<T> {
    /// A loop over the elements.
    fn par_iter_mut(&mut self) -> ParIter<'static, &mut T, SliceMut<'_, T>>;

    /// A loop over runs of `size` elements, of which the last may be shorter.
    ///
    /// # Panics
    /// If `size` is zero.
    fn par_chunks_mut(&mut self, size: usize) -> ParIter<'static, &mut [T], Chunks<SliceMut<'_, T>>>;
}

impl<T: Send> ParallelSliceMut<T> for [T] {
    fn par_iter_mut(&mut self) -> ParIter<'static, &mut T, SliceMut<'_, T>> {
        self.into_par_iter()
    }

    #[track_caller]
    fn par_chunks_mut(&mut self, size: usize) -> ParIter<'static, &mut [T], Chunks<SliceMut<'_, T>>> {
        ParIter::new(Chunks::new(SliceMut::new(self), size), Schedule::Auto)
    }
}
