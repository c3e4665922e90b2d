//! Which of a step's tasks have yet to call. A short task may end before the next one has started, and the node
//! is to have one controller and one report even so.

use std::time::{Duration, Instant};

use trimtab_host::Process;
use trimtab_host::slurm::Step;

/// From the first call. A task that has not called by then may run no trimtab at all.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Muster {
    step: Step,
    present: Vec<Process>,
    began: Instant,
}

impl Muster {
    pub fn new(step: Step, first_caller: Process) -> Muster {
        Muster { step, present: step.task_of(first_caller).into_iter().collect(), began: Instant::now() }
    }

    pub fn note(&mut self, caller: Process) {
        if self.began.elapsed() < PATIENCE {
            self.present.extend(self.step.task_of(caller));
        }
    }

    pub fn awaits_more(&self) -> bool {
        self.began.elapsed() < PATIENCE && self.step.tasks().iter().any(|task| !self.present.contains(task))
    }
}
