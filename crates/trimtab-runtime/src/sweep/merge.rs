//! One sweep from the shares in a folder.
//!
//! Nodes of one kind still differ by a few percent, which would pass for the effect of the settings that each was
//! dealt. So every run is scaled by how its node did at race against the median node.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use trimtab_host::At;
use trimtab_learn::sweep::{Columns, Point, Run, SweepWriter};

use super::SweepError;
use super::shares::{Outline, Part, draft_in};
use crate::summary::counted;

const MERGED: &str = "sweep.csv";

#[derive(Debug, Default, Serialize)]
pub struct Merged {
    pub out: PathBuf,
    pub rows: usize,
    pub nodes: BTreeSet<String>,
    /// The slowest node's time at race over the fastest's, for the workload where that is largest.
    pub node_spread: f64,
    pub remaining_runs: usize,
    pub unfinished_shares: BTreeSet<usize>,
}

impl fmt::Display for Merged {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let path = self.out.display();
        writeln!(out, "{path}: {} from {}.", counted(self.rows, "row"), counted(self.nodes.len(), "node"))?;
        if self.nodes.len() > 1 {
            let percent = (self.node_spread - 1.0) * 100.0;
            writeln!(
                out,
                "At race their times differ by up to {percent:.1}% (measured), so times and energies are scaled to the median node."
            )?;
        }
        if self.remaining_runs > 0 {
            let shares: Vec<String> = self.unfinished_shares.iter().map(usize::to_string).collect();
            let (runs, shares) = (counted(self.remaining_runs, "run"), shares.join(","));
            writeln!(
                out,
                "The sweep lacks {runs}. Submit the same command with --array={shares}, and merge again."
            )?;
        }
        writeln!(out, "Next: trimtab train {path} --out MODEL")
    }
}

#[derive(Clone, Copy)]
struct Cost {
    time_s: f64,
    energy_j: Option<f64>,
}

impl Cost {
    fn of(point: &Point) -> Cost {
        Cost { time_s: point.time_s, energy_j: point.energy_j }
    }

    fn median(costs: impl Iterator<Item = Cost> + Clone) -> Option<Cost> {
        let middle = |mut values: Vec<f64>| {
            values.sort_by(f64::total_cmp);
            Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
        };
        let time_s = middle(costs.clone().map(|cost| cost.time_s).collect())?;
        Some(Cost { time_s, energy_j: middle(costs.filter_map(|cost| cost.energy_j).collect()) })
    }

    fn scaled(self, from: Cost, to: Cost) -> Cost {
        let energy_j = || Some(self.energy_j? * (to.energy_j? / from.energy_j?));
        Cost { time_s: self.time_s * (to.time_s / from.time_s), energy_j: energy_j() }
    }
}

pub fn merge(folder: &Path) -> Result<Merged, SweepError> {
    let outline = Outline::read(folder)?;
    let parts = Part::all(folder, &outline, |_| true)?;
    let mut merged = Merged { out: folder.join(MERGED), node_spread: 1.0, ..Merged::default() };
    let runs: Vec<Run> =
        outline.workloads.iter().flat_map(|name| merged.gather(name, &outline, &parts)).collect();
    if runs.is_empty() {
        return Err(SweepError::Unavailable(format!("no share in {} has a run yet", folder.display())));
    }
    let counters: BTreeSet<&String> = parts.iter().flat_map(|part| &part.sweep.counters).collect();
    let columns = Columns { knobs: outline.knobs.clone(), counters: counters.into_iter().cloned().collect() };
    let draft = draft_in(folder)?;
    let mut writer = SweepWriter::open(draft.path(), &columns)?;
    runs.iter().try_for_each(|run| writer.append(run))?;
    draft.persist(&merged.out).map_err(|failed| failed.error).at(&merged.out)?;
    Ok(Merged { rows: runs.len(), ..merged })
}

impl Merged {
    /// One workload's rows, noting what they lack.
    fn gather(&mut self, name: &str, outline: &Outline, parts: &[Part]) -> Vec<Run> {
        let races: Vec<(&Part, &Point)> =
            parts.iter().filter_map(|part| Some((part, part.at(name, outline.race())?))).collect();
        let of_node = |node: &str| {
            Cost::median(races.iter().filter(|(part, _)| part.node == node).map(|(_, race)| Cost::of(race)))
        };
        let nodes: BTreeMap<&str, Cost> =
            races.iter().filter_map(|(part, _)| Some((part.node.as_str(), of_node(&part.node)?))).collect();
        let times = || nodes.values().map(|cost| cost.time_s);
        self.node_spread =
            self.node_spread.max(times().fold(0.0, f64::max) / times().fold(f64::MAX, f64::min));
        self.nodes.extend(nodes.keys().map(|node| (*node).to_owned()));
        let typical = Cost::median(nodes.values().copied());
        let row = |part: &Part, point: &Point, values: &[f64], cost: Cost| Run {
            workload: name.to_owned(),
            group: part.workload(name).map(|workload| workload.group.clone()),
            values: values.to_vec(),
            time_s: cost.time_s,
            energy_j: cost.energy_j,
            instructions: point.instructions,
            counters: (part.sweep.counters.iter().zip(&point.counters))
                .filter_map(|(counter, rate)| Some((counter.clone(), (*rate)?)))
                .collect(),
        };
        let at_race =
            races.first().zip(typical).map(|((part, race), cost)| row(part, race, outline.race(), cost));
        let mut rows = Vec::from_iter(at_race);
        for share in 1..=outline.shares {
            for values in outline.dealt_to(share) {
                let mut lacking = outline.repeats;
                for (part, _) in races.iter().filter(|(part, _)| part.share == share) {
                    let Some((point, typical)) = part.at(name, values).zip(typical) else { continue };
                    rows.push(row(
                        part,
                        point,
                        values,
                        Cost::of(point).scaled(nodes[part.node.as_str()], typical),
                    ));
                    lacking = lacking.saturating_sub(point.repeats);
                }
                self.remaining_runs += lacking;
                self.unfinished_shares.extend((lacking > 0).then_some(share));
            }
        }
        rows
    }
}
