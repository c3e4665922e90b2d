//! Collects while the job runs. The file is written by another process, so a disk that stalls costs only events.

use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_host::Tree;
use trimtab_host::job::{Forked, signals};
use trimtab_host::storage::raw::Collector;

use super::writer::{self, Began, Written};
use crate::live::{Context, Tuner};
use crate::plan::{self, Plan};
use crate::stall::PATIENCE;
use crate::summary::{Summary, counted};
use crate::supervise::line::{readable, receive};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RawSummary {
    pub events: u64,
    pub dropped: u64,
}

/// It turns no knob, but lives by the same loop.
pub struct RawTuner {
    wanted: plan::Record,
    collector: Collector,
    /// `None` once it has ended, or was given up.
    writer: Option<Forked>,
    totals: Option<RawSummary>,
}

impl RawTuner {
    pub fn new(plan: &Plan, wanted: &plan::Record, context: &mut Context) -> Result<Self> {
        let started_ns = writer::now_ns();
        let mut collector = Collector::new(Tree::new(context.target.clone()).roots())
            .map_err(|cause| Error::Refused(format!("--raw: {cause}")))?;
        let writer = collector
            .fork_writer(|collector, line| writer::serve(collector, &line, plan, wanted, started_ns))?;
        let began: Option<Began> = receive(&writer.line, Some(PATIENCE));
        let mut tuner = RawTuner { wanted: wanted.clone(), collector, writer: Some(writer), totals: None };
        match began {
            Some(began) => began.map_err(Error::Refused)?,
            None => tuner.give_up("No raw events were collected in", context),
        }
        Ok(tuner)
    }

    /// The writer is not waited for, since it cannot end until the disk is back.
    fn give_up(&mut self, loss: &str, context: &mut Context) {
        self.collector.stop();
        self.writer.take().inspect(|writer| signals::send(writer.pid, signals::SIGKILL));
        context.note(format!("{loss} {}: {}.", self.wanted.file.display(), Error::Stalled));
    }

    fn hear_writer(&mut self, context: &mut Context) {
        self.collector.stop();
        let Some(writer) = &self.writer else { return };
        let Some(Written { totals, error }) = receive(&writer.line, Some(PATIENCE)) else {
            return self.give_up("Raw events are missing from the end of", context);
        };
        if let Some(error) = error {
            context.note(format!("Raw collection stopped early: {error}."));
        }
        self.totals = Some(totals);
        self.writer.take().into_iter().for_each(Forked::reap);
    }
}

impl Tuner for RawTuner {
    fn step(&mut self, context: &mut Context) -> Result<Duration> {
        if readable([self.waker()], Some(Duration::ZERO)) == [true] {
            self.hear_writer(context);
        }
        Ok(Duration::from_secs(3600))
    }

    fn waker(&self) -> Option<BorrowedFd<'_>> {
        self.writer.as_ref().map(|writer| writer.line.as_fd())
    }

    /// It waits for nothing, since settings are still to be restored.
    fn restore(&mut self, _: &mut Context) -> Result<()> {
        self.collector.stop();
        self.writer.as_ref().map(|writer| writer.line.shutdown(Shutdown::Write));
        Ok(())
    }

    fn summarise(&mut self, context: &mut Context, summary: &mut Summary) {
        self.hear_writer(context);
        summary.raw = self.totals;
        let Some(RawSummary { events, dropped }) = self.totals else { return };
        let lost = match dropped {
            0 => "none was dropped".to_owned(),
            _ => format!("{dropped} more came too fast and were dropped, so training skips those seconds"),
        };
        let (events, file) = (counted(events as usize, "raw event"), self.wanted.file.display());
        context.note(format!("Wrote {events} to {file}; {lost}."));
    }
}
