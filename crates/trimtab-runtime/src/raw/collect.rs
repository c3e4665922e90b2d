//! Empties the kernel's ring into the file while the job runs.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use trimtab_host::storage::raw::Collector;
use trimtab_host::{At, Tree};

use super::format::{self, Record};
use crate::live::{Context, Tuner};
use crate::plan::{self, Plan};
use crate::summary::{Summary, counted};
use crate::{Error, Result};

/// The ring then holds 3 million events a second.
const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RawSummary {
    pub events: u64,
    pub dropped: u64,
}

/// It turns no knob, but lives by the same loop.
pub struct RawTuner {
    wanted: plan::Record,
    /// `None` after a failed write, since later records would be out of step.
    file: Option<File>,
    collector: Collector,
    totals: RawSummary,
    /// No event that was dropped before this time is still uncounted.
    counted_ns: u64,
}

fn now_ns() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default().as_nanos() as u64
}

impl RawTuner {
    pub fn new(plan: &Plan, wanted: &plan::Record, context: &Context) -> Result<Self> {
        let counted_ns = now_ns();
        let collector = Collector::new(Tree::new(context.target.clone()).roots())
            .map_err(|cause| Error::Refused(format!("--raw: {cause}")))?;
        let mut file = plan.as_user(|| format::create(&wanted.file))?;
        file.write_all(&format::header(&wanted.workload)).at(&wanted.file)?;
        Ok(RawTuner {
            wanted: wanted.clone(),
            file: Some(file),
            collector,
            totals: RawSummary::default(),
            counted_ns,
        })
    }

    fn flush(&mut self, is_last: bool) -> Result<()> {
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let mut bytes = Vec::new();
        let events = self.collector.drain().map(|event| Record::Event(event).write(&mut bytes)).count();
        let (checked_ns, dropped) = (now_ns(), self.collector.dropped()?);
        if dropped > self.totals.dropped {
            let count = u32::try_from(dropped - self.totals.dropped).unwrap_or(u32::MAX);
            Record::Dropped { from_ns: self.counted_ns, to_ns: now_ns(), count }.write(&mut bytes);
        }
        if is_last {
            Record::End { time_ns: now_ns() }.write(&mut bytes);
        }
        file.write_all(&bytes).at(&self.wanted.file)?;
        self.totals = RawSummary { events: self.totals.events + events as u64, dropped };
        (self.file, self.counted_ns) = (Some(file), checked_ns);
        Ok(())
    }
}

impl Tuner for RawTuner {
    fn step(&mut self, context: &mut Context) -> Result<Duration> {
        if let Err(error) = self.flush(false) {
            self.collector.stop();
            context.note(format!("Raw collection stopped early: {error}."));
        }
        Ok(if self.file.is_some() { INTERVAL } else { Duration::from_secs(3600) })
    }

    fn restore(&mut self, context: &mut Context) -> Result<()> {
        self.collector.stop();
        self.flush(true).inspect_err(|error| context.note(format!("The last raw events are lost: {error}.")))
    }

    fn summarise(&mut self, context: &mut Context, summary: &mut Summary) {
        let RawSummary { events, dropped } = self.totals;
        let lost = match dropped {
            0 => "none was dropped".to_owned(),
            _ => format!("{dropped} more came too fast and were dropped, so training skips those seconds"),
        };
        let (events, file) = (counted(events as usize, "raw event"), self.wanted.file.display());
        context.note(format!("Wrote {events} to {file}; {lost}."));
        summary.raw = Some(self.totals);
    }
}
