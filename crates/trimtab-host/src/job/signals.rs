//! Signals as data: blocked, and then read from a descriptor.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU,
};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::{At, Result};

/// The signals that ask a program to end.
pub const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Every signal that one program sends to another and that can be caught.
pub fn catchable() -> Vec<i32> {
    let others = [
        libc::SIGUSR1,
        libc::SIGUSR2,
        libc::SIGALRM,
        libc::SIGURG,
        libc::SIGWINCH,
        libc::SIGXCPU,
        libc::SIGPWR,
    ];
    let rare = [
        libc::SIGABRT,
        libc::SIGIO,
        libc::SIGPROF,
        libc::SIGVTALRM,
        libc::SIGXFSZ,
        libc::SIGSYS,
        libc::SIGTRAP,
    ];
    let job_control = [SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU];
    ENDING
        .into_iter()
        .chain(others)
        .chain(rare)
        .chain(job_control)
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
        .collect()
}

#[derive(Clone, Copy)]
pub struct Mask(libc::sigset_t);

impl Mask {
    fn of(signals: &[i32]) -> Mask {
        let mut set = MaybeUninit::uninit();
        // SAFETY: sigemptyset initialises the set, and sigaddset refuses a bad number.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), *signal);
            }
            Mask(set.assume_init())
        }
    }

    /// Changes the calling thread's mask and returns the one before.
    fn apply(&self, how: i32) -> Mask {
        let mut before = Mask::of(&[]);
        // SAFETY: both pointers are to initialised sets.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    pub(crate) fn install(&self) {
        self.apply(libc::SIG_SETMASK);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub signal: i32,
    /// 0 for the kernel.
    pub sender: u32,
}

pub struct Signals {
    queue: OwnedFd,
    /// The mask that trimtab was started with, which the job inherits.
    pub inherited: Mask,
}

impl Signals {
    /// Blocks `signals` and queues them instead. A forked child reads its own from the same queue.
    pub fn catch(signals: &[i32]) -> Result<Signals> {
        let mask = Mask::of(signals);
        // Left ignored by whoever started trimtab, SIGCHLD would discard the job's exit status.
        set_default(SIGCHLD);
        let inherited = mask.apply(libc::SIG_BLOCK);
        // SAFETY: the set is initialised, and -1 asks for a new descriptor.
        let fd = unsafe { libc::signalfd(-1, &mask.0, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) };
        if fd < 0 {
            return Err(std::io::Error::last_os_error()).during("signalfd");
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Signals { queue: unsafe { OwnedFd::from_raw_fd(fd) }, inherited })
    }

    /// Gives a forked child back the mask that trimtab was started with.
    pub fn release(&self) {
        self.inherited.install();
    }

    pub fn take(&self) -> Option<Received> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.queue, &mut info).ok()?;
        let word = |offset: usize| bytemuck::pod_read_unaligned::<u32>(&info[offset..offset + 4]);
        Some(Received {
            signal: word(std::mem::offset_of!(libc::signalfd_siginfo, ssi_signo)) as i32,
            sender: word(std::mem::offset_of!(libc::signalfd_siginfo, ssi_pid)),
        })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

/// Whether this process was told to ignore `signal`, as `nohup` does.
pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: a null new action only reads the present one, and all zeroes is a valid sigaction.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Runs before `main`, since Rust's runtime sets SIGPIPE to be ignored whatever it was.
#[used]
// SAFETY: the function takes nothing, and uses only a system call and an atomic.
#[unsafe(link_section = ".init_array")]
static NOTE_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    note
};

/// Gives the job the SIGPIPE that trimtab was started with. systemd's services ignore it.
pub(crate) fn inherit_pipe() {
    if PIPE_WAS_IGNORED.load(Ordering::Relaxed) {
        // SAFETY: ignoring runs none of this program's code.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    }
}

/// Takes one blocked `signal` if it is pending or comes within `patience`.
pub fn arrives(signal: i32, patience: Duration) -> bool {
    let limit = libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos() as _ };
    // SAFETY: the set and the time are initialised, and the details may be discarded.
    unsafe { libc::sigtimedwait(&Mask::of(&[signal]).0, std::ptr::null_mut(), &limit) == signal }
}

/// Whether a process is in the caller's group. A group whose leader is outside the pid namespace has the id 0.
pub fn shares_group(pid: u32) -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::getpgid(pid as i32) == libc::getpgrp() }
}

pub fn send(pid: u32, signal: i32) {
    if let Ok(pid @ 1..) = i32::try_from(pid) {
        // SAFETY: kill takes no pointers.
        unsafe { libc::kill(pid, signal) };
    }
}

/// Lets `signal` do to this process what it did to the job: end it, or stop it until it is continued.
pub fn suffer(signal: i32) {
    // The job's core file is the one that matters.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    set_default(signal);
    send(std::process::id(), signal);
    Mask::of(&[signal]).apply(libc::SIG_UNBLOCK).install();
}

fn set_default(signal: i32) {
    // SAFETY: the default action runs none of this program's code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
