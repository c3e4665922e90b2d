//! When a period ends.
//!
//! A job may report work in rare, large steps. A period that held two and a half of them would be misread by a
//! fifth, so each period ends at the moment when the count moves.

use std::time::Duration;

const SHORTEST_POLL: Duration = Duration::from_millis(4);
/// The error in a period's length is at most one part in this many.
const POLLS: u32 = 60;
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const MOST_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Beat {
    /// The count when the period had lasted long enough.
    armed: Option<u64>,
    /// After this long, a period ends with no step in sight.
    patience: Duration,
}

impl Beat {
    pub fn new() -> Self {
        Beat { armed: None, patience: LEAST_PATIENCE }
    }

    /// How long to sleep before asking again, or `None` if the period is over.
    pub fn wait(&mut self, elapsed: Duration, shortest: Duration, count: Option<u64>) -> Option<Duration> {
        if elapsed < shortest {
            return Some(shortest - elapsed);
        }
        let count = count?;
        let moved = *self.armed.get_or_insert(count) != count;
        let waited = elapsed - shortest;
        if !moved && waited < self.patience {
            return Some((elapsed / POLLS).max(SHORTEST_POLL));
        }
        (self.armed, self.patience) = (None, (waited * 3).clamp(LEAST_PATIENCE, MOST_PATIENCE));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps of work per second that each period shows, for a job that reports every `gap`.
    fn rates(gap: Duration) -> Vec<f64> {
        let (mut beat, mut now) = (Beat::new(), Duration::ZERO);
        let count = |now: Duration| (now.as_millis() / gap.as_millis()) as u64;
        let period = |_| {
            let start = now;
            while let Some(sleep) = beat.wait(now - start, Duration::from_millis(300), Some(count(now))) {
                now += sleep;
            }
            (count(now) - count(start)) as f64 / (now - start).as_secs_f64()
        };
        (0..12).map(period).collect()
    }

    #[test]
    fn rare_steps_of_work_give_the_true_rate() {
        for gap in [1, 130, 700, 9_000].map(Duration::from_millis) {
            let rates = rates(gap);
            assert!(
                rates[3..].iter().all(|rate| (rate * gap.as_secs_f64() - 1.0).abs() < 0.03),
                "{gap:?}: {rates:?}"
            );
        }
    }
}
