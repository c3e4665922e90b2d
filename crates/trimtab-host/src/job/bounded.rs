//! Work that may wait for a file server, done in a process that can be left behind.

use std::io::{Read, Write};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{fork_alone, signals};

/// The result of `work`, or `None` if it gives none in time. `work` must use no descriptor that is open
/// already, and what it changes in memory is lost. Where no process can be made, it runs here.
pub fn within<T: Serialize + DeserializeOwned>(patience: Duration, work: impl FnOnce() -> T) -> Option<T> {
    let mut work = Some(work);
    // A process that is left behind must not keep the job's pipes or the journal's locks.
    let forked = fork_alone(&[], |mut line| {
        if let Some(json) = work.take().and_then(|work| serde_json::to_vec(&work()).ok()) {
            let _ = line.write_all(&json);
        }
    });
    let Ok(mut forked) = forked else { return work.map(|work| work()) };
    let mut json = Vec::new();
    if forked.line.set_read_timeout(Some(patience)).and_then(|()| forked.line.read_to_end(&mut json)).is_err()
    {
        // It is not waited for: a process with unwritten pages cannot end until the server is back.
        signals::send(forked.pid, signals::SIGKILL);
        return None;
    }
    forked.reap();
    serde_json::from_slice(&json).ok()
}
