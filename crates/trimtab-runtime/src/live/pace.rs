//! Keeps a recurring look at the job within a share of one core, however large the job is.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// This process's, so that time spent waiting for a CPU does not count as cost.
pub fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

#[derive(Debug)]
pub struct Pace {
    shortest: Duration,
    share: f64,
    last: Option<Instant>,
    cost: Duration,
}

impl Pace {
    pub fn new(shortest: Duration, share: f64) -> Self {
        Pace { shortest, share, last: None, cost: Duration::ZERO }
    }

    pub fn interval(&self) -> Duration {
        self.cost.div_f64(self.share).max(self.shortest)
    }

    pub fn is_due(&self) -> bool {
        self.last.is_none_or(|last| last.elapsed() >= self.interval())
    }

    /// Whether an urgent look now would stay within the larger `share`.
    pub fn affords(&self, share: f64) -> bool {
        self.last.is_none_or(|last| last.elapsed() >= self.cost.div_f64(share))
    }

    pub fn run<T>(&mut self, look: impl FnOnce() -> T) -> T {
        let before = cpu_time();
        let seen = look();
        (self.last, self.cost) = (Some(Instant::now()), cpu_time().saturating_sub(before));
        seen
    }
}
