//! The primitives under the deque, the latches and the sleep protocol.
//!
//! Those modules take everything from here, so that `tests/models` can compile the same source over loom.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicUsize, fence};
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};

use std::sync::PoisonError;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
use std::time::{Duration, Instant};

/// How long to spin in the hope of saving a heavy barrier or a sleep, either of which costs at least as much.
const MOMENT: Duration = Duration::from_micros(2);

/// No user code runs under the pool's locks, so a poisoned one still holds consistent data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a lock that is about to be released. `lock` alone may sleep before a cache line has gone there and back.
pub(crate) fn lock_eagerly<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let mut guard = None;
    soon(|| {
        guard = mutex.try_lock().ok();
        guard.is_some()
    });
    guard.unwrap_or_else(|| lock(mutex))
}

/// Whether `condition` comes true within a moment of spinning.
pub(crate) fn soon(mut condition: impl FnMut() -> bool) -> bool {
    let mut since = None;
    while !condition() {
        if since.get_or_insert_with(Instant::now).elapsed() > MOMENT {
            return false;
        }
        std::hint::spin_loop();
    }
    true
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

/// Defines a function that compares a pointer with a `Relaxed` load, and is seldom true. LLVM does not fold an
/// atomic load into a comparison, which on x86-64 costs one instruction in twenty of a small fork.
macro_rules! seldom {
    ($name:ident, $operator:tt, $jump:literal) => {
        #[inline(always)]
        pub(crate) fn $name<T, const OFFSET: usize>(value: *mut T, bound: &AtomicPtr<T>) -> bool {
            #[cfg(all(target_arch = "x86_64", target_pointer_width = "64", not(miri)))]
            {
                // SAFETY: it only reads `bound`, and an aligned load is a `Relaxed` atomic load on x86-64.
                unsafe {
                    std::arch::asm!(
                        "cmp {value}, qword ptr [{base} + {offset}]",
                        concat!($jump, " {seldom}"),
                        value = in(reg) value.addr(),
                        base = in(reg) bound.as_ptr().wrapping_byte_sub(OFFSET),
                        offset = const OFFSET,
                        seldom = label { std::hint::cold_path(); return true },
                        options(nostack),
                    );
                }
                false
            }
            #[cfg(not(all(target_arch = "x86_64", target_pointer_width = "64", not(miri))))]
            { value $operator bound.load(std::sync::atomic::Ordering::Relaxed) }
        }
    };
}
// `OFFSET` is where `bound` lies in its struct, whose address is in a register already. Any value is correct.
seldom!(reaches, >=, "jae");
seldom!(is_below, <, "jb");
