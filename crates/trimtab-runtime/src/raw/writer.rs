//! The process that empties the kernel's ring into the file, until the tuner ends the line or dies.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use trimtab_host::At;
use trimtab_host::job::retitle;
use trimtab_host::storage::raw::Collector;

use super::RawSummary;
use super::format::{self, Record};
use crate::Result;
use crate::plan::{self, Plan};
use crate::supervise::line::{readable, send};

/// The ring then holds 3 million events a second.
const INTERVAL: Duration = Duration::from_millis(50);

/// The first message: whether the file was made.
pub type Began = Result<(), String>;

/// The second and last.
#[derive(Serialize, Deserialize)]
pub struct Written {
    pub totals: RawSummary,
    pub error: Option<String>,
}

pub fn now_ns() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default().as_nanos() as u64
}

pub fn serve(
    collector: &mut Collector,
    tuner: &UnixStream,
    plan: &Plan,
    wanted: &plan::Record,
    started_ns: u64,
) {
    let _ = retitle(c"trimtab-raw");
    let created = plan.as_user(|| {
        let mut file = format::create(&wanted.file)?;
        file.write_all(&format::header(&wanted.workload)).at(&wanted.file)?;
        Ok(file)
    });
    let file = match created {
        Ok(file) => file,
        Err(error) => return send(tuner, &Began::Err(error.to_string())),
    };
    send(tuner, &Began::Ok(()));
    let mut writer =
        Writer { file, path: &wanted.file, totals: RawSummary::default(), counted_ns: started_ns };
    let error = loop {
        let [is_last] = readable([Some(tuner.as_fd())], Some(INTERVAL));
        let error = writer.flush(collector, is_last).err();
        // After a failed write, later records would be out of step.
        if is_last || error.is_some() {
            break error.map(|error| error.to_string());
        }
    };
    let totals = writer.totals;
    // Closing waits for an NFS server, and the tuner waits for this process once it has answered.
    drop(writer);
    send(tuner, &Written { totals, error });
}

struct Writer<'a> {
    file: File,
    path: &'a Path,
    totals: RawSummary,
    /// No event that was dropped before this time is still uncounted.
    counted_ns: u64,
}

impl Writer<'_> {
    fn flush(&mut self, collector: &mut Collector, is_last: bool) -> Result<()> {
        let mut bytes = Vec::new();
        let events = collector.drain().map(|event| Record::Event(event).write(&mut bytes)).count();
        let (checked_ns, dropped) = (now_ns(), collector.dropped()?);
        if dropped > self.totals.dropped {
            let count = u32::try_from(dropped - self.totals.dropped).unwrap_or(u32::MAX);
            Record::Dropped { from_ns: self.counted_ns, to_ns: now_ns(), count }.write(&mut bytes);
        }
        if is_last {
            Record::End { time_ns: now_ns() }.write(&mut bytes);
        }
        self.file.write_all(&bytes).at(self.path)?;
        self.totals = RawSummary { events: self.totals.events + events as u64, dropped };
        self.counted_ns = checked_ns;
        Ok(())
    }
}
