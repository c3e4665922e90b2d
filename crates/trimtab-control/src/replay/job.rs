//! A recorded workload, or a chain of them, standing in for a live job.

use std::f64::consts::TAU;

use fastrand::Rng;
use trimtab_learn::sweep::Point;

use super::{Ratios, Replay};
use crate::{Goal, Sample, Setting, Steering};

/// A setting this many times slower than race would keep a replay going for hours, so its periods are stretched.
const SLOWEST: f64 = 20.0;

/// One workload's points, by setting. Its work takes [`Replay::intervals`] seconds at race.
pub(super) struct Phase<'a> {
    points: Vec<&'a Point>,
    race: &'a Point,
}

pub(super) struct Job<'a> {
    pub phases: Vec<Phase<'a>>,
    pub counters: &'a [String],
}

/// What a job took in all.
#[derive(Default)]
pub(super) struct Totals {
    seconds: f64,
    joules: f64,
    pub switches: usize,
}

impl<'a> Phase<'a> {
    pub fn new(points: Vec<&'a Point>, race: Setting) -> Self {
        Phase { race: points[race.0], points }
    }

    fn time(&self, setting: Setting) -> f64 {
        self.points[setting.0].time_s / self.race.time_s
    }

    /// NaN without a meter.
    fn watts(&self, setting: Setting) -> f64 {
        watts(self.points[setting.0])
    }

    /// The one setting that is best in hindsight, among those within the slowdown.
    pub fn oracle(&self, goal: Goal, max_slowdown: Option<f64>) -> Option<Setting> {
        let reward = |&setting: &Setting| {
            let point = self.points[setting.0];
            goal.log_reward(&Sample { seconds: point.time_s, work: 1.0, joules: point.energy_j })
                .unwrap_or(f64::MIN)
        };
        let is_fast = |&setting: &Setting| max_slowdown.is_none_or(|bound| self.time(setting) <= 1.0 + bound);
        (0..self.points.len()).map(Setting).filter(is_fast).max_by(|a, b| reward(a).total_cmp(&reward(b)))
    }
}

impl Job<'_> {
    /// The job with one setting for each phase.
    pub fn held_at(&self, setting: impl Fn(&Phase) -> Setting) -> Ratios {
        let mut totals = Totals::default();
        for phase in &self.phases {
            let setting = setting(phase);
            totals.seconds += phase.time(setting);
            totals.joules += phase.time(setting) * phase.watts(setting);
        }
        self.ratios(&totals, 1.0)
    }

    /// Runs the job to its end in periods of a second. The steering sees noisy samples and nothing else.
    pub fn run(&self, steering: &mut Steering, replay: &Replay, rng: &mut Rng) -> (Ratios, usize) {
        let mut noisy = |value: f64| value * (replay.noise * normal(rng)).exp();
        let mut totals = Totals::default();
        let mut previous = steering.space().race();
        let (mut at, mut left) = (0, replay.intervals as f64);
        while let Some(first) = self.phases.get(at) {
            let setting = steering.setting();
            if std::mem::replace(&mut previous, setting) != setting {
                totals.switches += 1;
                totals.seconds += replay.options.switch_seconds;
                totals.joules += replay.options.switch_seconds * first.watts(setting);
            }
            let length = (first.time(setting) / SLOWEST).max(1.0);
            let (mut seconds, mut work, mut joules) = (0.0, 0.0, 0.0);
            // A period can span the end of one phase and the start of the next.
            while let Some(phase) = self.phases.get(at).filter(|_| seconds < length * (1.0 - 1e-9)) {
                let part = (length - seconds).min(left * phase.time(setting));
                seconds += part;
                work += part * phase.race.instructions.unwrap_or(1.0) / phase.points[setting.0].time_s;
                joules += part * phase.watts(setting);
                left -= part / phase.time(setting);
                if left < 1e-9 {
                    (at, left) = (at + 1, replay.intervals as f64);
                }
            }
            totals.seconds += seconds;
            totals.joules += joules;
            // Time and energy for the same work are the sweep's two figures, and each gets its own noise.
            let seen = noisy(work);
            let joules = Some(noisy(joules * seen / work)).filter(|joules| joules.is_finite());
            let sample = Sample { seconds, work: seen, joules };
            let rates = self.counters.iter().zip(&first.points[setting.0].counters);
            let rates: Vec<(&str, f64)> =
                rates.filter_map(|(name, rate)| Some((name.as_str(), noisy((*rate)?)))).collect();
            steering.observe(&sample, &rates);
        }
        (self.ratios(&totals, replay.intervals as f64), totals.switches)
    }

    fn ratios(&self, totals: &Totals, seconds_per_phase: f64) -> Ratios {
        let race_watts: f64 = self.phases.iter().map(|phase| watts(phase.race)).sum();
        Ratios {
            energy_ratio: Some(totals.joules / (race_watts * seconds_per_phase))
                .filter(|ratio| ratio.is_finite()),
            time_ratio: totals.seconds / (self.phases.len() as f64 * seconds_per_phase),
        }
    }
}

fn watts(point: &Point) -> f64 {
    point.energy_j.map_or(f64::NAN, |joules| joules / point.time_s)
}

/// A standard normal number, by Box and Muller.
pub(crate) fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}
