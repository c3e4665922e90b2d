//! The posterior over one phase's response to the settings.
//!
//! A reading is the phase's level plus the setting's response plus noise. The level starts unknown and drifts,
//! so a setting is known only through comparisons with others that ran close to it in time.
//!
//! The covariance is the prior's plus `B W Bᵀ`, where `B` has the two levels and the prior's column for each
//! channel of each visited slot (Csató and Opper's online form). An update costs slots times visited slots.

use std::sync::Arc;

use super::prior::{Prior, add_scaled};
use super::{Pair, dot, k};

/// Log time per unit of work, and log power if there is a meter.
pub(super) type Reading = [Option<f64>; 2];

/// The variance of a level that has not been measured.
const UNKNOWN: f64 = 25.0;
/// The first entries of the basis are the levels.
const LEVELS: usize = 2;

#[derive(Clone, Debug)]
pub(super) struct Belief {
    prior: Arc<Prior>,
    /// Log time and log power against race, per slot.
    pub mean: Vec<Pair>,
    spread: Vec<[f64; 3]>,
    level: [Option<f64>; 2],
    /// Each visited slot and its number of readings.
    visited: Vec<(usize, usize)>,
    /// Two per visited slot.
    columns: Vec<Arc<[Pair]>>,
    w: Vec<Vec<f64>>,
}

impl Belief {
    pub fn new(prior: Arc<Prior>) -> Belief {
        Belief {
            mean: prior.mean.clone(),
            spread: prior.spread.clone(),
            level: [None; 2],
            visited: Vec::new(),
            columns: Vec::new(),
            w: vec![vec![UNKNOWN, 0.0], vec![0.0, UNKNOWN]],
            prior,
        }
    }

    pub fn visited(&self) -> &[(usize, usize)] {
        &self.visited
    }

    pub fn visits(&self, slot: usize) -> usize {
        self.place(slot).map_or(0, |place| self.visited[place].1)
    }

    /// The variance of a weighted sum of a slot's channels, against race.
    pub fn variance(&self, slot: usize, [a, b]: Pair) -> f64 {
        let [time, both, power] = self.spread[slot];
        (a * a * time + 2.0 * a * b * both + b * b * power).max(0.0)
    }

    /// For every slot, the variance of that sum against the sum at a visited slot.
    pub fn variances_against(&self, base: usize, weights: Pair) -> Vec<f64> {
        let mut basis = self.times_w(&self.project(base, weights, [0.0; 2]));
        if let Some(place) = self.place(base) {
            (0..2).for_each(|channel| basis[LEVELS + 2 * place + channel] += weights[channel]);
        }
        let of_base = self.variance(base, weights);
        let against = |(slot, with_base): (usize, Pair)| {
            (self.variance(slot, weights) + of_base - 2.0 * dot(weights, with_base)).max(0.0)
        };
        self.expand(&basis).into_iter().enumerate().map(against).collect()
    }

    /// Per channel, how far a reading lies from its prediction, and the variance of the prediction.
    pub fn residuals(&self, slot: usize, reading: Reading) -> [Option<(f64, f64)>; 2] {
        [0, 1].map(|channel| {
            let residual = reading[channel]? - self.level[channel]? - self.mean[slot][channel];
            let projected = self.project(slot, unit(channel), unit(channel));
            let before = match self.place(slot) {
                Some(place) => self.columns[2 * place + channel][slot][channel],
                None => self.prior.spread[slot][2 * channel],
            };
            Some((residual, (before + inner(&projected, &self.times_w(&projected))).max(0.0)))
        })
    }

    /// Lets the levels move by this variance.
    pub fn drift(&mut self, variance: Pair) {
        (0..LEVELS).for_each(|channel| self.w[channel][channel] += variance[channel]);
    }

    /// `noise` is the variance of a reading.
    pub fn update(&mut self, slot: usize, reading: Reading, noise: Pair) {
        let place = self.place(slot).unwrap_or_else(|| self.visit(slot, reading));
        self.visited[place].1 += 1;
        for channel in 0..2 {
            let Some(value) = reading[channel] else { continue };
            let level = *self.level[channel].get_or_insert(value - self.mean[slot][channel]);
            let residual = value - level - self.mean[slot][channel];
            let projected = self.project(slot, unit(channel), unit(channel));
            let mut basis = self.times_w(&projected);
            basis[LEVELS + 2 * place + channel] += 1.0;
            let precision = 1.0 / (inner(&projected, &basis).max(0.0) + noise[channel]);
            let with_reading = self.expand(&basis);
            add_scaled(&mut self.mean, &with_reading, residual * precision);
            for (spread, [time, power]) in self.spread.iter_mut().zip(with_reading) {
                spread[0] -= precision * time * time;
                spread[1] -= precision * time * power;
                spread[2] -= precision * power * power;
            }
            for (level, with_reading) in self.level.iter_mut().zip(&basis) {
                *level = level.map(|level| level + with_reading * residual * precision);
            }
            for (row, left) in self.w.iter_mut().zip(&basis) {
                row.iter_mut().zip(&basis).for_each(|(cell, right)| *cell -= precision * (left * right));
            }
        }
    }

    /// Adds a slot to the basis. What its first reading shows beyond the prior's reach is put down to the slot
    /// alone, so that one odd setting does not bend the belief about all others.
    fn visit(&mut self, slot: usize, reading: Reading) -> usize {
        let mut columns = self.prior.covariances(slot);
        for (channel, residual) in self.residuals(slot, reading).into_iter().enumerate() {
            let Some((residual, variance)) = residual.filter(|_| slot != self.prior.race) else { continue };
            let oddness = ((residual / k("ODD", 3.0)).powi(2) - variance - 0.02f64.powi(2)).max(0.0);
            columns[channel][slot][channel] += oddness;
            self.spread[slot][2 * channel] += oddness;
        }
        self.columns.extend(columns.map(Arc::from));
        let size = LEVELS + self.columns.len();
        self.w.resize(size, Vec::new());
        self.w.iter_mut().for_each(|row| row.resize(size, 0.0));
        self.visited.push((slot, 0));
        self.visited.len() - 1
    }

    fn place(&self, slot: usize) -> Option<usize> {
        self.visited.iter().position(|&(visited, _)| visited == slot)
    }

    /// `Bᵀh`, where `h` weighs one slot's channels and the levels.
    fn project(&self, slot: usize, weights: Pair, levels: Pair) -> Vec<f64> {
        levels.into_iter().chain(self.columns.iter().map(|column| dot(weights, column[slot]))).collect()
    }

    fn times_w(&self, vector: &[f64]) -> Vec<f64> {
        self.w.iter().map(|row| inner(row, vector)).collect()
    }

    /// `B` times a vector, without the levels.
    fn expand(&self, basis: &[f64]) -> Vec<Pair> {
        let mut sums = vec![[0.0; 2]; self.mean.len()];
        self.columns.iter().zip(&basis[LEVELS..]).for_each(|(column, &x)| add_scaled(&mut sums, column, x));
        sums
    }
}

fn unit(channel: usize) -> Pair {
    [0, 1].map(|other| f64::from(u8::from(other == channel)))
}

fn inner(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}
