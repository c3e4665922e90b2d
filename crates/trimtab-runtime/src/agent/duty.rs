//! Jobs that nobody calls for: the policy's services, and what Slurm's prolog announces.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_control::Goal;
use trimtab_host::{Target, Tree};

use super::admit::{self, Job};
use super::log;
use super::policy::{Policy, Service, Which};
use super::protocol::Terms;
use super::slurm::{self, Allocation, Facts, Lookup, Wish};

/// A duty's run ends after this long and another begins, which bounds its memory and its report.
pub const SHIFT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub enum Duty {
    Service(Service),
    Slurm(Allocation),
}

/// Why a duty has no job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Idle {
    /// It is tried again.
    Absent(String),
    /// Its worker was ended before the job had a process. It is tried again at once.
    Interrupted,
    /// It is dropped. A job that simply is not to be tuned has no cause to log.
    Over(Option<String>),
}

impl Duty {
    pub fn slurm_job(&self) -> Option<u32> {
        if let Duty::Slurm(allocation) = self { Some(allocation.job) } else { None }
    }

    pub fn uid(&self) -> u32 {
        if let Duty::Slurm(allocation) = self { allocation.uid } else { 0 }
    }

    pub fn job(&self, policy: &Policy) -> Result<Job, Idle> {
        let mut job = match self {
            Duty::Service(service) => service_job(policy, service)?,
            Duty::Slurm(allocation) => slurm_job(policy, allocation)?,
        };
        job.command = vec![self.to_string().into()];
        Ok(job)
    }
}

impl fmt::Display for Duty {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Duty::Service(Service { which: Which::Unit(name), .. }) => out.write_str(name),
            Duty::Service(Service { which: Which::Cgroup(path), .. }) => write!(out, "{}", path.display()),
            Duty::Slurm(allocation) => write!(out, "Slurm job {}", allocation.job),
        }
    }
}

fn terms(goal: Goal, max_slowdown: Option<f64>, observe: bool) -> Terms {
    Terms { goal, cpu: goal != Goal::Time, max_slowdown, observe, ..Terms::default() }
}

fn service_job(policy: &Policy, service: &Service) -> Result<Job, Idle> {
    let target = match &service.which {
        Which::Unit(name) => Target::unit(name),
        Which::Cgroup(path) => Target::find_cgroup(path),
    };
    let target = target.map_err(|error| Idle::Absent(error.to_string()))?;
    if !Tree::new(target.clone()).is_running() {
        return Err(Idle::Absent("it has no process".into()));
    }
    let terms = terms(service.goal, service.max_slowdown.map(|share| share.0), service.observe);
    let plan = admit::plan(policy, &terms).map_err(|rejection| Idle::Absent(rejection.cause))?;
    Ok(Job { plan, command: Vec::new(), target, warnings: Vec::new() })
}

fn slurm_job(policy: &Policy, allocation: &Allocation) -> Result<Job, Idle> {
    let mut warnings = Vec::new();
    let mut facts = match slurm::look_up(allocation.job) {
        Lookup::Found(facts) => facts,
        Lookup::Ended => return Err(Idle::Over(None)),
        // Older Slurms do not tell a prolog the comment, in which the job may have opted out.
        Lookup::Unknown(cause) if allocation.comment.is_none() => return Err(Idle::Absent(cause)),
        Lookup::Unknown(cause) => {
            warnings.push(format!("the job's nodes and time limit are not known: {cause}"));
            Facts::default()
        }
    };
    facts.partition = facts.partition.or_else(|| allocation.partition.clone());
    let comment = facts.comment.as_ref().or(allocation.comment.as_ref());
    let goal = [policy.slurm.goal]
        .into_iter()
        .chain(policy.goals.iter().copied())
        .find(|goal| policy.goals.contains(goal));
    let observing = Terms { goal: goal.unwrap_or_default(), observe: true, ..Terms::default() };
    let plan_for = |terms: &Terms| admit::plan(policy, terms).map_err(|rejection| rejection.cause);
    let wish = comment.map_or(Ok(None), |comment| Wish::in_comment(comment));
    let wished = match wish
        .map(|wish| wish.unwrap_or_else(|| policy.slurm.default_wish(facts.partition.as_deref())))
    {
        Ok(Wish::Off) => return Err(Idle::Over(None)),
        Ok(Wish::Observe) => plan_for(&observing),
        Ok(Wish::Tune { goal, max_slowdown }) => plan_for(&terms(goal, max_slowdown, false)),
        Err(cause) => Err(cause),
    };
    // A wish that cannot be read may have been to opt out, so nothing is changed. The report tells its user why.
    let observed = |cause: String| {
        log(format_args!("Slurm job {} is not tuned: {cause}", allocation.job));
        warnings.push(format!("the job was only observed: {cause}"));
        plan_for(&observing)
    };
    let plan = wished.or_else(observed).map_err(|cause| Idle::Over(Some(cause)))?;
    let target = Target::SlurmJob(allocation.job).owned_by(allocation.uid);
    let mut job = Job { plan, command: Vec::new(), target, warnings };
    job.under_slurm(policy, allocation.job, &facts);
    Ok(job)
}
