//! Cumulative raw samples, and the rates that come from two of them.

use serde::{Deserialize, Serialize};

use super::counters::{Counts, Event};
use super::meter::Energy;

/// Everything so far. What the machine cannot sense is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub seconds: f64,
    /// The job's user and system time.
    pub cpu_seconds: f64,
    pub energy: Option<Energy>,
    pub counts: Counts,
    /// Read from and written to memory.
    pub traffic_mib: Option<[f64; 2]>,
    /// At this moment, not cumulative.
    pub achieved_mhz: Option<u32>,
}

/// The time between two readings.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub from: &'a Reading,
    pub to: &'a Reading,
}

/// The features of the published method, under the names that Intel PCM gives them.
const FEATURES: [&str; 16] = [
    "exec",
    "ipc",
    "freq",
    "afreq",
    "l2miss",
    "l3miss",
    "l2hit",
    "l3hit",
    "l2mpi",
    "l3mpi",
    "read",
    "write",
    "inst",
    "proc_power",
    "dram_power",
    "total_power",
];

impl Span<'_> {
    pub fn seconds(self) -> f64 {
        self.to.seconds - self.from.seconds
    }

    pub fn cpu_seconds(self) -> f64 {
        (self.to.cpu_seconds - self.from.cpu_seconds).max(0.0)
    }

    pub fn count(self, event: Event) -> Option<f64> {
        // A counter has no value until its thread has first run.
        Some(self.to.counts[event as usize]? - self.from.counts[event as usize].unwrap_or(0.0))
    }

    /// `None` also if the meter dropped any part of the span, or did not move.
    pub fn joules(self) -> Option<f64> {
        self.energy(|energy| Some(energy.joules))
    }

    fn energy(self, part: fn(&Energy) -> Option<f64>) -> Option<f64> {
        let (from, to) = (self.from.energy?, self.to.energy?);
        to.since(&from).and(Some(part(&to)? - part(&from)?))
    }

    /// Those features that were sensed. `cpus` and `nominal_mhz` describe all that the job was given.
    ///
    /// Counts are in millions a second, traffic in GB a second, and power in watts.
    pub fn features(self, cpus: usize, nominal_mhz: Option<u32>) -> Vec<(&'static str, f64)> {
        let ratio = |above: Option<f64>, below: Option<f64>| Some(above? / below?);
        let rate = |amount: Option<f64>, unit: f64| ratio(amount, Some(self.seconds() * unit));
        let hit = |misses, requests| ratio(misses, requests).map(|missed| (1.0 - missed).clamp(0.0, 1.0));
        let nominal_mhz = nominal_mhz.map(f64::from);
        let nominal_cycles = nominal_mhz.map(|mhz| mhz * 1e6 * cpus as f64 * self.seconds());
        let [instructions, cycles, l1_misses, l2_misses, l3_misses] =
            [Event::Instructions, Event::Cycles, Event::L1Misses, Event::L3References, Event::L3Misses]
                .map(|event| self.count(event));
        let bytes =
            |way: usize| Some((self.to.traffic_mib?[way] - self.from.traffic_mib?[way]) * 1_048_576.0);
        let values: [_; FEATURES.len()] = [
            ratio(instructions, nominal_cycles),
            ratio(instructions, cycles),
            ratio(cycles, nominal_cycles),
            ratio(self.to.achieved_mhz.map(f64::from), nominal_mhz),
            rate(l2_misses, 1e6),
            rate(l3_misses, 1e6),
            hit(l2_misses, l1_misses),
            hit(l3_misses, l2_misses),
            ratio(l2_misses, instructions),
            ratio(l3_misses, instructions),
            rate(bytes(0), 1e9),
            rate(bytes(1), 1e9),
            rate(instructions, 1e6),
            rate(self.energy(|energy| energy.package_joules), 1.0),
            rate(self.energy(|energy| energy.dram_joules), 1.0),
            rate(self.joules(), 1.0),
        ];
        let named = FEATURES.into_iter().zip(values);
        named.filter_map(|(name, value)| Some((name, value.filter(|value| value.is_finite())?))).collect()
    }
}
