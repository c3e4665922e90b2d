//! One-way signals that work is finished.
//!
//! Whoever finishes work releases, and whoever goes on acquires, so the results are visible. A latch may be
//! freed the moment that it is set, so the setters take raw pointers and touch nothing afterwards. Waking
//! the waiter is a separate step, `Sleep::notify`.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::{AtomicIsize, AtomicPtr, AtomicUsize};

/// Set when its word is null. Until then the word is free for other use.
#[repr(transparent)]
pub(crate) struct Latch(AtomicPtr<()>);

impl Latch {
    pub(crate) fn new() -> Self {
        Self::holding(NonNull::dangling())
    }

    #[inline(always)]
    pub(crate) fn holding(word: NonNull<()>) -> Self {
        Self(AtomicPtr::new(word.as_ptr()))
    }

    /// # Safety
    /// `this` is live at the call.
    pub(crate) unsafe fn set(this: *const Self) {
        // SAFETY: the caller's promise; the store is the last access.
        unsafe { (*this).0.store(ptr::null_mut(), Release) }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Acquire).is_null()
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

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Returned = 2,
    Panicked = 4,
}

/// The word that a task shares with its handle: nothing yet, the waiter's address, or the [`Ending`], and in the
/// lowest bit whether the handle is gone. Whichever of the two leaves last frees the task, so both release and
/// acquire. `W` is aligned to at least 8.
pub(crate) struct Promise<W>(AtomicPtr<W>);

const ABANDONED: usize = 1;

impl<W> Promise<W> {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline(always)]
    fn decode(word: *mut W) -> Option<Ending> {
        [Ending::Returned, Ending::Panicked].into_iter().find(|&ending| word.addr() == ending as usize)
    }

    #[inline(always)]
    pub(crate) fn ending(&self) -> Option<Ending> {
        Self::decode(self.0.load(Acquire))
    }

    /// The common case of `ending`, in one comparison.
    #[inline(always)]
    pub(crate) fn has_returned(&self) -> bool {
        self.0.load(Acquire).addr() == Ending::Returned as usize
    }

    /// Ends a task without a read-modify-write, if nothing has happened to its handle.
    ///
    /// It is for a task whose parent has not gone on, and so has no handle yet. Code that polls by hand can get
    /// one early; if it then races with this, a frame leaks or a waiter is never resumed, and nothing worse.
    ///
    /// # Safety
    /// `this` is live at the call.
    #[inline(always)]
    pub(crate) unsafe fn end_unobserved(this: *const Self, ending: Ending) -> bool {
        // SAFETY: the caller's promise; the store is the last access.
        unsafe {
            let untouched = (*this).0.load(Relaxed).is_null();
            if untouched {
                (*this).0.store(ptr::without_provenance_mut(ending as usize), Release);
            }
            untouched
        }
    }

    /// Returns whether the handle is gone, and who waits.
    ///
    /// # Safety
    /// `this` is live at the call.
    pub(crate) unsafe fn end(this: *const Self, ending: Ending) -> (bool, Option<NonNull<W>>) {
        // SAFETY: the caller's promise; the swap is the last access.
        let word = unsafe { (*this).0.swap(ptr::without_provenance_mut(ending as usize), AcqRel) };
        (word.addr() & ABANDONED != 0, NonNull::new(word.map_addr(|address| address & !ABANDONED)))
    }

    /// False if the task has ended or has a waiter already. `Release` publishes the waiter's frame.
    pub(crate) fn enrol(&self, waiter: NonNull<W>) -> bool {
        self.0.compare_exchange(ptr::null_mut(), waiter.as_ptr(), Release, Relaxed).is_ok()
    }

    /// Gives up the handle. If the task has ended, the caller must free it.
    ///
    /// # Safety
    /// `this` is live at the call.
    pub(crate) unsafe fn abandon(this: *const Self) -> Option<Ending> {
        let mut word = ptr::null_mut::<W>();
        loop {
            let abandoned = word.map_addr(|address| address | ABANDONED);
            // SAFETY: the caller's promise; an exchange that succeeds is the last access.
            match unsafe { (*this).0.compare_exchange(word, abandoned, Release, Acquire) } {
                Ok(_) => return None,
                Err(found) if Self::decode(found).is_some() => return Self::decode(found),
                Err(found) => word = found,
            }
        }
    }
}
