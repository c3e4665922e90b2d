//! Where a loop's items come from.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, needs_drop};
use std::ops::Range;
use std::sync::Mutex;
use std::{ptr, slice};

use crate::sync::lock;

/// The items of a loop, by position. It cannot be named outside the crate, and so cannot be implemented there.
///
/// # Safety
/// `items` yields exactly one item for each position in the range.
pub unsafe trait Indexed<T>: Send + Sync {
    fn positions(&self) -> usize;

    /// # Safety
    /// `range` lies within `0..positions()`, and overlaps no range that was asked for before.
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = T>;
}

/// The integers whose ranges can be looped over.
pub trait Integer: Copy + Send + Sync + Ord {
    /// The size of `self..end`, which is not empty.
    fn distance(self, end: Self) -> Option<usize>;
    fn advance(self, steps: usize) -> Self;
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Integer for $type {
            fn distance(self, end: Self) -> Option<usize> {
                usize::try_from(end.abs_diff(self)).ok()
            }

            #[inline]
            fn advance(self, steps: usize) -> Self {
                self.wrapping_add(steps as Self)
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

pub struct Count<T> {
    pub(super) start: T,
    pub(super) length: usize,
}

// SAFETY: one item is made from each position.
unsafe impl<T: Integer> Indexed<T> for Count<T> {
    fn positions(&self) -> usize {
        self.length
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = T> {
        let start = self.start;
        range.map(move |position| start.advance(position))
    }
}

// SAFETY: a subslice has an element for each position.
unsafe impl<'a, T: Sync> Indexed<&'a T> for &'a [T] {
    fn positions(&self) -> usize {
        self.len()
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = &'a T> {
        self[range].iter()
    }
}

pub struct SliceMut<'a, T> {
    elements: *mut [T],
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: each element is handed to one thread, so only `Send` is needed.
unsafe impl<T: Send> Send for SliceMut<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for SliceMut<'_, T> {}

impl<'a, T> SliceMut<'a, T> {
    pub(super) fn new(elements: &'a mut [T]) -> Self {
        Self { elements, borrow: PhantomData }
    }

    pub(super) fn address(&self, position: usize) -> *mut T {
        self.elements.cast::<T>().wrapping_add(position)
    }

    /// # Safety
    /// As for `Indexed::items`.
    #[inline]
    unsafe fn part(&self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: the range is in bounds, and nobody else is given any of it.
        unsafe { slice::from_raw_parts_mut(self.address(range.start), range.len()) }
    }
}

// SAFETY: a subslice has an element for each position.
unsafe impl<'a, T: Send> Indexed<&'a mut T> for SliceMut<'a, T> {
    fn positions(&self) -> usize {
        self.elements.len()
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = &'a mut T> {
        // SAFETY: the caller's promise.
        unsafe { self.part(range) }.iter_mut()
    }
}

pub struct Chunks<S> {
    slice: S,
    size: usize,
}

impl<S> Chunks<S> {
    #[track_caller]
    pub(super) fn new(slice: S, size: usize) -> Self {
        assert!(size != 0, "the size of a chunk must not be zero");
        Self { slice, size }
    }

    fn elements(&self, chunks: Range<usize>, length: usize) -> Range<usize> {
        let boundary = |chunk: usize| chunk.saturating_mul(self.size).min(length);
        boundary(chunks.start)..boundary(chunks.end)
    }
}

// SAFETY: the elements of n chunks divide into n chunks.
unsafe impl<'a, T: Sync> Indexed<&'a [T]> for Chunks<&'a [T]> {
    fn positions(&self) -> usize {
        self.slice.len().div_ceil(self.size)
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = &'a [T]> {
        self.slice[self.elements(range, self.slice.len())].chunks(self.size)
    }
}

// SAFETY: as above.
unsafe impl<'a, T: Send> Indexed<&'a mut [T]> for Chunks<SliceMut<'a, T>> {
    fn positions(&self) -> usize {
        self.slice.positions().div_ceil(self.size)
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = &'a mut [T]> {
        // SAFETY: distinct chunks have distinct elements.
        unsafe { self.slice.part(self.elements(range, self.slice.positions())) }.chunks_mut(self.size)
    }
}

/// A vector whose elements are moved out.
pub struct Owned<T> {
    /// Its length is zero, so that it frees only the buffer.
    buffer: Vec<T>,
    first: *mut T,
    length: usize,
    /// What was handed out, if `T` needs dropping. The rest is dropped here after a panic or a short `zip`.
    taken: Mutex<Vec<Range<usize>>>,
}

// SAFETY: each element is handed to one thread, so only `Send` is needed.
unsafe impl<T: Send> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Owned<T> {}

impl<T> Owned<T> {
    pub(super) fn new(mut buffer: Vec<T>) -> Self {
        let length = buffer.len();
        // SAFETY: shortening a vector only gives up its elements.
        unsafe { buffer.set_len(0) };
        Self { first: buffer.as_mut_ptr(), buffer, length, taken: Mutex::default() }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        let mut taken = std::mem::take(&mut *lock(&self.taken));
        taken.push(self.length..self.length);
        taken.sort_unstable_by_key(|range| range.start);
        let mut next = 0;
        for range in taken {
            let first = self.buffer.as_mut_ptr();
            // SAFETY: the elements between two ranges that were handed out are still ours.
            unsafe { ptr::slice_from_raw_parts_mut(first.add(next), range.start - next).drop_in_place() };
            next = range.end;
        }
    }
}

/// Moves elements out, and drops those that it is not asked for.
struct Drain<'a, T>(slice::IterMut<'a, ManuallyDrop<T>>);

impl<T> Iterator for Drain<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        // SAFETY: the drain owns the elements, and passes each once.
        self.0.next().map(|element| unsafe { ManuallyDrop::take(element) })
    }
}

impl<T> Drop for Drain<'_, T> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}

// SAFETY: a subslice has an element for each position.
unsafe impl<T: Send> Indexed<T> for Owned<T> {
    fn positions(&self) -> usize {
        self.length
    }

    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = T> {
        if needs_drop::<T>() && !range.is_empty() {
            lock(&self.taken).push(range.clone());
        }
        // SAFETY: the range is in bounds and nobody else is given any of it. `ManuallyDrop` is transparent.
        Drain(
            unsafe { slice::from_raw_parts_mut(self.first.add(range.start).cast(), range.len()) }.iter_mut(),
        )
    }
}

pub struct Map<S, F, T> {
    pub(super) source: S,
    pub(super) map: F,
    pub(super) input: PhantomData<fn(T) -> T>,
}

// SAFETY: one item is made from each of the source's.
unsafe impl<T, U, S: Indexed<T>, F: Fn(T) -> U + Send + Sync> Indexed<U> for Map<S, F, T> {
    fn positions(&self) -> usize {
        self.source.positions()
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = U> {
        // SAFETY: the caller's promise.
        unsafe { self.source.items(range) }.map(&self.map)
    }
}

pub struct Zip<A, B>(pub(super) A, pub(super) B);

// SAFETY: both sides yield one item for each position.
unsafe impl<T, U, A: Indexed<T>, B: Indexed<U>> Indexed<(T, U)> for Zip<A, B> {
    fn positions(&self) -> usize {
        self.0.positions().min(self.1.positions())
    }

    #[inline]
    unsafe fn items(&self, range: Range<usize>) -> impl Iterator<Item = (T, U)> {
        // SAFETY: the caller's promise holds for both sides, since neither is shorter than the pair.
        unsafe { self.0.items(range.clone()).zip(self.1.items(range)) }
    }
}
