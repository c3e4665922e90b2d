//! Stands in for `src/sync.rs`, over loom. It notes each place in the source that asks for an ordering, and can
//! take the ordering away at one of them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

pub use loom::sync::{Condvar, Mutex, MutexGuard};

/// Names the one place whose ordering is removed.
pub const WEAKEN: &str = "TRIMTAB_TEST_WEAKEN";

// loom runs all threads of a model on the thread that started it.
thread_local! {
    pub static ORDERED_AT: RefCell<BTreeSet<&'static Location<'static>>> = const { RefCell::new(BTreeSet::new()) };
    pub static HAS_MEMBARRIER: Cell<bool> = const { Cell::new(true) };
}

#[track_caller]
fn granted(wanted: Ordering) -> Ordering {
    static WEAKENED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var(WEAKEN).ok());
    let place = Location::caller();
    if wanted == Relaxed || WEAKENED.as_ref().is_some_and(|weakened| *weakened == place.to_string()) {
        return Relaxed;
    }
    ORDERED_AT.with_borrow_mut(|places| places.insert(place));
    wanted
}

#[track_caller]
pub fn fence(order: Ordering) {
    if granted(order) != Relaxed {
        loom::sync::atomic::fence(order);
    }
}

/// loom has no asymmetric fence, so with `membarrier` both halves are full fences, and without it neither is.
#[track_caller]
pub fn light_barrier() {
    if HAS_MEMBARRIER.get() {
        fence(SeqCst);
    }
}

#[track_caller]
pub fn heavy_barrier() -> bool {
    light_barrier();
    HAS_MEMBARRIER.get()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("the model has not failed")
}

pub use lock as lock_eagerly;

/// One look is enough, since loom tries it at every moment.
pub fn soon(mut condition: impl FnMut() -> bool) -> bool {
    condition()
}

pub fn reaches<T, const OFFSET: usize>(value: *mut T, bound: &AtomicPtr<T>) -> bool {
    value >= bound.load(Relaxed)
}

pub fn is_below<T, const OFFSET: usize>(value: *mut T, bound: &AtomicPtr<T>) -> bool {
    value < bound.load(Relaxed)
}

macro_rules! atomic {
    ($name:ident $(<$generic:ident>)?, $value:ty $(, $change:ident)*) => {
        pub struct $name$(<$generic>)?(loom::sync::atomic::$name$(<$generic>)?);

        impl$(<$generic>)? $name$(<$generic>)? {
            pub fn new(value: $value) -> Self {
                Self(loom::sync::atomic::$name::new(value))
            }

            #[track_caller]
            pub fn load(&self, order: Ordering) -> $value {
                self.0.load(granted(order))
            }

            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                self.0.store(value, granted(order));
            }

            #[track_caller]
            pub fn compare_exchange(&self, old: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value> {
                self.0.compare_exchange(old, new, granted(success), granted(failure))
            }

            $(
                #[track_caller]
                pub fn $change(&self, value: $value, order: Ordering) -> $value {
                    self.0.$change(value, granted(order))
                }
            )*
        }
    };
}
atomic!(AtomicBool, bool);
atomic!(AtomicIsize, isize, fetch_add, fetch_sub);
atomic!(AtomicUsize, usize, fetch_add, fetch_sub);
atomic!(AtomicPtr<T>, *mut T, swap);
