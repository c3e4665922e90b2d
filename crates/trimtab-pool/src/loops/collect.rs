//! Filling a vector in place.

use std::mem::MaybeUninit;
use std::ptr;

use super::ParIter;
use super::source::{Indexed, SliceMut};

/// Owns a run of elements in the vector's spare room, so that a panic drops them.
struct Filled<T> {
    first: *mut T,
    length: usize,
}

// SAFETY: it owns its elements.
unsafe impl<T: Send> Send for Filled<T> {}

impl<T> Drop for Filled<T> {
    fn drop(&mut self) {
        // SAFETY: `length` counts only elements that were written, and nobody else owns them.
        unsafe { ptr::slice_from_raw_parts_mut(self.first, self.length).drop_in_place() }
    }
}

pub(super) fn into_vec<T: Send, S: Indexed<T>>(items: ParIter<'_, T, S>) -> Vec<T> {
    let length = items.source.positions();
    let mut vector = Vec::with_capacity(length);
    let room: SliceMut<'_, MaybeUninit<T>> = SliceMut::new(&mut vector.spare_capacity_mut()[..length]);
    let filled = items.drive(
        |source, range| {
            // SAFETY: `drive` passes each position once, and the source yields one item for each.
            unsafe {
                let mut filled = Filled { first: room.address(range.start).cast::<T>(), length: 0 };
                source.items(range).for_each(|item| {
                    filled.first.add(filled.length).write(item);
                    filled.length += 1;
                });
                filled
            }
        },
        |mut left, mut right| {
            assert!(left.first.wrapping_add(left.length) == right.first, "pieces are combined in order");
            left.length += std::mem::take(&mut right.length);
            left
        },
    );
    assert_eq!(filled.length, length);
    std::mem::forget(filled);
    // SAFETY: all `length` elements were written, and their ownership passes to the vector.
    unsafe { vector.set_len(length) };
    vector
}
