//! Whether other programs are using the job's CPUs. A job with no cpuset may use every CPU, but so may the others.

use trimtab_host::cpu::{Processors, Reading};

const WINDOW_SECONDS: f64 = 3.0;
/// Others may keep this share of the job's CPUs busy, or half of one CPU if that is more.
const TOLERATED_SHARE: f64 = 0.1;

#[derive(Debug, Default)]
pub struct Crowd {
    /// A time, and the CPU time that others had used by then.
    last: Option<(f64, f64)>,
    pub is_present: bool,
}

impl Crowd {
    pub fn watch(&mut self, processors: &mut dyn Processors, now: &Reading, cpus: usize) {
        if self.last.is_some_and(|(then, _)| now.seconds - then < WINDOW_SECONDS) {
            return;
        }
        let Some(others) = processors.busy_seconds().map(|busy| busy - now.cpu_seconds) else { return };
        if let Some((then, before)) = self.last.replace((now.seconds, others)) {
            self.is_present =
                (others - before) / (now.seconds - then) > (TOLERATED_SHARE * cpus as f64).max(0.5);
        }
    }
}
