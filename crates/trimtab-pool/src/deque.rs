//! A work-stealing deque in which the thief pays for the synchronisation.
//!
//! The jobs are in the slots from `top` up to `bottom`. The owner works at the bottom, with plain loads and stores. Thieves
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
//! # Why a stopped owner needs no barrier
//!
//! The heavy barrier interrupts other CPUs and takes microseconds, which is more than a small job is worth. So
//! a thief first pins `floor`, which sends the owner's next `retract` to the lock, and waits a moment. An owner
//! on its way there sets `stopped` with `Release`, and clears it only under the lock. A thief that holds the lock
//! and reads it set, with `Acquire`, therefore sees the latest `bottom`, and the owner takes nothing until it has
//! the lock and sees the claim. Only an owner that is busy with a long job, or has no CPU, costs a barrier.
//!
//! # Fences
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
use std::mem::offset_of;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::{
    AtomicBool, AtomicPtr, Mutex, fence, heavy_barrier, is_below, light_barrier, lock, lock_eagerly, reaches,
    soon,
};

/// From this length on a thief may take half, so that one barrier pays for many small jobs.
/// The models need it small.
pub(crate) const BATCH_FROM: usize = if cfg!(test) { 4 } else { 16 };

pub(crate) enum Steal<T> {
    Taken(NonNull<T>),
    /// The owner or another thief was faster.
    Lost,
    /// The kernel has begun to refuse `membarrier`. Nothing can be stolen until the owner calls `use_fences`.
    Refused,
}

type Slot<T> = AtomicPtr<T>;

/// Places are pointers rather than indices, which saves the owner a load.
#[repr(C, align(128))]
pub(crate) struct Deque<T> {
    bottom: AtomicPtr<Slot<T>>,
    /// `push` asks for attention when `bottom` reaches this: `end`, or null when tripped or fenced.
    limit: AtomicPtr<Slot<T>>,
    /// `retract` takes its slow path below this: `top`, or the highest address when fenced or a thief waits.
    floor: AtomicPtr<Slot<T>>,
    top: AtomicPtr<Slot<T>>,
    /// The end of `slots`, which the owner needs without the lock.
    end: Cell<*mut Slot<T>>,
    /// Changed only by the owner, under the lock.
    fenced: AtomicBool,
    slots: Mutex<Vec<Slot<T>>>,
    /// The owner is waiting for the lock. It lies past the cache line of `bottom`, since thieves spin on it.
    stopped: AtomicBool,
}

// SAFETY: only the owner's methods touch the cell, and they are unsafe to call from elsewhere. The deque
// never follows the pointers that it holds.
unsafe impl<T> Sync for Deque<T> {}
// SAFETY: `end` points into `slots`, which moves with it.
unsafe impl<T> Send for Deque<T> {}

fn place<T>(slots: &[Slot<T>], index: usize) -> *mut Slot<T> {
    slots.as_ptr().cast_mut().wrapping_add(index)
}

/// Zero for the place before the first slot, where `retract` leaves an empty deque for a moment.
fn index<T>(slots: &[Slot<T>], place: *mut Slot<T>) -> usize {
    place.addr().saturating_sub(slots.as_ptr().addr()) / size_of::<Slot<T>>()
}

impl<T> Deque<T> {
    const PINNED_FLOOR: *mut Slot<T> = ptr::without_provenance_mut(usize::MAX);

    /// It starts tripped.
    pub(crate) fn new(capacity: usize, fenced: bool) -> Self {
        assert!(capacity > 0);
        let slots: Vec<_> = (0..capacity).map(|_| AtomicPtr::new(ptr::null_mut())).collect();
        let first = place(&slots, 0);
        Self {
            bottom: AtomicPtr::new(first),
            limit: AtomicPtr::new(ptr::null_mut()),
            floor: AtomicPtr::new(if fenced { Self::PINNED_FLOOR } else { first }),
            top: AtomicPtr::new(first),
            end: Cell::new(place(&slots, capacity)),
            fenced: AtomicBool::new(fenced),
            slots: Mutex::new(slots),
            stopped: AtomicBool::new(false),
        }
    }

    /// A hint: a thief's claim may yet be withdrawn, and the owner may be moving the slots.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.bottom.load(Relaxed) <= self.top.load(Relaxed)
    }

    pub(crate) fn is_fenced(&self) -> bool {
        self.fenced.load(Relaxed)
    }

    /// Makes the owner's next `push` ask for attention.
    pub(crate) fn trip(&self) {
        self.limit.store(ptr::null_mut(), Relaxed);
    }

    /// Undoes `trip`.
    ///
    /// # Safety
    /// Only the owner may call this.
    pub(crate) unsafe fn rearm(&self) {
        if !self.is_fenced() {
            self.limit.store(self.end.get(), Relaxed);
        }
    }

    /// Returns true if the deque needs attention, because it is full, tripped or fenced.
    ///
    /// # Safety
    /// Only the owner may call this. After `true` it must call `make_room` before it pushes again.
    #[inline(always)]
    #[must_use]
    pub(crate) unsafe fn push(&self, job: NonNull<T>) -> bool {
        let slot = self.bottom.load(Relaxed);
        // SAFETY: `limit` is never past the end, and `make_room` leaves a free slot once it is reached.
        unsafe { &*slot }.store(job.as_ptr(), Relaxed);
        let bottom = slot.wrapping_add(1);
        self.bottom.store(bottom, Release);
        // Pairs with the heavy barrier in `Sleep::sleep`: the sleeper sees this job, or we see its `trip`.
        light_barrier();
        reaches::<_, { offset_of!(Deque<()>, limit) }>(bottom, &self.limit)
    }

    /// Sees to it that the slot at `bottom` exists. If the slots move, the deque is left tripped.
    ///
    /// # Safety
    /// Only the owner may call this.
    pub(crate) unsafe fn make_room(&self) {
        if self.bottom.load(Relaxed) < self.end.get() {
            return;
        }
        let mut slots = lock(&self.slots);
        let live = &slots[index(&slots, self.top.load(Relaxed))..];
        let (length, capacity) = (live.len(), slots.len().max(2 * live.len()));
        let jobs = live.iter().map(|slot| slot.load(Relaxed)).chain(std::iter::repeat(ptr::null_mut()));
        *slots = jobs.take(capacity).map(AtomicPtr::new).collect();
        self.trip();
        self.end.set(place(&slots, capacity));
        self.set_top(place(&slots, 0));
        self.bottom.store(place(&slots, length), Relaxed);
    }

    /// Takes back the newest job without reading it. False if that needs a call of `settle`.
    ///
    /// # Safety
    /// Only the owner may call this. After `false` it must call `settle` next.
    #[inline(always)]
    pub(crate) unsafe fn retract(&self) -> bool {
        let bottom = self.bottom.load(Relaxed).wrapping_sub(1);
        self.bottom.store(bottom, Release);
        light_barrier();
        !is_below::<_, { offset_of!(Deque<()>, floor) }>(bottom, &self.floor)
    }

    /// Finishes a `retract`. False if there is no job, because all were stolen.
    ///
    /// # Safety
    /// Only the owner may call this.
    #[cold]
    #[inline(never)]
    pub(crate) unsafe fn settle(&self) -> bool {
        let bottom = self.bottom.load(Relaxed);
        if self.is_fenced() {
            fence(SeqCst);
            if bottom >= self.top.load(Relaxed) {
                return true;
            }
        }
        self.stopped.store(true, Release);
        let slots = lock_eagerly(&self.slots);
        self.stopped.store(false, Relaxed);
        let ours = bottom >= self.top.load(Relaxed);
        if !ours {
            self.bottom.store(place(&slots, 0), Relaxed);
            self.set_top(place(&slots, 0));
        }
        ours
    }

    /// # Safety
    /// Only the owner may call this.
    #[inline(always)]
    pub(crate) unsafe fn pop(&self) -> Option<NonNull<T>> {
        // SAFETY: we are the owner.
        unsafe { (self.retract() || self.settle()).then(|| self.taken_back()) }
    }

    /// # Safety
    /// Only the owner may call this, after `retract` or `settle` returned true and before it changes the deque.
    #[inline(always)]
    pub(crate) unsafe fn taken_back(&self) -> NonNull<T> {
        // SAFETY: once a job is taken back, `bottom` is its slot, which `push` filled.
        unsafe { NonNull::new_unchecked((*self.bottom.load(Relaxed)).load(Relaxed)) }
    }

    /// Goes over to real fences for good.
    ///
    /// # Safety
    /// Only the owner may call this.
    pub(crate) unsafe fn use_fences(&self) {
        let _thieves_out = lock(&self.slots);
        self.fenced.store(true, Relaxed);
        self.floor.store(Self::PINNED_FLOOR, Relaxed);
        self.trip();
    }

    /// Takes the oldest job. Given `more`, it also moves the rest of the older half of a long deque there.
    /// Look at `is_empty` first, which takes no lock.
    pub(crate) fn steal(&self, more: Option<&mut Vec<NonNull<T>>>) -> Steal<T> {
        let Ok(slots) = self.slots.try_lock() else { return Steal::Lost };
        let top = index(&slots, self.top.load(Relaxed));
        let stopped = !self.is_fenced() && !self.is_empty() && self.stop_owner();
        let length = index(&slots, self.bottom.load(Relaxed)).saturating_sub(top);
        if length == 0 {
            self.set_top(place(&slots, top));
            return Steal::Lost;
        }
        let claimed = top + if more.is_some() && length >= BATCH_FROM { length / 2 } else { 1 };
        self.set_top(place(&slots, claimed));
        if self.is_fenced() {
            fence(SeqCst);
        } else if !stopped && !heavy_barrier() {
            self.set_top(place(&slots, top));
            return Steal::Refused;
        }
        let end = index(&slots, self.bottom.load(Acquire)).clamp(top, claimed);
        if end < claimed {
            self.set_top(place(&slots, end));
        }
        let mut jobs = slots[top..end].iter().filter_map(|slot| NonNull::new(slot.load(Relaxed)));
        let oldest = jobs.next();
        if let Some(more) = more {
            more.extend(jobs);
        }
        oldest.map_or(Steal::Lost, Steal::Taken)
    }

    /// True if the owner now waits for the lock. The caller holds that, and must go on to call `set_top`.
    fn stop_owner(&self) -> bool {
        self.floor.store(Self::PINNED_FLOOR, Relaxed);
        soon(|| self.stopped.load(Acquire))
    }

    /// The caller holds the lock.
    fn set_top(&self, top: *mut Slot<T>) {
        self.top.store(top, Relaxed);
        if !self.is_fenced() {
            self.floor.store(top, Relaxed);
        }
    }
}
