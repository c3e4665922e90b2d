//! trimtab's other processes. They are forks, which start at once and share their memory.

use std::ffi::CStr;
use std::fs::OpenOptions;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::process::Stat;
use crate::{At, Error, Result};

pub struct Forked {
    pub pid: u32,
    /// Each side reads the end of the stream when the other dies.
    pub line: UnixStream,
}

impl Forked {
    /// Waits for the process to end.
    pub fn reap(self) {
        let _ = rustix::process::waitpid(
            rustix::process::Pid::from_raw(self.pid as i32),
            rustix::process::WaitOptions::empty(),
        );
    }
}

/// Runs `body` in a copy of this process, which must have one thread.
pub fn fork(body: impl FnOnce(UnixStream)) -> Result<Forked> {
    if Stat::of(std::process::id())?.threads != 1 {
        return Err(Error::Unavailable("cannot fork a process that has started threads".into()));
    }
    let (ours, theirs) = UnixStream::pair().during("socketpair")?;
    // SAFETY: there is one thread, so the child inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        ..0 => Err(std::io::Error::last_os_error()).during("fork"),
        0 => {
            drop(ours);
            let panicked = catch_unwind(AssertUnwindSafe(|| body(theirs))).is_err();
            // SAFETY: _exit runs no destructor or exit handler, all of which are the parent's to run.
            unsafe { libc::_exit(i32::from(panicked)) }
        }
        pid => Ok(Forked { pid: pid as u32, line: ours }),
    }
}

/// The same, with no descriptor but its line and those in `kept`. `body` must use no other that is open already.
pub fn fork_alone(kept: &[RawFd], body: impl FnOnce(UnixStream)) -> Result<Forked> {
    fork(|line| {
        let open = crate::process::numbered("/proc/self/fd".as_ref()).unwrap_or_default();
        let is_needed = |fd: &RawFd| *fd == line.as_raw_fd() || kept.contains(fd);
        for fd in open.into_iter().map(|fd| fd as RawFd).filter(|fd| !is_needed(fd)) {
            // SAFETY: this is a fork that ends in _exit, so these descriptors' owners never use or drop them.
            unsafe { libc::close(fd) };
        }
        body(line);
    })
}

/// Changes what `ps`, `pkill` and `pkill -f` see of this process.
pub fn retitle(title: &CStr) -> Result<()> {
    rustix::thread::set_name(title).during("prctl")?;
    let place = Stat::of(std::process::id())?.arguments;
    let mut text = title.to_bytes().to_vec();
    let room = (place.end.saturating_sub(place.start) as usize).saturating_sub(1);
    text.resize(room, 0);
    let memory = OpenOptions::new().write(true).open("/proc/self/mem").at("/proc/self/mem")?;
    memory.write_all_at(&text, place.start).at("/proc/self/mem")
}

/// Lets go of the job's stdin, stdout and other inherited descriptors, so that its pipes close when the job
/// closes them.
pub fn silence() -> Result<()> {
    for fd in crate::process::numbered("/proc/self/fd".as_ref())?.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: every descriptor that this program opens closes on exec, so one that does not has no owner here.
        unsafe {
            if libc::fcntl(fd as i32, libc::F_GETFD) == 0 {
                libc::close(fd as i32);
            }
        }
    }
    let null = OpenOptions::new().read(true).write(true).open("/dev/null").at("/dev/null")?;
    rustix::stdio::dup2_stdin(&null).and_then(|()| rustix::stdio::dup2_stdout(&null)).during("dup2")
}
