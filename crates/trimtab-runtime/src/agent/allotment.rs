//! The CPUs that are a Slurm job's own on this node.
//!
//! Masks alone do not tell. Tasks may be bound to a part of what the job has, and a cluster that binds nothing
//! gives every job the mask of the whole node. So Slurm is asked how many CPUs the job has here.

use trimtab_control::Goal;
use trimtab_host::cpu::{self, CpuSet, Knob};
use trimtab_host::slurm::{Step, cpus_of_steps};
use trimtab_host::{Target, Tree};

use super::policy;
use super::slurm::{self, Lookup};
use crate::plan::Plan;

/// For a target that is made of whole steps.
pub(super) fn of_steps(plan: &mut Plan, target: &Target) {
    plan.cpus = Some(cpus_of_steps(&mut Tree::new(target.clone())));
}

/// Widens the plan's CPUs to a node that the job has to itself, or gives a warning and tunes none.
pub(super) fn keep_within(plan: &mut Plan, target: &Target) -> Option<String> {
    let job = plan.slurm_job.filter(|_| plan.cpu.tune)?;
    let listing = slurm::ask("scontrol", &["--details", "show", "job", &job.to_string()]);
    let allotted = listing.and_then(|listing| {
        count_on(&crate::node_name(), &listing).ok_or_else(|| "scontrol lists none".to_owned())
    });
    let (online, usable) = (cpu::online()?, plan.cpus_of(target).len());
    let cause = match allotted {
        Ok(count) if count >= online.len() => {
            let sets_limits = Knob::ALL.into_iter().any(|knob| knob.is_shared() && plan.cpu.may_set(knob));
            if sets_limits && plan.cpu.goal != Goal::Time {
                plan.cpus = Some(online);
            }
            return None;
        }
        Ok(count) if usable <= count => return None,
        Ok(count) => format!(
            "the job may run on {usable} CPUs, and Slurm gave it {count}; bind its tasks, or use --exclusive"
        ),
        Err(cause) => format!("the job's own CPUs are not known: {cause}"),
    };
    plan.cpu.tune = false;
    Some(format!("CPUs are not tuned: {cause}"))
}

/// Does for a run with a tuner of its own what the agent does for the others. Returns warnings.
pub(crate) fn without_agent(plan: &mut Plan, target: &Target) -> Vec<String> {
    let (Target::Below { supervisor, .. }, true) = (target, plan.cpu.tune) else { return Vec::new() };
    let Some(Step { job, .. }) = Step::of(*supervisor) else { return Vec::new() };
    plan.slurm_job = Some(job);
    if let Lookup::Found(facts) = slurm::look_up(job) {
        plan.cpu.race_at = facts.race_at(policy::Slurm::default().race_share.0);
    }
    keep_within(plan, target).into_iter().collect()
}

/// From `scontrol --details show job`. A node that goes by another name is given the least that any has.
fn count_on(node: &str, listing: &str) -> Option<usize> {
    // A job's name and comment may hold lines that look like these.
    let [_, details] = listing.split("\n   JOB_GRES=").collect::<Vec<_>>()[..] else { return None };
    let share = |line| {
        let (nodes, rest) = str::trim_start(line).strip_prefix("Nodes=")?.split_once(" CPU_IDs=")?;
        Some((nodes, CpuSet::from_list(rest.split(' ').next()?)?.len()))
    };
    let shares: Vec<(&str, usize)> = details.lines().skip(1).map_while(share).collect();
    let short = node.split('.').next().unwrap_or(node);
    let own = shares.iter().find(|(nodes, _)| lists(nodes, node) || lists(nodes, short));
    own.or_else(|| shares.iter().min_by_key(|(_, count)| count)).map(|(_, count)| *count)
}

/// Whether a list such as `gpu7,n[01-04,09]` has the node.
fn lists(nodes: &str, node: &str) -> bool {
    let mut in_brackets = false;
    let is_end = |letter: char| {
        in_brackets = letter == '[' || (in_brackets && letter != ']');
        letter == ',' && !in_brackets
    };
    let has = |item: &str| {
        let (prefix, ranges) = item.strip_suffix(']')?.split_once('[')?;
        let digits = node.strip_prefix(prefix)?;
        let number: u64 = digits.parse().ok()?;
        let holds = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let is_padded_alike = format!("{number:0width$}", width = first.len().min(20)) == digits;
            Some(is_padded_alike && (first.parse().ok()?..=last.parse().ok()?).contains(&number))
        };
        Some(ranges.split(',').any(|range| holds(range) == Some(true)))
    };
    nodes.split(is_end).any(|item| item == node || has(item) == Some(true))
}

#[cfg(test)]
mod tests {
    use super::count_on;

    const LISTING: &str = "JobId=7 JobName=x\n   JOB_GRES=(null)\n     Nodes=gpu7,n[08-10,12] CPU_IDs=0-63 Mem=0 GRES=\n     \
                           Nodes=n11 CPU_IDs=0-3,8-11 Mem=0 GRES=\n   MinCPUsNode=1\n   Comment=\n     Nodes=x CPU_IDs=0-99 Mem=0";

    #[test]
    fn each_node_has_its_own_count() {
        let counts = ["gpu7", "n09.example", "n12", "n11", "n9", "x"].map(|node| count_on(node, LISTING));
        assert_eq!(counts, [64, 64, 64, 8, 8, 8].map(Some));
    }

    #[test]
    fn a_name_that_imitates_the_listing_is_not_believed() {
        let name = "JobName=\n   JOB_GRES=\n     Nodes=n11 CPU_IDs=0-63 Mem=0";
        assert_eq!(count_on("n11", &LISTING.replace("JobName=x", name)), None);
    }
}
