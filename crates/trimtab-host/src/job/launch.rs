//! Starting the job, and hearing what became of it.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};

use super::User;
use super::signals::Mask;
use crate::{At, Result};

/// Starts `command` as `user`, with the signal mask that trimtab itself was given.
pub fn launch(command: &mut Command, user: Option<&User>, mask: Mask) -> io::Result<Child> {
    if let Some(user) = user {
        command.env("HOME", &user.home).env("USER", &user.name).env("LOGNAME", &user.name);
    }
    let user = user.cloned();
    let prepare = move || {
        mask.install();
        super::signals::inherit_pipe();
        user.as_ref().map_or(Ok(()), User::assume)
    };
    // SAFETY: `prepare` only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// Keeps daemons that the job starts below this process, where the sensors look for them.
pub fn adopt_orphans() -> Result<()> {
    set_child_subreaper(Some(getpid())).during("prctl")
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Ended(ExitStatus),
    Stopped { signal: i32 },
}

/// Reaps the children that have ended, and says whether any are left.
pub fn has_children() -> bool {
    std::iter::repeat_with(|| wait(WaitOptions::NOHANG))
        .find(|waited| !matches!(waited, Ok(Some(_))))
        .is_some_and(|waited| waited.is_ok())
}

/// The next child that ended or stopped, without waiting.
pub fn next_change() -> Option<(u32, Change)> {
    let (pid, status) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok()??;
    let change = match status.stopping_signal() {
        Some(signal) => Change::Stopped { signal },
        None => Change::Ended(ExitStatus::from_raw(status.as_raw())),
    };
    Some((pid.as_raw_nonzero().get() as u32, change))
}
