//! Counters and events. Both are written only when a worker runs out of work or finds some, never at a fork.

use std::io::{self, BufWriter, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

/// Bounds a recording that is never stopped, at 40 MiB a worker.
const MAX_EVENTS_PER_WORKER: usize = 1 << 20;

/// A pool's counters, from [`Pool::stats`](crate::Pool::stats).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// One entry for each thread that the pool has started, by [`Worker::index`](crate::Worker::index).
    pub workers: Vec<WorkerStats>,
}

/// One worker's counters. Times are wall-clock times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkerStats {
    /// How often it took work from another worker.
    pub steals: u64,
    /// Time spent running jobs.
    pub busy: Duration,
    /// Time spent searching for work or asleep.
    pub idle: Duration,
}

impl Stats {
    /// All workers' steals.
    pub fn steals(&self) -> u64 {
        self.workers.iter().map(|worker| worker.steals).sum()
    }

    /// All workers' idle time.
    pub fn idle(&self) -> Duration {
        self.workers.iter().map(|worker| worker.idle).sum()
    }

    /// The busiest worker's busy time over the mean: 1 when the work is even, and the number of workers when
    /// one did it all.
    pub fn imbalance(&self) -> f64 {
        let busy = || self.workers.iter().map(|worker| worker.busy.as_secs_f64());
        let total: f64 = busy().sum();
        if total > 0.0 { busy().fold(0.0, f64::max) * self.workers.len() as f64 / total } else { 1.0 }
    }
}

/// What a worker did at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// It began to run jobs.
    Busy,
    /// It began to look for work.
    Searching,
    /// It went to sleep, for want of work or because the pool shrank.
    Asleep,
    /// It took work from another worker.
    Steal {
        /// That worker's index.
        victim: usize,
    },
}

/// One entry of a [`Recording`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Since the recording began.
    pub time: Duration,
    /// The worker's index.
    pub worker: usize,
    /// What it did.
    pub kind: EventKind,
}

/// A pool's events, from [`Pool::stop_recording`](crate::Pool::stop_recording).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recording {
    /// In order of time. Each worker's first event gives the state that it was in.
    pub events: Vec<Event>,
    /// How long the recording is. It ends early when a worker reaches 2<sup>20</sup> events.
    pub duration: Duration,
}

impl Recording {
    /// Writes the text format that `trimtab trace view` and `trimtab trace convert` read.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_to(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        writeln!(out, "trimtab-pool-events 1")?;
        for Event { time, worker, kind } in &self.events {
            write!(out, "{} {worker} ", time.as_nanos())?;
            match kind {
                EventKind::Busy => writeln!(out, "busy"),
                EventKind::Searching => writeln!(out, "searching"),
                EventKind::Asleep => writeln!(out, "asleep"),
                EventKind::Steal { victim } => writeln!(out, "steal {victim}"),
            }?;
        }
        writeln!(out, "{} end", self.duration.as_nanos())?;
        out.flush()
    }
}

/// One worker's counters and events.
pub(crate) struct Ledger(Mutex<Entries>);

struct Entries {
    worker: usize,
    state: EventKind,
    since: Instant,
    totals: WorkerStats,
    recording: Option<(Instant, Vec<Event>)>,
}

impl Entries {
    fn close_period(&mut self) -> Instant {
        let now = Instant::now();
        let total = if self.state == EventKind::Busy { &mut self.totals.busy } else { &mut self.totals.idle };
        *total += now - std::mem::replace(&mut self.since, now);
        now
    }
}

impl Ledger {
    pub(crate) fn new(worker: usize) -> Self {
        let (state, totals) = (EventKind::Searching, WorkerStats::default());
        Self(Mutex::new(Entries { worker, state, since: Instant::now(), totals, recording: None }))
    }

    pub(crate) fn note(&self, kind: EventKind) {
        self.note_now(kind);
    }

    /// Also returns the time, which saves the caller a look at the clock.
    pub(crate) fn note_now(&self, kind: EventKind) -> Instant {
        let entries = &mut *lock(&self.0);
        let now = entries.close_period();
        match kind {
            EventKind::Steal { .. } => entries.totals.steals += 1,
            state => entries.state = state,
        }
        if let Some((start, events)) = &mut entries.recording
            && events.len() < MAX_EVENTS_PER_WORKER
        {
            events.push(Event { time: now - *start, worker: entries.worker, kind });
        }
        now
    }

    pub(crate) fn stats(&self) -> WorkerStats {
        let mut entries = lock(&self.0);
        entries.close_period();
        entries.totals
    }

    fn record(&self, start: Instant) {
        let mut entries = lock(&self.0);
        let first = Event { time: start.elapsed(), worker: entries.worker, kind: entries.state };
        entries.recording = Some((start, vec![first]));
    }
}

/// When the recording began, if there is one. Its lock keeps a new worker from missing the start or the stop.
#[derive(Default)]
pub(crate) struct Recorder(Mutex<Option<Instant>>);

impl Recorder {
    pub(crate) fn admit(&self, ledger: &Ledger, publish: impl FnOnce()) {
        let start = lock(&self.0);
        if let Some(start) = *start {
            ledger.record(start);
        }
        publish();
    }

    pub(crate) fn start<'a, I: Iterator<Item = &'a Ledger>>(&self, ledgers: impl FnOnce() -> I) {
        let mut guard = lock(&self.0);
        let start = *guard.insert(Instant::now());
        ledgers().for_each(|ledger| ledger.record(start));
    }

    pub(crate) fn stop<'a, I: Iterator<Item = &'a Ledger>>(&self, ledgers: impl FnOnce() -> I) -> Recording {
        let mut guard = lock(&self.0);
        let Some(start) = guard.take() else { return Recording::default() };
        let lanes: Vec<_> =
            ledgers().filter_map(|ledger| Some(lock(&ledger.0).recording.take()?.1)).collect();
        let first_full =
            lanes.iter().filter_map(|lane| Some(lane.get(MAX_EVENTS_PER_WORKER - 1)?.time)).min();
        let duration = first_full.unwrap_or_else(|| start.elapsed());
        let mut events: Vec<Event> =
            lanes.into_iter().flatten().filter(|event| event.time <= duration).collect();
        events.sort_by_key(|event| event.time);
        Recording { events, duration }
    }
}
