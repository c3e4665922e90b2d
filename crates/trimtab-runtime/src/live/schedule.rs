//! When a job that spans nodes may begin a trial. A trial slows one node, and at a barrier that stalls them
//! all, so every node makes its trials in the same part of the wall clock. This needs no messages between them.

use std::time::{Duration, SystemTime};

const CYCLE: Duration = Duration::from_secs(12);
const WINDOW: Duration = Duration::from_secs(4);

pub fn is_open(now: SystemTime) -> bool {
    let since_1970 = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.as_millis() % CYCLE.as_millis() < WINDOW.as_millis()
}
