//! Many runs as one view, of a job or of a cluster.

mod job;
mod page;
mod tally;
mod text;

use std::path::PathBuf;

use serde::Serialize;

use super::find::{Found, Skipped, find};
use super::run::Run;
use super::{grouped, words};
use crate::summary::Label;
use crate::{Error, Result};
use job::Job;
use tally::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum View {
    Job,
    Cluster,
}

/// Every list has what is unrestored first, then what failed, then the longest.
#[derive(Debug, Serialize)]
pub struct Report {
    view: View,
    totals: Tally,
    duplicates: usize,
    skipped: Vec<Skipped>,
    jobs: Vec<Job>,
    programs: Vec<Named>,
    nodes: Vec<Named>,
    runs: Vec<Run>,
}

/// A node or a program.
#[derive(Debug, Serialize)]
struct Named {
    name: String,
    #[serde(flatten)]
    tally: Tally,
}

impl Report {
    pub fn read(places: &[PathBuf], job: Option<u32>) -> Result<Report> {
        let Found { mut runs, skipped, duplicates } = find(places)?;
        mark_shared_meters(&mut runs);
        if let Some(job) = job {
            if runs.iter().all(|run| run.slurm_job != Some(job)) {
                return Err(no_such_job(job, &runs, &skipped));
            }
            runs.retain(|run| run.slurm_job == Some(job));
        }
        let by_job = grouped(&runs, |run| run.slurm_job);
        let (programs, nodes) = (named(&runs, |run| &run.program), named(&runs, |run| &run.node));
        // Without Slurm, one run of one program on each node is taken for a job.
        let is_one_job = by_job.len() == 1
            && (runs[0].slurm_job.is_some() || (programs.len() == 1 && nodes.len() == runs.len()));
        let by_job = by_job.into_iter().filter(|(id, _)| id.is_some() || is_one_job);
        let mut jobs: Vec<Job> = by_job.map(|(id, runs)| Job::of(id, &runs)).collect();
        jobs.sort_by_key(|job| job.tally.urgency());
        let totals = Tally::of(&runs.iter().collect::<Vec<_>>());
        runs.sort_by_key(|run| tally::urgency(!run.restored, run.failed(), run.seconds));
        let view = if is_one_job { View::Job } else { View::Cluster };
        Ok(Report { view, totals, duplicates, skipped, jobs, programs, nodes, runs })
    }
}

fn named(runs: &[Run], name: fn(&Run) -> &String) -> Vec<Named> {
    let groups = grouped(runs, |run| name(run)).into_iter();
    let mut named: Vec<Named> =
        groups.map(|(name, runs)| Named { name: name.clone(), tally: Tally::of(&runs) }).collect();
    named.sort_by_key(|named| named.tally.urgency());
    named
}

/// A meter counts whole sockets, so runs that overlap on a node may each hold the same joules.
fn mark_shared_meters(runs: &mut [Run]) {
    let is_metered = |run: &Run| run.energy.as_ref().is_some_and(|energy| energy.label == Label::Measured);
    let metered = runs.iter_mut().filter(|run| is_metered(run));
    for mut runs in grouped(metered, |run| run.node.clone()).into_values() {
        let mut last_to_end = 0;
        for next in 1..runs.len() {
            if runs[next].began_before(runs[last_to_end].end_s()) {
                runs[next].shares_meter = true;
                runs[last_to_end].shares_meter = true;
            }
            if runs[next].end_s() > runs[last_to_end].end_s() {
                last_to_end = next;
            }
        }
    }
}

fn no_such_job(job: u32, runs: &[Run], skipped: &[Skipped]) -> Error {
    let known = grouped(runs.iter().filter_map(|run| run.slurm_job), |id| *id);
    let known = match words::listed(known.keys().rev().map(u32::to_string)) {
        none if none.is_empty() => "none of them ran under Slurm".to_owned(),
        some => format!("their jobs are {some}"),
    };
    let unread =
        skipped.first().map(|first| format!("; {} not read, such as {}", skipped.len(), first.line()));
    Error::Refused(format!("none of the runs is of job {job}; {known}{}", unread.unwrap_or_default()))
}
