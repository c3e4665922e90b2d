//! One interval's accesses, and what the model sees of them.

use std::fmt;

use serde::{Deserialize, Serialize};
use trimtab_host::storage::{Counters, KiB};

/// KML's five, then trimtab's own. Rates and sizes are base-2 logarithms.
pub const NAMES: [&str; 11] = [
    "event_rate",
    "offset_mean",
    "offset_deviation",
    "mean_jump",
    "readahead",
    "jump_share",
    "run_length",
    "backward_share",
    "mapped_share",
    "overfetch",
    "latency",
];
pub type Features = [f64; NAMES.len()];

/// Stands in for the model where a disk reports no latency, as btrfs and NFS do not.
const USUAL_LATENCY_US: f64 = 500.0;
/// Beyond this a run is a scan, and its length would only tell the interval's speed.
const LONGEST_RUN: f64 = 1024.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Mapped,
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pattern {
    Random,
    Scan,
}

/// How files are read. It fixes the unit of work, which stays the same through every comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Manner {
    pub access: Access,
    pub pattern: Pattern,
}

impl Manner {
    pub fn unit(self) -> &'static str {
        if self.counts_jumps() { "accesses" } else { "pages" }
    }

    pub fn counts_jumps(self) -> bool {
        self == Manner { access: Access::Mapped, pattern: Pattern::Random }
    }
}

impl fmt::Display for Manner {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match (self.access, self.pattern) {
            (Access::Mapped, Pattern::Random) => "mapped random reads",
            (Access::Mapped, Pattern::Scan) => "mapped scans",
            (Access::Read, Pattern::Random) => "random read() calls",
            (Access::Read, Pattern::Scan) => "read() scans",
        })
    }
}

/// The sum of some files' counters over an interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interval {
    pub seconds: f64,
    pub counters: Counters,
    /// Summed file by file, since one file's forward scan does not cancel another's backward scan.
    pub covered: u64,
    backward: u64,
    /// Pages fetched for files whose readahead can be set.
    pub reachable: u64,
}

impl Interval {
    pub fn add(&mut self, counters: &Counters, reachable: bool) {
        self.counters = self.counters.plus(counters);
        self.covered += counters.covered();
        self.backward += counters.backward.saturating_sub(counters.forward);
        self.reachable += if reachable { counters.fetched } else { 0 };
    }

    /// What the job asked for. Pages that readahead brought in never count.
    pub fn work(&self, manner: Manner) -> u64 {
        match manner.access {
            Access::Read => self.counters.returned,
            Access::Mapped if manner.counts_jumps() => self.counters.jumps,
            Access::Mapped => self.covered,
        }
    }

    pub fn features(&self, readahead: KiB, latency_us: Option<f64>) -> Features {
        let sums = &self.counters;
        let events = sums.events().max(1) as f64;
        let offset_mean = sums.offset_sum as f64 / events;
        let offset_variance = (sums.offset_squares as f64 / events - offset_mean.powi(2)).max(0.0);
        let demanded = (self.covered + sums.jumps).max(1) as f64;
        [
            (1.0 + events / self.seconds.max(1e-3)).log2(),
            offset_mean / 1024.0,
            offset_variance.sqrt() / 1024.0,
            (1.0 + sums.distance_sum as f64 / events).log2(),
            f64::from(readahead.0.max(1)).log2(),
            sums.jumps as f64 / events,
            (demanded / sums.jumps.max(1) as f64).min(LONGEST_RUN).log2(),
            self.backward as f64 / demanded,
            sums.faults as f64 / events,
            ((1.0 + sums.fetched as f64) / demanded).log2(),
            (1.0 + latency_us.unwrap_or(USUAL_LATENCY_US)).log2(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readahead_does_not_move_the_work_and_opposite_scans_add_up() {
        let scan = Manner { access: Access::Mapped, pattern: Pattern::Scan };
        let work = |fetched| {
            let mut interval = Interval::default();
            interval.add(&Counters { forward: 500, backward: 20, fetched, ..Counters::default() }, true);
            interval.add(&Counters { backward: 300, fetched, ..Counters::default() }, true);
            interval.work(scan)
        };
        assert_eq!((work(800), work(80_000)), (780, 780));
    }

    #[test]
    fn an_empty_interval_has_finite_features() {
        assert!(Interval::default().features(KiB(0), None).iter().all(|feature| feature.is_finite()));
    }
}
