//! Does for a duty what a caller does: finds the job's counter, and says when the job is over.

use std::time::{Duration, Instant};

use trimtab_host::Tree;
use trimtab_host::cpu::CpuSet;
use trimtab_host::slurm::cpus_of_steps;

use super::admit::{self, Job};
use super::duty::SHIFT;
use super::worker::HEARTBEAT;
use crate::live::{Live, Pace};

pub struct Watch {
    tree: Tree,
    began: Instant,
    due: Instant,
    pace: Pace,
    has_counter: bool,
    /// Those that are tuned. When a later step brings others, the run ends and another begins.
    cpus: Option<CpuSet>,
}

impl Watch {
    pub fn new(job: &Job) -> Watch {
        let (now, pace) = (Instant::now(), Pace::new(Duration::from_secs(2), 0.0002));
        let cpus = job.plan.cpus.clone().filter(|_| job.plan.cpu.tune);
        Watch { tree: Tree::new(job.target.clone()), began: now, due: now, pace, has_counter: false, cpus }
    }

    pub fn until_due(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    pub fn goes_on(&mut self, live: &mut Live) -> bool {
        if !self.until_due().is_zero() {
            return true;
        }
        let runs = self.pace.run(|| {
            if !self.has_counter {
                let counter = self.tree.processes().iter().find_map(|process| admit::counter_of(*process));
                self.has_counter = counter.is_some();
                live.add_task(counter, None);
            }
            self.tree.is_running()
                && self.cpus.as_ref().is_none_or(|cpus| cpus.covers(&cpus_of_steps(&mut self.tree)))
        });
        self.due = Instant::now() + self.pace.interval().min(HEARTBEAT * 4);
        runs && self.began.elapsed() < SHIFT
    }
}
