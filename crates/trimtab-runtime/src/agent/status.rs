//! What the agent is doing: `trimtab agent status --json`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use trimtab_control::Goal;

use super::protocol::Ground;
pub use crate::live::standing::{CpuStanding, Standing, StreamStanding};
use crate::summary::{Action, counted};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub node: String,
    /// The policy's off switch.
    pub enabled: bool,
    /// Root sees all, and anyone else their own.
    pub jobs: Vec<JobStatus>,
    pub totals: Totals,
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
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.enabled { "on" } else { "switched off" };
        let (running, ended) = (counted(self.jobs.len(), "job"), self.totals.jobs_ended);
        writeln!(out, "The agent on {} is {state}: {running} now, and {ended} ended.", self.node)?;
        for job in &self.jobs {
            let latest = job.standing.latest.as_ref().map_or("Nothing was decided yet.", |made| &made.text);
            let line = format!("{} (uid {}): {latest}", job.name, job.uid);
            writeln!(out, "  {}", line.replace(char::is_control, "?"))?;
        }
        Ok(())
    }
}
