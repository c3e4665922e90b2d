//! The sums of a group of runs.

use std::cmp::Reverse;

use serde::Serialize;

use crate::fleet::run::Run;
use crate::fleet::{grouped, median};
use crate::summary::Label;

#[derive(Debug, Serialize)]
pub struct Tally {
    pub runs: usize,
    pub nodes: usize,
    /// The time in which a node had a run, summed over the nodes.
    pub node_seconds: f64,
    pub failed: usize,
    pub unrestored: usize,
    pub energy: Energy,
    pub gains: Gains,
}

/// A sum to which no run adds is absent, never zero.
#[derive(Debug, Serialize)]
pub struct Energy {
    pub measured_j: Option<f64>,
    pub estimated_j: Option<f64>,
    pub unmetered_runs: usize,
    /// Measured runs that overlap another on their node.
    pub overlapping_runs: usize,
}

#[derive(Debug, Serialize)]
pub struct Gains {
    /// The runs with a measured gain from readahead, and the median of those gains.
    pub readahead_runs: usize,
    pub readahead_ratio: Option<f64>,
    /// The same for runs that count no work of their own.
    pub estimated_readahead_runs: usize,
    pub estimated_readahead_ratio: Option<f64>,
    /// The runs with an estimate against CPUs at race, and their sums over what race would have taken.
    pub cpu_runs: usize,
    pub estimated_time_ratio: Option<f64>,
    pub estimated_energy_ratio: Option<f64>,
}

impl Tally {
    /// The runs are in the order of time.
    pub fn of(runs: &[&Run]) -> Tally {
        let all = || runs.iter().copied();
        let count = |holds: fn(&Run) -> bool| all().filter(|run| holds(run)).count();
        let joules = |label| {
            let labelled = all().filter_map(|run| run.energy.as_ref()).filter(|energy| energy.label == label);
            labelled.map(|energy| energy.joules).reduce(|sum, joules| sum + joules)
        };
        let against_race = |part: fn(&Run) -> Option<(f64, f64)>| {
            let parts = all().filter_map(part).map(|(amount, ratio)| (amount, amount / ratio));
            let (sum, at_race) = parts.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
            (at_race > 0.0).then(|| sum / at_race)
        };
        let [readahead, estimated_readahead] = [Label::Measured, Label::Estimated].map(|label| {
            let gains = all().filter_map(|run| run.readahead_gain).filter(|gain| gain.label == label);
            gains.map(|gain| gain.ratio).collect::<Vec<f64>>()
        });
        let by_node = grouped(all(), |run| &run.node);
        Tally {
            runs: runs.len(),
            nodes: by_node.len(),
            node_seconds: by_node.values().map(|runs| busy_seconds(runs)).sum(),
            failed: count(Run::failed),
            unrestored: count(|run| !run.restored),
            energy: Energy {
                measured_j: joules(Label::Measured),
                estimated_j: joules(Label::Estimated),
                unmetered_runs: count(|run| run.energy.is_none()),
                overlapping_runs: count(|run| run.shares_meter),
            },
            gains: Gains {
                readahead_runs: readahead.len(),
                readahead_ratio: median(readahead),
                estimated_readahead_runs: estimated_readahead.len(),
                estimated_readahead_ratio: median(estimated_readahead),
                cpu_runs: count(|run| run.estimated_time_ratio.is_some()),
                estimated_time_ratio: against_race(|run| Some((run.seconds, run.estimated_time_ratio?))),
                estimated_energy_ratio: against_race(|run| {
                    Some((run.energy.as_ref()?.joules, run.estimated_energy_ratio?))
                }),
            },
        }
    }

    pub fn urgency(&self) -> impl Ord + use<> {
        urgency(self.unrestored > 0, self.failed > 0, self.node_seconds)
    }
}

/// The key of every list's order. The bits of positive floats sort as they do.
pub fn urgency(unrestored: bool, failed: bool, seconds: f64) -> Reverse<(bool, bool, u64)> {
    Reverse((unrestored, failed, seconds.abs().to_bits()))
}

/// The time that one node's runs cover. They are in the order of time.
pub fn busy_seconds(runs: &[&Run]) -> f64 {
    let (mut busy, mut end_s) = (0.0, f64::MIN);
    for run in runs {
        busy += if run.began_before(end_s) { (run.end_s() - end_s).max(0.0) } else { run.seconds };
        end_s = end_s.max(run.end_s());
    }
    busy
}
