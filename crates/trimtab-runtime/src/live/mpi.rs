//! `--mpi`: how long the ranks wait. A rank that waits spins, and what it retires then is no work.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use trimtab_mpi::waiting::{Monitor, Waits};
use trimtab_timeline::{Sample, Scale, Seconds, TrackId};

use super::{Context, Pace, Tuner};
use crate::Result;
use crate::summary::Summary;

/// The ranks' cumulative waiting at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Waited {
    at: Instant,
    waits: Waits,
}

impl Waited {
    pub fn now(monitor: &mut Monitor) -> Option<Waited> {
        Some(Waited { waits: monitor.sample().ok()?, at: Instant::now() })
    }

    fn rank_seconds_since(&self, earlier: &Waited) -> f64 {
        self.waits.ranks.max(earlier.waits.ranks) as f64 * (self.at - earlier.at).as_secs_f64()
    }

    /// The share of the ranks' time that went on waiting. `None` while there are no ranks.
    pub fn share_since(&self, earlier: &Waited) -> Option<f64> {
        let total = self.rank_seconds_since(earlier);
        (total > 0.0)
            .then(|| (self.waits.waited.saturating_sub(earlier.waits.waited).as_secs_f64() / total).min(1.0))
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MpiSummary {
    /// The most that were alive at once on this host.
    pub ranks: usize,
    /// Measured, and summed over the ranks.
    pub waited_s: f64,
}

impl MpiSummary {
    pub fn line(&self) -> String {
        if self.ranks == 0 && self.waited_s == 0.0 {
            return "No MPI rank was seen on this host.".into();
        }
        format!("The ranks waited in MPI for {:.1} s in all (measured).", self.waited_s)
    }
}

/// Sets nothing. It puts the waiting on the timeline and in the summary.
pub struct MpiWatcher {
    pace: Pace,
    last: Option<(Waited, Seconds)>,
    track: TrackId<Sample>,
    summary: MpiSummary,
}

impl MpiWatcher {
    pub fn new(folder: &Path, context: &mut Context) -> Self {
        context.mpi = Some(Monitor::new(folder));
        let lane = context.lane("Ranks", "MPI ranks");
        let track = context.timeline.variable(lane.container, "Waiting", "%", Scale::Linear);
        let pace = Pace::new(Duration::from_millis(300), 0.001);
        MpiWatcher { pace, last: None, track, summary: MpiSummary::default() }
    }
}

impl Tuner for MpiWatcher {
    fn step(&mut self, context: &mut Context) -> Result<Duration> {
        if let Some(now) = self.pace.run(|| context.mpi.as_mut().and_then(Waited::now)) {
            self.summary = MpiSummary {
                ranks: self.summary.ranks.max(now.waits.ranks),
                waited_s: now.waits.waited.as_secs_f64(),
            };
            if let Some((earlier, shown_at)) = self.last.replace((now, context.now())) {
                context.timeline.sample(
                    self.track,
                    shown_at,
                    now.share_since(&earlier).map_or(f64::NAN, |share| share * 100.0),
                );
            }
        }
        // Points thin out as a run grows.
        Ok(self.pace.interval().max(Duration::from_secs_f64(context.now().0 / 1000.0)))
    }

    fn restore(&mut self, context: &mut Context) -> Result<()> {
        self.step(context).map(drop)
    }

    fn summarise(&mut self, _: &mut Context, summary: &mut Summary) {
        summary.mpi = Some(self.summary);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_four_ranks_waiting_throughout_is_a_quarter() {
        let start = Instant::now();
        let at = |seconds, ranks| {
            let time = Duration::from_secs(seconds);
            Waited { at: start + time, waits: Waits { ranks, waiting_now: 1, waited: time } }
        };
        assert_eq!(at(3, 4).share_since(&at(1, 4)), Some(0.25));
        assert_eq!(at(3, 0).share_since(&at(1, 0)), None);
    }
}
