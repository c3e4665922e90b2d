//! Waiting for a condition rather than for a time, so that load cannot fail a test.

use std::time::{Duration, Instant};

/// Long enough for an emulated guest on a busy machine.
const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `look` finds something, and panics with `what` if it never does.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
