//! A job's nodes, compared with each other.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::tally::{Tally, busy_seconds};
use crate::fleet::run::{CPU, Run};
use crate::fleet::{grouped, median};

/// A straggler is behind the others' median by both of these.
const STRAGGLING_SHARE: f64 = 0.05;
const STRAGGLING_S: f64 = 0.1;

#[derive(Debug, Serialize)]
pub struct Job {
    pub slurm_job: Option<u32>,
    /// The one that ran on the most nodes. Nodes are compared in it alone, since one may run more steps.
    pub program: String,
    pub started: String,
    /// From the first start to the last end.
    pub seconds: f64,
    #[serde(flatten)]
    pub tally: Tally,
    pub straggler: Option<Straggler>,
    pub disagreements: Vec<Disagreement>,
}

#[derive(Debug, Serialize)]
pub struct Straggler {
    pub node: String,
    pub seconds: f64,
    /// The median.
    pub others_seconds: f64,
    /// MPI ranks end together, so the slow node is the one that waits least.
    pub without_mpi_waits: bool,
}

#[derive(Debug, Serialize)]
pub struct Disagreement {
    pub subject: String,
    /// The commonest first.
    pub sides: Vec<Side>,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub value: String,
    pub nodes: Vec<String>,
}

type ByNode<'a> = BTreeMap<&'a String, Vec<&'a Run>>;

impl Job {
    /// There is at least one run, and they are in the order of time.
    pub fn of(slurm_job: Option<u32>, runs: &[&Run]) -> Job {
        let programs = grouped(runs.iter().copied(), |run| &run.program).into_iter();
        let programs = programs.map(|(program, runs)| (program.clone(), grouped(runs, |run| &run.node)));
        let size = |nodes: &ByNode| {
            (nodes.len(), nodes.values().flatten().map(|run| run.seconds).sum::<f64>().abs().to_bits())
        };
        let (program, nodes) = programs.max_by_key(|(_, nodes)| size(nodes)).unwrap_or_default();
        let ends = runs.iter().map(|run| (run.start_s - runs[0].start_s) as f64 + run.seconds);
        Job {
            slurm_job,
            program,
            started: runs[0].started.clone(),
            seconds: ends.fold(0.0, f64::max),
            tally: Tally::of(runs),
            straggler: straggler(&nodes),
            disagreements: disagreements(&nodes),
        }
    }
}

fn straggler(nodes: &ByNode) -> Option<Straggler> {
    let without_mpi_waits = nodes.values().flatten().all(|run| run.waited_s.is_some());
    let worked = |runs: &[&Run]| {
        let waits = runs.iter().filter_map(|run| run.waited_s).filter(|_| without_mpi_waits);
        (busy_seconds(runs) - waits.sum::<f64>()).max(0.0)
    };
    let mut times: Vec<(&String, f64)> = nodes.iter().map(|(node, runs)| (*node, worked(runs))).collect();
    times.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (node, seconds) = times.pop()?;
    let others_seconds = median(times.iter().map(|(_, seconds)| *seconds))?;
    (seconds - others_seconds >= STRAGGLING_S.max(STRAGGLING_SHARE * others_seconds)).then(|| Straggler {
        node: node.clone(),
        seconds,
        others_seconds,
        without_mpi_waits,
    })
}

/// Each node's longest run speaks for it. A node that never read in some manner has no say on that readahead.
fn disagreements(nodes: &ByNode) -> Vec<Disagreement> {
    let mut votes: BTreeMap<&str, BTreeMap<&str, Vec<&String>>> = BTreeMap::new();
    for run in nodes.values().filter_map(|runs| runs.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))) {
        let settings = run.settings.iter().map(|(subject, value)| (subject.as_str(), value.as_str()));
        let untuned = (!run.settings.contains_key(CPU)).then_some((CPU, "untuned"));
        for (subject, value) in settings.chain(untuned) {
            votes.entry(subject).or_default().entry(value).or_default().push(&run.node);
        }
    }
    let side = |(value, nodes): (&str, Vec<&String>)| Side {
        value: value.to_owned(),
        nodes: nodes.into_iter().cloned().collect(),
    };
    let split = votes.into_iter().filter(|(_, sides)| sides.len() > 1).map(|(subject, sides)| {
        let mut sides: Vec<Side> = sides.into_iter().map(side).collect();
        sides.sort_by_key(|side| Reverse(side.nodes.len()));
        Disagreement { subject: subject.to_owned(), sides }
    });
    split.collect()
}
