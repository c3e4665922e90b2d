//! Watches the NFS mounts that the job reads, and chooses an rsize for each. It changes nothing: the live
//! READ size follows the mount's readahead, which the readahead tuner sets as it does a disk's.

mod features;
mod meter;
mod model;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use trimtab_host::Tree;
use trimtab_host::storage::nfs::{self, Export};
use trimtab_host::storage::{KiB, Mounts};
use trimtab_timeline::{Sample, Scale, Seconds, TrackId};

pub use features::{COUNTED_FEATURES, FEATURES, Interval};
pub use meter::Meter;
pub use model::rsize_by;
pub use summary::{NfsSensor, NfsSummary};

use super::{Context, Pace, Tuner};
use crate::Result;
use crate::memory::Memory;
use crate::plan::{Plan, ReadaheadModel};
use crate::summary::Summary;

const INTERVAL: Duration = Duration::from_secs(1);
/// An automounter may bring the node's first NFS mount at any time.
const WITHOUT_NFS: Duration = Duration::from_secs(5);
/// Intervals without reading after which the tracepoints are let go.
const QUIET_INTERVALS: u32 = 3;
const LEAST_VOTES: usize = 2;

pub(crate) struct NfsTuner {
    tree: Tree,
    /// The filesystems that `--only` names; all if empty.
    only: BTreeSet<u64>,
    /// Those on which the job has been seen with files.
    used: BTreeSet<u64>,
    /// Folders with a mount of the job's own.
    mounted: Vec<PathBuf>,
    advises: bool,
    surveying: Pace,
    sampling: Pace,
    meter: Meter,
    quiet: u32,
    mounts: BTreeMap<u64, Watched>,
    memory: Option<Memory>,
}

struct Watched {
    export: Export,
    /// The sum of its busy intervals.
    total: Interval,
    /// Summed over the traced intervals, with their number.
    jump_shares: (f64, usize),
    /// Intervals for each rsize, by whether they were traced.
    votes: BTreeMap<bool, BTreeMap<KiB, usize>>,
    tracks: [TrackId<Sample>; 3],
    next_point_s: f64,
}

impl NfsTuner {
    pub fn new(plan: &Plan, command: &[OsString], context: &Context) -> Result<Self> {
        let mut only = BTreeSet::new();
        if !plan.only.is_empty() {
            let mounts = Mounts::own()?;
            for path in &plan.only {
                only.extend(mounts.layers(mounts.holding(path)?).iter().map(|layer| layer.device));
            }
        }
        Ok(NfsTuner {
            tree: Tree::new(context.target.clone()),
            only,
            used: BTreeSet::new(),
            mounted: plan.nfs.mounted.clone(),
            advises: !matches!(plan.readahead.model, ReadaheadModel::None),
            surveying: Pace::new(Duration::ZERO, 0.0005),
            sampling: Pace::new(INTERVAL, 0.002),
            meter: Meter::default(),
            quiet: QUIET_INTERVALS,
            mounts: BTreeMap::new(),
            memory: Memory::of(plan, command),
        })
    }
}

/// The mounts as the job sees them, which in a container are not trimtab's.
fn exports(tree: &mut Tree, only: &BTreeSet<u64>) -> Vec<Export> {
    let seen = tree.processes().iter().find_map(|process| nfs::exports(*process).ok());
    let named = |export: &Export| only.is_empty() || only.contains(&export.filesystem.device);
    seen.into_iter().flatten().filter(named).collect()
}

impl Tuner for NfsTuner {
    fn step(&mut self, context: &mut Context) -> Result<Duration> {
        if !nfs::is_loaded() {
            return Ok(context.neighbours.unhurried(WITHOUT_NFS));
        }
        let mut busy = self.sampling.run(|| self.meter.sample(exports(&mut self.tree, &self.only)));
        busy.retain(|(_, interval)| interval.is_active());
        let is_new = |(export, _): &(Export, Interval)| !self.used.contains(&export.filesystem.device);
        if busy.iter().any(is_new) && self.surveying.is_due() {
            let processes = self.tree.processes();
            self.surveying.run(|| self.used.extend(processes.iter().flat_map(|one| nfs::devices_used(*one))));
        }
        busy.retain(|(export, _)| self.used.contains(&export.filesystem.device));
        self.quiet = if busy.is_empty() { self.quiet.saturating_add(1) } else { 0 };
        self.meter.trace(self.quiet < QUIET_INTERVALS);
        for (export, interval) in busy {
            let device = export.filesystem.device;
            let watched = self.mounts.entry(device).or_insert_with(|| Watched::new(export, context));
            watched.add(&interval, self.advises);
            watched.plot(&interval, context);
        }
        Ok(context.neighbours.unhurried(self.sampling.interval()))
    }

    fn restore(&mut self, _: &mut Context) -> Result<()> {
        self.meter.trace(false);
        Ok(())
    }

    fn summarise(&mut self, context: &mut Context, summary: &mut Summary) {
        for place in &self.mounted {
            context.note(format!("The job had a read-only mount of its own at {}.", place.display()));
        }
        if let Some(cause) = &self.meter.limit {
            context.note(format!("NFS was sensed through mountstats alone: {cause}."));
        }
        summary.nfs = self.mounts.values().map(Watched::summary).collect();
        // A mount that has the advised rsize needs no entry, and leaves the one that it may have come from.
        let advised = || summary.nfs.iter().filter(|one| one.mount_line.is_some());
        if let Some(memory) = self.memory.as_ref().filter(|_| advised().count() > 0) {
            let stored = memory.update(|job| {
                for one in advised() {
                    one.advised_rsize_kib.inspect(|kib| job.advise_rsize(&one.export, KiB(*kib)));
                }
            });
            if let Err(error) = stored {
                context.note(format!("What was learned is not remembered: {error}."));
            }
        }
    }
}

impl Watched {
    fn new(export: Export, context: &mut Context) -> Self {
        let lane = context.lane("Mount", &format!("NFS at {}", export.filesystem.mount_point.display()));
        let tracks = [("READ requests", "1/s"), ("READ size", "KiB"), ("READ round trip", "ms")]
            .map(|(name, unit)| context.timeline.variable(lane.container, name, unit, Scale::Linear));
        let total =
            Interval { seconds: 0.0, rsize: export.rsize, counters: Default::default(), traced: None };
        Watched { export, total, jump_shares: (0.0, 0), votes: BTreeMap::new(), tracks, next_point_s: 0.0 }
    }

    fn add(&mut self, interval: &Interval, advises: bool) {
        let (sum, more) = (&mut self.total.counters, interval.counters);
        sum.reads += more.reads;
        sum.bytes += more.bytes;
        sum.round_trip_ms += more.round_trip_ms;
        self.total.seconds += interval.seconds;
        if let Some(traced) = interval.traced {
            self.jump_shares = (self.jump_shares.0 + traced.jump_share, self.jump_shares.1 + 1);
        }
        if let Some(size) = advises.then(|| model::rsize(&interval.features())).flatten() {
            *self.votes.entry(interval.traced.is_some()).or_default().entry(size).or_default() += 1;
        }
    }

    /// Points thin out as a run grows.
    fn plot(&mut self, interval: &Interval, context: &mut Context) {
        let now = context.now().0;
        if now >= self.next_point_s {
            let values = [interval.reads_per_s(), interval.read_kib(), interval.round_trip_us() / 1e3];
            for (track, value) in self.tracks.into_iter().zip(values) {
                context.timeline.sample(track, Seconds((now - interval.seconds).max(0.0)), value);
            }
            self.next_point_s = now * 1.001;
        }
    }

    /// The median of the intervals' choices, from the traced ones if there are enough.
    fn advised(&self) -> Option<KiB> {
        let total = |votes: &BTreeMap<KiB, usize>| votes.values().sum::<usize>();
        let votes = self.votes.values().rev().find(|votes| total(votes) >= LEAST_VOTES)?;
        votes.iter().flat_map(|(size, count)| std::iter::repeat_n(*size, *count)).nth(total(votes) / 2)
    }

    /// A larger limit does nothing for requests that stay far below the present one, and so on the other side.
    fn would_change(&self, size: KiB) -> bool {
        let (rsize, read_kib) = (self.export.rsize, self.total.read_kib());
        if size > rsize { read_kib * 2.0 > f64::from(rsize.0) } else { read_kib > f64::from(size.0) }
    }

    fn summary(&self) -> NfsSummary {
        let (filesystem, advised, (shares, traced)) =
            (&self.export.filesystem, self.advised(), self.jump_shares);
        NfsSummary {
            export: filesystem.source.display().to_string(),
            mount_point: filesystem.mount_point.display().to_string(),
            disk: filesystem.disk().map(|disk| disk.to_string()),
            version: self.export.version.clone(),
            sensor: if traced > 0 { NfsSensor::Tracepoints } else { NfsSensor::Mountstats },
            rsize_kib: self.export.rsize.0,
            reads_per_s: self.total.reads_per_s(),
            mean_read_kib: self.total.read_kib(),
            round_trip_ms: self.total.round_trip_us() / 1e3,
            jump_share: (traced > 0).then(|| shares / traced as f64),
            advised_rsize_kib: advised.map(|size| size.0),
            mount_line: advised
                .filter(|size| self.would_change(*size))
                .map(|size| filesystem.mount_line(size)),
        }
    }
}
