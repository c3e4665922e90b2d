//! Waiting for a condition, so that no test depends on how fast the machine is.

use std::time::Duration;

/// Panics after two minutes. It counts polls, so time that the machine spends suspended is left out.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("gave up waiting until {what}");
}
