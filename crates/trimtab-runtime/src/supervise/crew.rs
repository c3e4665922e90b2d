//! The processes that a supervisor works with: the guardian, and a tuner of its own or the agent's.

use std::cell::Cell;
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use trimtab_host::job::signals::Signals;
use trimtab_host::job::{Forked, fork, retitle, silence};
use trimtab_host::progress::Counter;
use trimtab_host::{At, Process, Target};

use super::own::OwnTuner;
use super::tuner::Report;
use super::{Warn, guardian, tuner};
use crate::Result;
use crate::agent::client::Client;
use crate::plan::Plan;
use crate::summary::Exit;

/// Whoever tunes the job. Its failure never ends the job.
pub trait Tuning {
    /// An error keeps the job from starting.
    fn begin(&mut self, target: Target) -> Result<()>;
    /// Restores and tunes no more, although the job goes on.
    fn stand_down(&self);
    /// Readable if the tuning ends before it was asked to. `None` once it has.
    fn life(&self) -> Option<BorrowedFd<'_>>;
    /// Call this when `life` is readable.
    fn lose(&mut self);
    fn finish(self: Box<Self>, exit: Option<Exit>) -> Option<Report>;
}

pub struct Crew {
    pub tuning: Box<dyn Tuning>,
    guardian: UnixStream,
    pub pids: Vec<u32>,
}

impl Crew {
    /// `scratch` is a file that the guardian removes when the supervisor is gone.
    pub fn hire(
        plan: &Plan,
        command: &[OsString],
        signals: &Signals,
        counter: Option<Counter>,
        scratch: Option<PathBuf>,
        warn: Warn,
    ) -> Result<Crew> {
        if let Some(socket) = &plan.agent {
            // Forked before the call, or it would keep the agent from noticing the supervisor's death.
            let guardian = start_guardian(None, scratch, || ())?;
            let client =
                Client::new(socket, plan, command, counter.map(|counter| counter.path().to_owned()), warn);
            return Ok(Crew { tuning: Box::new(client), guardian: guardian.line, pids: vec![guardian.pid] });
        }
        let (life, life_of_tuner) = UnixStream::pair().during("socketpair")?;
        let forked = fork(|supervisor| {
            let _held_for_life = life_of_tuner;
            // Its own session keeps it alive when the job's whole group is killed.
            let _ = (rustix::process::setsid(), silence(), retitle(c"trimtab-tuner"));
            tuner::tune(&supervisor, signals, plan, command, counter);
        })?;
        let process = Process::find(forked.pid)?;
        let orders = Cell::new(Some(forked.line));
        // With a copy of the line in the guardian, the tuner would not notice the supervisor's death.
        let guardian = start_guardian(Some((process, &life)), scratch, || drop(orders.take()))?;
        Ok(Crew {
            tuning: Box::new(OwnTuner { process, orders: orders.take(), warn }),
            guardian: guardian.line,
            pids: vec![process.pid, guardian.pid],
        })
    }

    pub fn group_got(&self, signal: i32) -> bool {
        guardian::saw(&self.guardian, signal)
    }

    pub fn finish(self, exit: Option<Exit>) -> Option<Report> {
        self.tuning.finish(exit)
    }
}

fn start_guardian(
    tuner: Option<(Process, &UnixStream)>,
    scratch: Option<PathBuf>,
    let_go: impl FnOnce(),
) -> Result<Forked> {
    Ok(fork(|supervisor| {
        let_go();
        // Without "trimtab" in its name it survives `pkill trimtab`, and does not take it for a group signal.
        let _ = (silence(), retitle(c"tt-guardian"));
        guardian::guard(&supervisor, tuner);
        scratch.map(std::fs::remove_file);
    })?)
}
