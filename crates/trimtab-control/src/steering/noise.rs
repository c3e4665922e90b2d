//! The noise of one reading, from differences between readings at the same slot that are close in time.

use std::collections::VecDeque;

use super::belief::Reading;
use super::{Pair, Spread, variance};

/// The deviation that is assumed at first, and the least that is ever believed.
const FIRST: f64 = 0.025;
const LEAST: f64 = 0.002;
/// How many differences the first guess is worth, and how many are averaged at most.
const FIRST_WEIGHT: f64 = 5.0;
const MOST_WEIGHT: f64 = 60.0;
/// A period that seems slow often seems to draw less power too.
const FIRST_CORRELATION: f64 = -0.4;
const MOST_CORRELATION: f64 = 0.9;

#[derive(Debug)]
pub(super) struct Noise {
    spread: Spread,
    weight: f64,
    recent: VecDeque<(usize, Reading)>,
}

impl Noise {
    pub fn new() -> Noise {
        let spread = [1.0, FIRST_CORRELATION, 1.0].map(|share| share * FIRST * FIRST);
        Noise { spread, weight: FIRST_WEIGHT, recent: VecDeque::new() }
    }

    /// The variance of a weighted sum of the channels.
    pub fn variance(&self, weights: Pair) -> f64 {
        variance(self.spread, weights)
    }

    pub fn variances(&self) -> Pair {
        [self.spread[0], self.spread[2]]
    }

    /// The sum of the channels whose noise is independent of the noise in time.
    pub fn apart_from_time(&self) -> Pair {
        [-self.spread[1] / self.spread[0], 1.0]
    }

    pub fn observe(&mut self, slot: usize, reading: Reading) {
        if let Some((_, earlier)) = self.recent.iter().find(|(earlier, _)| *earlier == slot) {
            // Clipped, so that a change of phase hardly moves the estimate.
            let [time, power] = [0, 1].map(|channel| {
                let most = 3.0 * self.variances()[channel].sqrt();
                Some(((reading[channel]? - earlier[channel]?) / 2f64.sqrt()).clamp(-most, most))
            });
            self.weight = (self.weight + 1.0).min(MOST_WEIGHT);
            for (mean, factors) in
                self.spread.iter_mut().zip([time.zip(time), time.zip(power), power.zip(power)])
            {
                *mean += factors.map_or(0.0, |(left, right)| (left * right - *mean) / self.weight);
            }
            let [time, power] = self.variances().map(|variance| variance.max(LEAST * LEAST));
            let most = MOST_CORRELATION * (time * power).sqrt();
            self.spread = [time, self.spread[1].clamp(-most, most), power];
        }
        self.recent.push_front((slot, reading));
        self.recent.truncate(3);
    }
}
