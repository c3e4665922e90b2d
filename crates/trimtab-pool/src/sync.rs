//! The primitives under the deque, the latches and the sleep protocol.
//!
//! Those modules take everything from here, so that `tests/models` can compile the same source over loom.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicUsize, fence};
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};

use std::sync::PoisonError;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// No user code runs under the pool's locks, so a poisoned one still holds consistent data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cheap half of an asymmetric fence: it acts as `fence(SeqCst)` towards a [`heavy_barrier`].
#[inline(always)]
pub(crate) fn light_barrier() {
    compiler_fence(SeqCst);
}

/// Makes every running thread of the process execute a full fence. False if the kernel refuses, in which
/// case only this thread has fenced.
#[must_use]
pub(crate) fn heavy_barrier() -> bool {
    fence(SeqCst);
    let done = crate::os::membarrier();
    fence(SeqCst);
    done
}
