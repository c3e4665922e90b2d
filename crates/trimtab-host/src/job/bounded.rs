//! Work that may wait for a file server, done in a process that can be left behind.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{fork, signals};

/// The result of `work`, or `None` if it gives none in time. `work` must use no descriptor that is open
/// already, and what it changes in memory is lost. Where no process can be made, it runs here.
pub fn within<T: Serialize + DeserializeOwned>(patience: Duration, work: impl FnOnce() -> T) -> Option<T> {
    let mut work = Some(work);
    let forked = fork(|mut line| {
        close_all_but(line.as_raw_fd());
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

/// A process that is left behind must not keep the job's pipes or the journal's locks.
fn close_all_but(kept: RawFd) {
    let open = crate::process::numbered(Path::new("/proc/self/fd")).unwrap_or_default();
    for fd in open.into_iter().map(|fd| fd as RawFd).filter(|fd| *fd != kept) {
        // SAFETY: this is a fork that ends in _exit, so these descriptors' owners never use or drop them.
        unsafe { libc::close(fd) };
    }
}
