//! Slurm's jobs among this node's processes. Each step hangs under a slurmstepd of root's, which names the job
//! in its title, whatever plugin tracks processes.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::process::{Stat, numbered};
use crate::{Process, read_text};

/// Listing the node's processes may take one part in this many of the time.
const LISTING_PACE: u32 = 2000;
const SHORTEST_LISTING_GAP: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub job: u32,
    pub daemon: Process,
}

impl Step {
    /// The step that started a process. Unlike its environment, this is not the process's to choose.
    pub fn of(process: Process) -> Option<Step> {
        let parent = |stat: &Stat| Stat::of(stat.parent).ok();
        std::iter::successors(Stat::of(process.pid).ok(), parent)
            .find_map(|stat| Step::led_by(stat.process.pid))
    }

    fn led_by(pid: u32) -> Option<Step> {
        let daemon = is_step_daemon(pid).then(|| Process::find(pid).ok())??;
        let title = daemon.command().ok()?.join(" ".as_ref());
        Some(Step { job: job_in_title(title.to_str()?)?, daemon })
    }
}

/// By the real user, which a set-user-id program under a false name does not have.
fn is_step_daemon(pid: u32) -> bool {
    let is_roots = |status: String| status.lines().any(|line| line.starts_with("Uid:\t0\t"));
    read_text(format!("/proc/{pid}/comm")).is_ok_and(|name| name.trim_end() == "slurmstepd")
        && read_text(format!("/proc/{pid}/status")).is_ok_and(is_roots)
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
            let listed = numbered(Path::new("/proc")).unwrap_or_default();
            // Only the listing is paced: the looks end by themselves.
            self.due = Some(started + (started.elapsed() * LISTING_PACE).max(SHORTEST_LISTING_GAP));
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
    use super::job_in_title;

    #[test]
    fn a_title_names_its_job() {
        assert_eq!(job_in_title("slurmstepd: [41.batch]"), Some(41));
        assert_eq!(job_in_title("slurmstepd: [7.0 stepmgr]"), Some(7));
        assert_eq!(job_in_title("/usr/sbin/slurmstepd infinity"), None);
    }
}
