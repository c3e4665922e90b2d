//! Runs a launcher to its end, so that trimtab can still report after an interrupt.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::ptr;

use libc::{SIG_BLOCK, SIG_SETMASK, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, sigset_t};

/// Runs `command` and passes on the signals that other processes send to this one. Those from the terminal
/// reach it directly. To be called while the process has one thread.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: sigemptyset and pthread_sigmask initialise the two sets, and no handler is installed.
    let (watched, original) = unsafe {
        let (mut watched, mut original) =
            (MaybeUninit::<sigset_t>::zeroed(), MaybeUninit::<sigset_t>::zeroed());
        libc::sigemptyset(watched.as_mut_ptr());
        for signal in [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
            libc::sigaddset(watched.as_mut_ptr(), signal);
        }
        // If it were inherited as ignored, the child's end would go unannounced and its status be lost.
        libc::signal(SIGCHLD, libc::SIG_DFL);
        libc::pthread_sigmask(SIG_BLOCK, watched.as_ptr(), original.as_mut_ptr());
        (watched.assume_init(), original.assume_init())
    };
    let restore = move || {
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(SIG_SETMASK, &original, ptr::null_mut()) };
        Ok(())
    };
    // SAFETY: pthread_sigmask is async-signal-safe, so it may run between fork and exec.
    unsafe { command.pre_exec(restore) };
    let status = relay(command, &watched);
    restore().and(status)
}

fn relay(command: &mut Command, watched: &sigset_t) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: zeros are a valid siginfo_t, and the child is not yet reaped, so its id is still its own.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigwaitinfo(watched, &mut info);
            if signal > 0 && signal != SIGCHLD && info.si_code <= libc::SI_USER {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}
