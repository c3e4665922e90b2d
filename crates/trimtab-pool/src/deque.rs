//! A work-stealing deque in which the thief pays for the synchronisation.
//!
//! The jobs are `slots[top..bottom]`. The owner works at the bottom, with plain loads and stores. Thieves
//! take the top, one at a time under a lock.
//!
//! # Why no job is taken twice
//!
//! Each side first claims its job and then looks at the other's claim:
//!
//! | Owner, in `retract` | Thief, in `steal`, under the lock |
//! |---|---|
//! | lower `bottom` | raise `top` and `floor` |
//! | light barrier | heavy barrier |
//! | read `floor` | read `bottom` |
//!
//! The two barriers order like two `SeqCst` fences, so at least one side sees the other's claim. A thief that
//! sees it backs off. An owner that sees it takes the lock, under which `top` is settled.
//!
//! Without `membarrier` the deque is *fenced*: `floor` and `limit` are pinned so that the owner always leaves
//! its fast path, and both sides use real fences. The fast path thus never tests the mode.
//!
//! # Why a thief sees the whole job
//!
//! The owner stores `bottom` with `Release` after writing the job and its slot, and the thief loads it with
//! `Acquire`. That holds for the store in `retract` too, because a thief may read that value and take an older
//! job. A slot is written again only after the owner has taken it back or has been through the lock. Every other
//! access is under the lock, or is a hint, and so is `Relaxed`.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::{AtomicBool, AtomicIsize, AtomicPtr, Mutex, fence, heavy_barrier, light_barrier, lock};

/// From this length on a thief may take half, so that one barrier pays for many small jobs.
const BATCH_FROM: isize = 16;

pub(crate) enum Steal<T> {
    Taken(NonNull<T>),
    Empty,
    /// The owner or another thief was faster.
    Lost,
    /// The kernel has begun to refuse `membarrier`. Nothing can be stolen until the owner calls `use_fences`.
    Refused,
}

#[repr(C, align(128))]
pub(crate) struct Deque<T> {
    bottom: AtomicIsize,
    /// `push` asks for attention when `bottom` reaches this: the capacity, or 0 when tripped or fenced.
    limit: AtomicIsize,
    /// `retract` takes its slow path below this: `top`, or the maximum when fenced.
    floor: AtomicIsize,
    top: AtomicIsize,
    /// The owner's view of `slots`, which it uses without the lock.
    base: Cell<*const AtomicPtr<T>>,
    capacity: Cell<isize>,
    /// Changed only by the owner, under the lock.
    fenced: AtomicBool,
    slots: Mutex<Vec<AtomicPtr<T>>>,
}

// SAFETY: only the owner's methods touch the cells, and they are unsafe to call from elsewhere. The deque
// never follows the pointers that it holds.
unsafe impl<T> Sync for Deque<T> {}
// SAFETY: `base` points into `slots`, which moves with it.
unsafe impl<T> Send for Deque<T> {}

impl<T> Deque<T> {
    pub(crate) fn new(capacity: usize, fenced: bool) -> Self {
        assert!(capacity > 0);
        let slots: Vec<_> = (0..capacity).map(|_| AtomicPtr::new(ptr::null_mut())).collect();
        Self {
            bottom: AtomicIsize::new(0),
            limit: AtomicIsize::new(0),
            floor: AtomicIsize::new(if fenced { isize::MAX } else { 0 }),
            top: AtomicIsize::new(0),
            base: Cell::new(slots.as_ptr()),
            capacity: Cell::new(capacity as isize),
            fenced: AtomicBool::new(fenced),
            slots: Mutex::new(slots),
        }
    }

    /// Exact for the owner while no thief is at work; a hint for others.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.bottom.load(Relaxed) <= self.top.load(Relaxed)
    }

    pub(crate) fn is_fenced(&self) -> bool {
        self.fenced.load(Relaxed)
    }

    /// Makes the owner's next `push` ask for attention.
    pub(crate) fn trip(&self) {
        self.limit.store(0, Relaxed);
    }

    /// Undoes `trip`.
    ///
    /// # Safety
    /// Only the owner may call this.
    pub(crate) unsafe fn rearm(&self) {
        if !self.is_fenced() {
            self.limit.store(self.capacity.get(), Relaxed);
        }
    }

    /// Returns true if the deque needs attention, because it is full, tripped or fenced.
    ///
    /// # Safety
    /// Only the owner may call this. After `true` it must call `make_room` before it pushes again.
    #[inline(always)]
    #[must_use]
    pub(crate) unsafe fn push(&self, job: NonNull<T>) -> bool {
        let bottom = self.bottom.load(Relaxed);
        // SAFETY: `limit` never exceeds the capacity, and `make_room` leaves a free slot once it is reached.
        unsafe { &*self.base.get().offset(bottom) }.store(job.as_ptr(), Relaxed);
        self.bottom.store(bottom + 1, Release);
        // Pairs with the heavy barrier in `Sleep::sleep`: the sleeper sees this job, or we see its `trip`.
        light_barrier();
        bottom + 1 >= self.limit.load(Relaxed)
    }

    /// Sees to it that the slot at `bottom` exists.
    ///
    /// # Safety
    /// Only the owner may call this.
    pub(crate) unsafe fn make_room(&self) {
        let bottom = self.bottom.load(Relaxed);
        if bottom < self.capacity.get() {
            return;
        }
        let mut slots = lock(&self.slots);
        let live = &slots[self.top.load(Relaxed) as usize..bottom as usize];
        let (length, capacity) = (live.len(), slots.len().max(2 * live.len()));
        let jobs = live.iter().map(|slot| slot.load(Relaxed)).chain(std::iter::repeat(ptr::null_mut()));
        *slots = jobs.take(capacity).map(AtomicPtr::new).collect();
        self.base.set(slots.as_ptr());
        self.capacity.set(capacity as isize);
        self.set_top(0);
        self.bottom.store(length as isize, Relaxed);
    }

    /// Takes back the newest job without reading it. False if there is none, because all were stolen.
    ///
    /// # Safety
    /// Only the owner may call this.
    #[inline(always)]
    pub(crate) unsafe fn retract(&self) -> bool {
        let bottom = self.bottom.load(Relaxed) - 1;
        self.bottom.store(bottom, Release);
        light_barrier();
        bottom >= self.floor.load(Relaxed) || self.settle()
    }

    #[cold]
    #[inline(never)]
    fn settle(&self) -> bool {
        let bottom = self.bottom.load(Relaxed);
        if self.is_fenced() {
            fence(SeqCst);
            if bottom >= self.top.load(Relaxed) {
                return true;
            }
        }
        let _thieves_out = lock(&self.slots);
        let ours = bottom >= self.top.load(Relaxed);
        if !ours {
            self.bottom.store(0, Relaxed);
            self.set_top(0);
        }
        ours
    }

    /// # Safety
    /// Only the owner may call this.
    #[inline(always)]
    pub(crate) unsafe fn pop(&self) -> Option<NonNull<T>> {
        // SAFETY: we are the owner. After a successful `retract`, `bottom` names the slot that we took back,
        // which `push` filled with a pointer that is not null.
        unsafe {
            self.retract().then(|| {
                NonNull::new_unchecked((*self.base.get().offset(self.bottom.load(Relaxed))).load(Relaxed))
            })
        }
    }

    /// Goes over to real fences for good.
    ///
    /// # Safety
    /// Only the owner may call this.
    pub(crate) unsafe fn use_fences(&self) {
        let _thieves_out = lock(&self.slots);
        self.fenced.store(true, Relaxed);
        self.floor.store(isize::MAX, Relaxed);
        self.trip();
    }

    /// Takes the oldest job. Given `more`, it also moves the older half of a long deque there.
    pub(crate) fn steal(&self, more: Option<&mut Vec<NonNull<T>>>) -> Steal<T> {
        if self.is_empty() {
            return Steal::Empty;
        }
        let Ok(slots) = self.slots.try_lock() else { return Steal::Lost };
        let top = self.top.load(Relaxed);
        let length = self.bottom.load(Relaxed) - top;
        if length <= 0 {
            return Steal::Lost;
        }
        let claimed = top + if more.is_some() && length >= BATCH_FROM { length / 2 } else { 1 };
        self.set_top(claimed);
        if self.is_fenced() {
            fence(SeqCst);
        } else if !heavy_barrier() {
            self.set_top(top);
            return Steal::Refused;
        }
        let end = self.bottom.load(Acquire).clamp(top, claimed);
        if end < claimed {
            self.set_top(end);
        }
        let mut jobs =
            slots[top as usize..end as usize].iter().filter_map(|slot| NonNull::new(slot.load(Relaxed)));
        let oldest = jobs.next();
        if let Some(more) = more {
            more.extend(jobs);
        }
        oldest.map_or(Steal::Lost, Steal::Taken)
    }

    /// The caller holds the lock.
    fn set_top(&self, top: isize) {
        self.top.store(top, Relaxed);
        if !self.is_fenced() {
            self.floor.store(top, Relaxed);
        }
    }
}
