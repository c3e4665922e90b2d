//! Tells noise from a change of phase, and recognises a phase that comes back.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Pair;
use super::belief::{Belief, Reading};
use super::noise::Noise;
use super::prior::Prior;

/// Deviations from its prediction at which a reading is a surprise.
const SURPRISE: f64 = 4.0;
/// Deviations by which a surprise must also differ from the last reading at its slot.
const MOVED: f64 = 3.0;
/// The smallest shift that can be a surprise, however quiet the job is.
const LEAST_SURPRISE: f64 = 0.04;
/// How far the load may wander in a period, as a share of the variance of the noise.
const DRIFT: f64 = 0.003;
const REMEMBERED: usize = 8;
/// A recalled phase that ends within this many readings was the wrong one.
const PROBATION: usize = 4;
/// Slack and threshold of the cumulative sums that catch a small, lasting shift in load.
const SHIFT: Pair = [0.7, 6.0];
/// Such a shift ends a phase that was steady for this many readings. Sooner, it is a load that wanders.
const STEADY: usize = 40;

#[derive(Clone, Debug)]
pub(super) struct Phase {
    pub number: usize,
    pub belief: Belief,
    /// The best slot when the phase was last left.
    pub kept: usize,
    /// Readings over all its visits.
    pub age: usize,
}

pub(super) enum Finding {
    /// The reading fits, and the belief has learned from it.
    Ordinary,
    /// It may be a spike or the start of a phase. It is put aside.
    Surprise,
    /// A second surprise, or a lasting shift: the phase is over.
    Change,
}

#[derive(Debug)]
pub(super) struct Phases {
    prior: Arc<Prior>,
    pub current: Phase,
    pub noise: Noise,
    /// The belief as of the last reading at the kept slot. Later ones may already be of the next phase.
    confirmed: Belief,
    past: VecDeque<Phase>,
    count: usize,
    /// Ordinary readings since the last surprise, and since the phase was recalled.
    calm: usize,
    since_recall: usize,
    /// Per channel, the cumulative sums upward and downward.
    shifts: [Pair; 2],
    /// Readings since the phase began or its load last shifted.
    steady: usize,
}

impl Phases {
    pub fn new(prior: Arc<Prior>) -> Phases {
        let belief = Belief::new(prior.clone());
        Phases {
            confirmed: belief.clone(),
            current: Phase { number: 0, belief, kept: prior.race, age: 0 },
            prior,
            noise: Noise::new(),
            past: VecDeque::new(),
            count: 1,
            calm: usize::MAX,
            since_recall: usize::MAX,
            shifts: [[0.0; 2]; 2],
            steady: 0,
        }
    }

    pub fn observe(&mut self, slot: usize, kept: usize, reading: Reading) -> Finding {
        let noise = self.noise.variances();
        self.noise.observe(slot, reading);
        let belief = &mut self.current.belief;
        belief.drift(noise.map(|variance| variance * DRIFT));
        // A first visit is expected to surprise. If load was the cause, the next control period shows it.
        if let Some(latest) = belief.latest(slot) {
            let scores = scores(belief, slot, reading, noise);
            // A reading like the slot's last one shows that the belief is off, and not that the job has changed.
            let has_moved = |channel: usize| {
                let change = reading[channel].zip(latest[channel]).map_or(0.0, |(now, then)| now - then);
                change.powi(2) > MOVED.powi(2) * noise[channel]
            };
            if (0..2).any(|channel| scores[channel].abs() > SURPRISE && has_moved(channel)) {
                // Up to two trials run between controls.
                let is_second = std::mem::replace(&mut self.calm, 0) <= 2;
                return if is_second { Finding::Change } else { Finding::Surprise };
            }
            for (sums, score) in self.shifts.iter_mut().zip(scores) {
                *sums = [sums[0] + score, sums[1] - score].map(|sum| (sum - SHIFT[0]).max(0.0));
            }
            if self.shifts.as_flattened().iter().any(|sum| *sum > SHIFT[1]) {
                self.shifts = [[0.0; 2]; 2];
                if std::mem::replace(&mut self.steady, 0) >= STEADY {
                    return Finding::Change;
                }
                belief.drift(noise.map(|variance| variance * SURPRISE.powi(2)));
            }
        }
        self.steady += 1;
        self.calm = self.calm.saturating_add(1);
        self.since_recall = self.since_recall.saturating_add(1);
        self.learn(slot, reading);
        if slot == kept {
            self.confirmed.clone_from(&self.current.belief);
        }
        Finding::Ordinary
    }

    /// The mean number of readings in the phases that are remembered, or infinity.
    pub fn usual_length(&self) -> f64 {
        match self.past.len() {
            0 => f64::INFINITY,
            count => self.past.iter().map(|phase| phase.age).sum::<usize>() as f64 / count as f64,
        }
    }

    /// Forgets what was read since the kept slot last ran as predicted.
    pub fn discard_unconfirmed(&mut self) {
        self.current.belief.clone_from(&self.confirmed);
    }

    /// Begins the phase that this reading belongs to. Gives whether it was seen before.
    pub fn change(&mut self, slot: usize, kept: usize, reading: Reading) -> bool {
        let misfit = |phase: &Phase| {
            let scores = scores(&phase.belief, slot, reading, self.noise.variances());
            if phase.belief.visits(slot) > 0 { scores[0].abs().max(scores[1].abs()) } else { f64::INFINITY }
        };
        let closest = self.past.iter().map(misfit).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        let fitting = closest.filter(|(_, misfit)| *misfit < SURPRISE && self.since_recall > PROBATION);
        let recalled = fitting.and_then(|(at, _)| self.past.remove(at));
        let seen_before = recalled.is_some();
        let next = recalled.unwrap_or_else(|| {
            self.count += 1;
            let belief = Belief::new(self.prior.clone());
            Phase { number: self.count - 1, belief, kept: self.prior.race, age: 0 }
        });
        self.past.push_front(Phase { kept, ..std::mem::replace(&mut self.current, next) });
        self.past.truncate(REMEMBERED);
        self.current.belief.drift(self.noise.variances());
        self.learn(slot, reading);
        self.confirmed.clone_from(&self.current.belief);
        (self.calm, self.shifts, self.steady) = (usize::MAX, [[0.0; 2]; 2], 0);
        self.since_recall = if seen_before { 0 } else { usize::MAX };
        seen_before
    }

    fn learn(&mut self, slot: usize, reading: Reading) {
        self.current.belief.update(slot, reading, &self.noise);
        self.current.age += 1;
    }
}

/// Per channel, how many deviations a reading lies from its prediction.
fn scores(belief: &Belief, slot: usize, reading: Reading, noise: Pair) -> Pair {
    let residuals = belief.residuals(slot, reading);
    [0, 1].map(|channel| {
        residuals[channel].map_or(0.0, |(residual, variance)| {
            residual / (variance + noise[channel]).sqrt().max(LEAST_SURPRISE / SURPRISE)
        })
    })
}
