//! The little that is kept of each summary.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::Serialize;
use trimtab_control::Policy;
use trimtab_host::storage::KiB;

use crate::folder::SUMMARY;
use crate::live::cpu::summary::{CpuPhase, CpuSummary, EnergySummary};
use crate::live::readahead::summary::Gain;
use crate::summary::{Exit, StreamSummary, Summary};

/// The key of the CPUs among a run's settings.
pub const CPU: &str = "cpu";
/// Sums and ratios of figures within these stay finite.
const SECONDS: RangeInclusive<f64> = 0.0..=1e10;
const AMOUNTS: RangeInclusive<f64> = 1e-12..=1e18;
const RATIOS: RangeInclusive<f64> = 1e-6..=1e6;
/// Phases with no estimate may take this share of a run, and count as race. With more, it has no estimate.
const UNKNOWN_SHARE: f64 = 0.1;

#[derive(Debug, Serialize)]
pub struct Run {
    pub folder: String,
    pub node: String,
    pub slurm_job: Option<u32>,
    pub program: String,
    pub started: String,
    pub seconds: f64,
    pub exit: Option<Exit>,
    pub restored: bool,
    /// The CPU setting that ran longest, and the readahead of each manner of reading.
    pub settings: BTreeMap<String, String>,
    /// The best of its streams.
    pub readahead_gain: Option<Gain>,
    /// Of the whole run, against CPUs at race.
    pub estimated_time_ratio: Option<f64>,
    pub estimated_energy_ratio: Option<f64>,
    pub energy: Option<EnergySummary>,
    #[serde(skip)]
    pub command: Vec<String>,
    /// Since 1970, rounded down.
    #[serde(skip)]
    pub start_s: i64,
    /// The flags that would tune it so again. `None` if it ran at race, with its readahead left alone.
    #[serde(skip)]
    pub tuning: Option<String>,
    /// What an MPI rank waited, on average.
    #[serde(skip)]
    pub waited_s: Option<f64>,
    /// Whether the node's meter was counting for another run too.
    #[serde(skip)]
    pub shares_meter: bool,
    #[serde(skip)]
    tuner_cpu_s: f64,
}

impl Run {
    /// The error says what is impossible in the summary.
    pub fn new(summary: Summary, file: &Path) -> Result<Run, String> {
        let start: jiff::Timestamp =
            summary.started.parse().map_err(|_| "`started` is not a time such as 2026-01-31T12:00:00Z")?;
        if !SECONDS.contains(&summary.seconds) {
            return Err(format!("no run takes {:?} seconds", summary.seconds));
        }
        let cpu = summary.cpu.as_ref();
        let energy = cpu.and_then(|cpu| cpu.energy.clone());
        if let Some(EnergySummary { joules, seconds, base_w, .. }) = &energy
            && !(AMOUNTS.contains(joules)
                && AMOUNTS.contains(seconds)
                && (0.0..joules / seconds).contains(base_w))
        {
            return Err(format!("no run takes {joules:?} J in {seconds:?} s, with a base of {base_w:?} W"));
        }
        let phases = cpu.map_or(&[][..], |cpu| &cpu.phases);
        let streams = summary.readahead.as_ref().map_or(&[][..], |readahead| &readahead.streams);
        let gains =
            streams.iter().filter_map(|stream| stream.gain).filter(|gain| RATIOS.contains(&gain.ratio));
        let readahead_gain = gains.max_by(|a, b| a.ratio.total_cmp(&b.ratio));
        let times = phases.iter().map(|phase| (phase.seconds, phase.estimated_time_ratio));
        let estimated_time_ratio = against_race(summary.seconds, times);
        let joules = phases.iter().map(|phase| (phase.joules.unwrap_or(0.0), phase.estimated_energy_ratio));
        let folder = file.parent().filter(|folder| file.ends_with(SUMMARY) && *folder != Path::new(""));
        let mpi = summary.mpi.filter(|mpi| mpi.ranks > 0 && mpi.waited_s >= 0.0);
        // A prolog does not know the program, and would make another one of every job.
        let is_whole_job = summary.slurm_job.is_some_and(|id| summary.command == [format!("Slurm job {id}")]);
        Ok(Run {
            folder: folder.unwrap_or(file).display().to_string(),
            program: if is_whole_job { "(whole job)".into() } else { summary.job_name() },
            settings: settings(phases, streams),
            readahead_gain,
            estimated_time_ratio,
            estimated_energy_ratio: estimated_time_ratio
                .and(energy.as_ref())
                .and_then(|energy| against_race(energy.joules, joules)),
            energy,
            tuning: cpu.filter(|cpu| !cpu.knobs.is_empty() || readahead_gain.is_some()).map(flags),
            waited_s: mpi.map(|mpi| (mpi.waited_s / mpi.ranks as f64).min(summary.seconds)),
            shares_meter: false,
            start_s: start.as_second(),
            node: if summary.node.is_empty() { "(unnamed)".into() } else { summary.node },
            slurm_job: summary.slurm_job,
            started: start.to_string(),
            seconds: summary.seconds,
            exit: summary.exit,
            restored: summary.restored,
            command: summary.command,
            tuner_cpu_s: summary.tuner_cpu_s,
        })
    }

    /// The same for copies of a run, and in the order of time. The durations, in nanoseconds, tell apart runs
    /// that began in the same second.
    pub fn identity(&self) -> impl Ord + '_ {
        let durations = [self.seconds, self.tuner_cpu_s].map(f64::to_bits);
        (self.start_s, &self.node, self.slurm_job, &self.command, durations)
    }

    pub fn failed(&self) -> bool {
        self.exit.is_some_and(|exit| exit != Exit::Code(0))
    }

    pub fn end_s(&self) -> f64 {
        self.start_s as f64 + self.seconds
    }

    /// Whether it surely began before another run's end, though starts are known only to the second.
    pub fn began_before(&self, end_s: f64) -> bool {
        self.start_s as f64 + 1.0 <= end_s
    }
}

/// A run's ratio from the amount and ratio of each phase. What lies outside the phases ran at race.
fn against_race(whole: f64, phases: impl Iterator<Item = (f64, Option<f64>)>) -> Option<f64> {
    let (mut known, mut at_race, mut unknown) = (0.0, 0.0, 0.0);
    for (amount, ratio) in phases.filter(|(amount, _)| AMOUNTS.contains(amount)) {
        match ratio.filter(|ratio| RATIOS.contains(ratio)) {
            Some(ratio) => (known, at_race) = (known + amount, at_race + amount / ratio),
            None => unknown += amount,
        }
    }
    let rest = (whole - known).max(0.0);
    (known > 0.0 && unknown <= UNKNOWN_SHARE * whole).then(|| (known + rest) / (at_race + rest))
}

fn settings(phases: &[CpuPhase], streams: &[StreamSummary]) -> BTreeMap<String, String> {
    let mut seconds = BTreeMap::new();
    for at in phases.iter().flat_map(|phase| &phase.time_at) {
        *seconds.entry(&at.setting).or_insert(0.0) += at.seconds;
    }
    let longest = seconds.into_iter().max_by(|a, b| f64::total_cmp(&a.1, &b.1));
    let cpu = longest.map(|(setting, _)| (CPU.to_owned(), setting.to_string()));
    // Disks have other names on other nodes, so the stream with the most files stands for its manner.
    let mut streams: Vec<&StreamSummary> = streams.iter().collect();
    streams.sort_by_key(|stream| stream.files);
    let readahead =
        streams.iter().map(|stream| (stream.manner.to_string(), KiB(stream.kept_kib).to_string()));
    cpu.into_iter().chain(readahead).collect()
}

fn flags(cpu: &CpuSummary) -> String {
    let mut flags = format!("--goal {:?}", cpu.goal).to_lowercase();
    if cpu.policy != Policy::default().to_string() {
        flags += &format!(" --policy {}", cpu.policy);
    }
    if let Some(share) = cpu.max_slowdown.filter(|share| (0.0..=1000.0).contains(share)) {
        flags += &format!(" --max-slowdown {}%", (share * 1e4).round() / 100.0);
    }
    flags
}
