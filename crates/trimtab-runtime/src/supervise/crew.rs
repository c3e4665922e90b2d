//! The supervisor's hold on the tuner and the guardian.

use std::cell::Cell;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use trimtab_host::job::signals::{self, Signals};
use trimtab_host::job::{fork, retitle, silence};
use trimtab_host::journal::{Store, recover_run};
use trimtab_host::progress::Counter;
use trimtab_host::{At, Process, Target};

use super::line::{receive, send};
use super::tuner::{Order, Ready, Report};
use super::{Warn, guardian, tuner};
use crate::plan::Plan;
use crate::summary::Exit;
use crate::{Error, Result};

/// A tuner that is silent for this long is killed, so that it never holds up the job or its exit status.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Crew {
    tuner: Process,
    /// `None` once the tuner has died.
    orders: Option<UnixStream>,
    guardian: UnixStream,
    pub pids: Vec<u32>,
    warn: Warn,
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
        let (life, life_of_tuner) = UnixStream::pair().during("socketpair")?;
        let forked = fork(|supervisor| {
            let _held_for_life = life_of_tuner;
            // Its own session keeps it alive when the job's whole group is killed.
            let _ = (rustix::process::setsid(), silence(), retitle(c"trimtab-tuner"));
            tuner::tune(&supervisor, signals, plan, command, counter);
        })?;
        let tuner = Process::find(forked.pid)?;
        let orders = Cell::new(Some(forked.line));
        let guardian = fork(|supervisor| {
            // Otherwise the tuner would not notice the supervisor's death.
            drop(orders.take());
            // Without "trimtab" in its name it survives `pkill trimtab`, and does not take it for a group signal.
            let _ = (silence(), retitle(c"tt-guardian"));
            guardian::guard(&supervisor, tuner, &life);
            scratch.map(std::fs::remove_file);
        })?;
        Ok(Crew {
            tuner,
            orders: orders.take(),
            guardian: guardian.line,
            pids: vec![tuner.pid, guardian.pid],
            warn,
        })
    }

    pub fn begin(&mut self, target: Target) -> Result<()> {
        self.order(&Order::Begin(target));
        match self.orders.as_ref().and_then(|line| receive::<Ready>(line, Some(PATIENCE))) {
            Some(ready) => ready.map_err(Error::Refused)?.iter().for_each(|warning| (self.warn)(warning)),
            None => self.lose_tuner(),
        }
        Ok(())
    }

    fn order(&self, order: &Order) {
        self.orders.as_ref().inspect(|line| send(line, order));
    }

    pub fn stand_down(&self) {
        self.order(&Order::StandDown);
    }

    /// Readable if the tuner dies.
    pub fn tuner_life(&self) -> Option<BorrowedFd<'_>> {
        self.orders.as_ref().map(AsFd::as_fd)
    }

    /// The guardian restores too, unless it was killed with the tuner.
    pub fn lose_tuner(&mut self) {
        self.orders = None;
        if self.tuner.is_alive() {
            signals::send(self.tuner.pid, signals::SIGKILL);
        }
        let problems = recover_run(&Store::of_this_node(), self.tuner).problems;
        let state = if problems.is_empty() { "are restored" } else { "are NOT all restored" };
        (self.warn)(&format!("the tuner died, so the job is not tuned from here on; its settings {state}"));
        problems.iter().for_each(|problem| (self.warn)(problem));
    }

    pub fn group_got(&self, signal: i32) -> bool {
        guardian::saw(&self.guardian, signal)
    }

    pub fn finish(mut self, exit: Option<Exit>) -> Option<Report> {
        self.order(&Order::Finish(exit));
        let report = receive(self.orders.as_ref()?, Some(PATIENCE));
        if report.is_none() {
            self.lose_tuner();
        }
        report
    }
}
