//! One-way signals that work is finished.
//!
//! Whoever finishes work releases, and whoever goes on acquires, so the results are visible. A latch may be
//! freed the moment that it is set, so the setters take raw pointers and touch nothing afterwards. Waking
//! the waiter is a separate step, `Sleep::notify`.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::{AtomicBool, AtomicIsize, AtomicUsize};

pub(crate) struct Latch(AtomicBool);

impl Latch {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// # Safety
    /// `this` is live at the call.
    pub(crate) unsafe fn set(this: *const Self) {
        // SAFETY: the caller's promise; the store is the last access.
        unsafe { (*this).0.store(true, Release) }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Acquire)
    }
}

/// Set while no job is outstanding.
pub(crate) struct CountLatch(AtomicUsize);

impl CountLatch {
    pub(crate) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// `Relaxed` is enough: the caller is the waiter or a counted job, so nobody can act on a zero meanwhile.
    #[inline]
    pub(crate) fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// True for the last job. The decrements form one release sequence, so the waiter sees every job's work.
    ///
    /// # Safety
    /// `this` is live at the call.
    #[inline]
    pub(crate) unsafe fn finish(this: *const Self) -> bool {
        // SAFETY: the caller's promise; the decrement is the last access.
        unsafe { (*this).0.fetch_sub(1, Release) == 1 }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Acquire) == 0
    }
}

/// A meeting at which nobody waits: the last to arrive goes on, and the meeting is ready for use again.
///
/// The host adds the number of guests and each guest subtracts one, so the sum is zero only once all have come.
/// Any arrival may be the last or not, so each both releases and acquires.
pub(crate) struct Meeting(AtomicIsize);

impl Meeting {
    pub(crate) fn new() -> Self {
        Self(AtomicIsize::new(0))
    }

    /// # Safety
    /// `this` is live at the call, and `guests` is not zero.
    pub(crate) unsafe fn host_arrives(this: *const Self, guests: isize) -> bool {
        // SAFETY: the caller's promise; the addition is the last access.
        unsafe { (*this).0.fetch_add(guests, AcqRel) == -guests }
    }

    /// # Safety
    /// `this` is live at the call.
    pub(crate) unsafe fn guest_arrives(this: *const Self) -> bool {
        // SAFETY: the caller's promise; the subtraction is the last access.
        unsafe { (*this).0.fetch_sub(1, AcqRel) == 1 }
    }
}
