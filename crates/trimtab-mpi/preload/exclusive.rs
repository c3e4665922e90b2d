//! A lock that costs nothing when the program has promised MPI not to call it from two threads at once.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct Exclusive<T> {
    lock: Option<Mutex<()>>,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value, by the lock or by the promise that `new` demands.
unsafe impl<T: Send> Sync for Exclusive<T> {}

pub struct Guard<'a, T> {
    value: &'a mut T,
    _held: Option<MutexGuard<'a, ()>>,
}

impl<T> Exclusive<T> {
    /// # Safety
    /// Unless `is_contended`, no two guards may ever exist at once.
    pub unsafe fn new(value: T, is_contended: bool) -> Exclusive<T> {
        Exclusive { lock: is_contended.then(Mutex::default), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        let held = self.lock.as_ref().map(|lock| lock.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: the lock is held, or `new` was promised that this is the only guard.
        Guard { value: unsafe { &mut *self.value.get() }, _held: held }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}
