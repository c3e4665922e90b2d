//! The supervisor's hold on a tuner of its own.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use trimtab_host::job::signals;
use trimtab_host::journal::{Store, recover_run};
use trimtab_host::{Process, Target};

use super::line::{receive, send};
use super::tuner::{Order, Ready, Report};
use super::{Tuning, Warn};
use crate::summary::Exit;
use crate::{Error, Result};

/// A tuner that is silent for this long is killed, so that it never holds up the job or its exit status.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct OwnTuner {
    pub process: Process,
    /// `None` once the tuner has died.
    pub orders: Option<UnixStream>,
    pub warn: Warn,
}

impl OwnTuner {
    fn order(&self, order: &Order) {
        self.orders.as_ref().inspect(|line| send(line, order));
    }
}

impl Tuning for OwnTuner {
    fn begin(&mut self, target: Target) -> Result<()> {
        self.order(&Order::Begin(target));
        match self.orders.as_ref().and_then(|line| receive::<Ready>(line, Some(PATIENCE))) {
            Some(ready) => ready.map_err(Error::Refused)?.iter().for_each(|warning| (self.warn)(warning)),
            None => self.lose(),
        }
        Ok(())
    }

    fn stand_down(&self) {
        self.order(&Order::StandDown);
    }

    fn life(&self) -> Option<BorrowedFd<'_>> {
        self.orders.as_ref().map(AsFd::as_fd)
    }

    /// The guardian restores too, unless it was killed with the tuner.
    fn lose(&mut self) {
        self.orders = None;
        if self.process.is_alive() {
            signals::send(self.process.pid, signals::SIGKILL);
        }
        let problems = recover_run(&Store::of_this_node(), self.process).problems;
        let state = if problems.is_empty() { "are restored" } else { "are NOT all restored" };
        (self.warn)(&format!("the tuner died, so the job is not tuned from here on; its settings {state}"));
        problems.iter().for_each(|problem| (self.warn)(problem));
    }

    fn finish(mut self: Box<Self>, exit: Option<Exit>) -> Option<Report> {
        self.order(&Order::Finish(exit));
        let report = receive(self.orders.as_ref()?, Some(PATIENCE));
        if report.is_none() {
            self.lose();
        }
        report
    }
}
