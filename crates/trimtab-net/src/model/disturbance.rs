//! Tests whether small and large flows disturb each other.

use serde::{Deserialize, Serialize};

use super::samples::{Contrast, Samples};
use super::stats::{median, sorted};

const FEWEST_SAMPLES: usize = 5;
/// One-sided, at 1%.
const CRITICAL_Z: f64 = 2.326;
/// With many samples even a trifle is significant.
const LEAST_SLOWDOWN: f64 = 1.1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disturbance {
    /// What a large flow does to small round trips.
    pub small_by_large: Option<Effect>,
    /// What small round trips do to a large transfer.
    pub large_by_small: Option<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub alone_s: f64,
    pub loaded_s: f64,
    /// The Mann-Whitney statistic in standard deviations. Positive means slower under load.
    pub z: f64,
    pub disturbed: bool,
}

impl Disturbance {
    pub(super) fn test(samples: &Samples) -> Option<Disturbance> {
        let (small_by_large, large_by_small) = (Effect::test(&samples.pings), Effect::test(&samples.flows));
        small_by_large.or(large_by_small).map(|_| Disturbance { small_by_large, large_by_small })
    }
}

impl Effect {
    fn test(Contrast { alone_s, loaded_s }: &Contrast) -> Option<Effect> {
        if alone_s.len().min(loaded_s.len()) < FEWEST_SAMPLES {
            return None;
        }
        let alone = sorted(alone_s.iter().copied());
        let beaten = |&loaded: &f64| {
            (alone.partition_point(|&it| it < loaded) + alone.partition_point(|&it| it <= loaded)) as f64
                / 2.0
        };
        let (n, m) = (alone.len() as f64, loaded_s.len() as f64);
        let z =
            (loaded_s.iter().map(beaten).sum::<f64>() - n * m / 2.0) / (n * m * (n + m + 1.0) / 12.0).sqrt();
        let (alone_s, loaded_s) = (median(alone)?, median(loaded_s.iter().copied())?);
        Some(Effect {
            alone_s,
            loaded_s,
            z,
            disturbed: z > CRITICAL_Z && loaded_s > LEAST_SLOWDOWN * alone_s,
        })
    }
}
