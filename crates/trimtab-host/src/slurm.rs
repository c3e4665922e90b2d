//! Slurm's jobs among this node's processes. Each step hangs under a slurmstepd of root's, which names the job
//! in its title, whatever plugin tracks processes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::cpu::CpuSet;
use crate::process::{Stat, numbered, own_cpu_time};
use crate::tree::Children;
use crate::{Process, Tree, read_text};

/// Listing the node's processes may take one part in this many of the time.
const LISTING_PACE: u32 = 2000;
const SHORTEST_LISTING_GAP: Duration = Duration::from_millis(250);
const LONGEST_LISTING_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub job: u32,
    pub daemon: Process,
}

impl Step {
    /// The step that started a process. Unlike its environment, this is not the process's to choose.
    pub fn of(process: Process) -> Option<Step> {
        lineage(process).find_map(|stat| Step::led_by(stat.process.pid))
    }

    /// The tasks that still run. All are forked before any of them starts its program.
    pub fn tasks(self) -> Vec<Process> {
        Children::new().of(self.daemon).into_iter().filter(|task| task.is_alive()).collect()
    }

    /// The task that a process is, or descends from.
    pub fn task_of(self, process: Process) -> Option<Process> {
        lineage(process).find(|stat| stat.parent == self.daemon.pid).map(|stat| stat.process)
    }

    fn led_by(pid: u32) -> Option<Step> {
        let daemon = is_step_daemon(pid).then(|| Process::find(pid).ok())??;
        let title = daemon.command().ok()?.join(" ".as_ref());
        Some(Step { job: job_in_title(title.to_str()?)?, daemon })
    }
}

fn lineage(process: Process) -> impl Iterator<Item = Stat> {
    std::iter::successors(Stat::of(process.pid).ok(), |stat| Stat::of(stat.parent).ok())
}

/// The CPUs of a job's steps, including those of tasks that have yet to start: each task is told of all the
/// bindings on its node.
pub fn cpus_of_steps(tree: &mut Tree) -> CpuSet {
    let of = |process: &Process| {
        let text = |name| process.variable(name).and_then(|text| text.into_string().ok());
        let bindings = text("SLURM_CPU_BIND_TYPE").zip(text("SLURM_CPU_BIND_LIST"));
        let bound = bindings.and_then(|(kind, list)| bound_cpus(&kind, &list));
        // A process can say anything in its environment, but cannot leave its cpuset.
        let allowed = |bound: CpuSet| match cpuset_of(*process) {
            Some(cpuset) => bound.iter().filter(|cpu| cpuset.contains(*cpu)).collect(),
            None => bound,
        };
        [CpuSet::of_thread(process.pid).ok(), bound.map(allowed)]
    };
    let tasks = tree.processes().iter().filter(|process| !is_step_daemon(process.pid));
    let sets: BTreeSet<CpuSet> = tasks.flat_map(of).flatten().collect();
    sets.iter().flat_map(CpuSet::iter).collect()
}

fn cpuset_of(process: Process) -> Option<CpuSet> {
    let name = read_text(process.path("cpuset")).ok()?;
    let name = name.trim_end();
    let files = [format!("{name}/cpuset.cpus.effective"), format!("/cpuset{name}/cpuset.effective_cpus")];
    files.iter().find_map(|file| CpuSet::from_list(&read_text(format!("/sys/fs/cgroup{file}")).ok()?))
}

fn bound_cpus(kind: &str, list: &str) -> Option<CpuSet> {
    let mask = |mask: &str| {
        let words = mask.trim_start_matches("0x").as_bytes().rchunks(8).rev().map(String::from_utf8_lossy);
        CpuSet::from_hex(&words.collect::<Vec<_>>().join(","))
    };
    match kind {
        "map_cpu:" => CpuSet::from_list(list),
        "mask_cpu:" => Some(
            list.split(',').map(mask).collect::<Option<Vec<_>>>()?.iter().flat_map(CpuSet::iter).collect(),
        ),
        _ => None,
    }
}

/// What the job's processes have asked for with `--cpu-freq`, such as `1200000-2000000:Performance`.
pub(crate) fn frequency_requests(tree: &mut Tree) -> Vec<String> {
    let request = |process: &Process| process.variable("SLURM_CPU_FREQ_REQ")?.into_string().ok();
    tree.processes().iter().filter_map(request).filter(|request| !request.is_empty()).collect()
}

/// Whether a step has no program of its own, as while it sets frequencies at its start and at its end.
pub(crate) fn has_step_in_transit(job: u32) -> bool {
    let in_transit = |daemon: &Process| {
        Step { job, daemon: *daemon }.tasks().iter().all(|task| is_named_slurmstepd(task.pid))
    };
    // This one only holds the job's cgroup.
    let is_extern =
        |daemon: &Process| read_text(daemon.path("cmdline")).is_ok_and(|title| title.contains(".extern"));
    Steps::default().daemons(job).iter().any(|daemon| !is_extern(daemon) && in_transit(daemon))
}

fn is_named_slurmstepd(pid: u32) -> bool {
    read_text(format!("/proc/{pid}/comm")).is_ok_and(|name| name.trim_end() == "slurmstepd")
}

/// By the real user, which a set-user-id program under a false name does not have.
fn is_step_daemon(pid: u32) -> bool {
    let is_roots = |status: String| status.lines().any(|line| line.starts_with("Uid:\t0\t"));
    is_named_slurmstepd(pid) && read_text(format!("/proc/{pid}/status")).is_ok_and(is_roots)
}

fn job_in_title(title: &str) -> Option<u32> {
    title.strip_prefix("slurmstepd: [")?.split('.').next()?.parse().ok()
}

/// Follows the steps of one job.
#[derive(Clone, Debug, Default)]
pub(crate) struct Steps {
    /// How often each process has been looked at. A young one may yet become a slurmstepd.
    looks: BTreeMap<u32, u8>,
    daemons: Vec<Process>,
    due: Option<Instant>,
}

impl Steps {
    const LOOKS: u8 = 8;

    pub fn daemons(&mut self, job: u32) -> &[Process] {
        let started = Instant::now();
        if self.due.is_none_or(|due| started >= due) {
            self.daemons.retain(|daemon| daemon.is_alive());
            let before = std::mem::take(&mut self.looks);
            let cpu_time = own_cpu_time();
            let listed = numbered(Path::new("/proc")).unwrap_or_default();
            // Only the listing is paced: the looks end by themselves.
            let gap = own_cpu_time().saturating_sub(cpu_time) * LISTING_PACE;
            self.due = Some(started + gap.clamp(SHORTEST_LISTING_GAP, LONGEST_LISTING_GAP));
            for pid in listed {
                let looks = before.get(&pid).copied().unwrap_or(0);
                let step = (looks < Steps::LOOKS).then(|| Step::led_by(pid)).flatten();
                self.daemons.extend(step.filter(|step| step.job == job).map(|step| step.daemon));
                self.looks
                    .insert(pid, if step.is_some() { Steps::LOOKS } else { (looks + 1).min(Steps::LOOKS) });
            }
        }
        &self.daemons
    }
}

#[cfg(test)]
mod tests {
    use super::{bound_cpus, job_in_title};

    #[test]
    fn the_bindings_of_all_tasks_are_joined() {
        let cpus = |kind, list| bound_cpus(kind, list).map(|cpus| cpus.to_string());
        assert_eq!(cpus("mask_cpu:", "0x0000000003,0x0100000004").as_deref(), Some("0-2,32"));
        assert_eq!(cpus("map_cpu:", "4,0").as_deref(), Some("0,4"));
        assert_eq!((cpus("none", ""), cpus("mask_cpu:", "0xé1234567")), (None, None));
    }

    #[test]
    fn a_title_names_its_job() {
        assert_eq!(job_in_title("slurmstepd: [41.batch]"), Some(41));
        assert_eq!(job_in_title("slurmstepd: [7.0 stepmgr]"), Some(7));
        assert_eq!(job_in_title("/usr/sbin/slurmstepd infinity"), None);
    }
}
