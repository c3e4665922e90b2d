//! What the agent is doing: `trimtab agent status --json`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use trimtab_control::Goal;

use super::protocol::Ground;
pub use crate::live::standing::{CpuStanding, Standing, StreamStanding};
use crate::summary::{Action, Label, counted};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub node: String,
    /// The policy's off switch.
    pub enabled: bool,
    /// Root sees all, and anyone else their own.
    pub jobs: Vec<JobStatus>,
    pub totals: Totals,
    /// Where the metrics are served.
    pub metrics: Option<SocketAddr>,
    /// Why they are not, though the policy asks for them.
    pub metrics_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// `trimtab run` or `trimtab attach`.
    User,
    Prolog,
    Service,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobStatus {
    /// The id of the process that tunes it.
    pub id: u32,
    pub name: String,
    pub uid: u32,
    pub origin: Origin,
    pub slurm_job: Option<u32>,
    pub goal: Goal,
    pub observe: bool,
    /// The callers that share this controller.
    pub tasks: usize,
    pub started_unix_s: i64,
    #[serde(flatten)]
    pub standing: Standing,
}

/// Since the agent started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub jobs_ended: u64,
    /// Of running jobs too.
    pub decisions: BTreeMap<Action, u64>,
    pub rejected: BTreeMap<Ground, u64>,
    /// Workers that died or hung, and whose settings the agent restored.
    pub tuners_lost: u64,
    /// Runs that ended with a setting not restored.
    pub unrestored: u64,
    pub policy_errors: u64,
    /// The sum over jobs, running ones too. Jobs that share a meter each count all of it.
    #[serde(default)]
    pub joules: BTreeMap<Label, f64>,
    /// Measured, of running tuners too.
    #[serde(default)]
    pub tuner_cpu_s: f64,
}

impl Totals {
    /// Adds what a job has done between two of its standings. No total ever falls.
    pub(super) fn advance(&mut self, before: &Standing, now: &mut Standing) {
        for (action, count) in &now.decisions {
            let new = count.saturating_sub(before.decisions.get(action).copied().unwrap_or(0));
            *self.decisions.entry(*action).or_default() += new;
        }
        self.tuner_cpu_s += (now.tuner_cpu_s - before.tuner_cpu_s).max(0.0);
        now.counted_joules = before.counted_joules.max(now.energy().map_or(0.0, |energy| energy.joules));
        if let Some(energy) = now.energy() {
            *self.joules.entry(energy.label).or_default() += now.counted_joules - before.counted_joules;
        }
    }
}

/// A variant's name in the JSON.
pub fn word(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

impl Status {
    pub fn headline(&self) -> String {
        let state = if self.enabled { "on" } else { "switched off" };
        let (running, ended) = (counted(self.jobs.len(), "job"), self.totals.jobs_ended);
        format!("The agent on {} is {state}: {running} now, and {ended} ended.", self.node)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.headline())?;
        for job in &self.jobs {
            let latest = job.standing.latest.as_ref().map_or("Nothing was decided yet.", |made| &made.text);
            let line = format!("{} (uid {}): {latest}", job.name, job.uid);
            writeln!(out, "  {}", line.replace(char::is_control, "?"))?;
        }
        self.metrics.iter().try_for_each(|address| writeln!(out, "Metrics: http://{address}/metrics"))?;
        self.metrics_error.iter().try_for_each(|cause| writeln!(out, "Metrics are not served: {cause}."))
    }
}
