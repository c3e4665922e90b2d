//! The posterior over one phase's response to the settings.
//!
//! A reading is the phase's level plus the setting's response plus noise. The level starts unknown and drifts,
//! so a setting is known only through comparisons with others that ran close to it in time.
//!
//! The covariance is the prior's plus `B W Bᵀ`, where `B` has the levels, the prior's mean, and its column for each
//! channel of each visited slot (Csató and Opper's online form). An update costs slots times visited slots.

use std::sync::Arc;

use super::noise::Noise;
use super::prior::{Prior, add_scaled};
use super::{Pair, Spread, dot, variance};

/// Log time per unit of work, and log power if there is a meter.
pub(super) type Reading = [Option<f64>; 2];

/// The variance of a level that has not been measured.
const UNKNOWN: f64 = 25.0;
/// Deviations from the prior beyond which a first reading is odd.
const ODD: f64 = 3.0;
/// The most variance that one odd reading adds to a scale.
const MOST_SCALE: f64 = 0.25;
/// The first entries of the basis are the levels.
const LEVELS: usize = 2;
/// The first columns are the channels of the prior's mean. They gain weight once the prior has proved wrong.
const SCALES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Visited {
    pub slot: usize,
    pub readings: usize,
    latest: Reading,
}

#[derive(Clone, Debug)]
pub(super) struct Belief {
    prior: Arc<Prior>,
    /// Log time and log power against race, per slot.
    pub mean: Vec<Pair>,
    spread: Vec<Spread>,
    level: [Option<f64>; 2],
    visited: Vec<Visited>,
    /// The scales, then two per visited slot.
    columns: Vec<Arc<[Pair]>>,
    w: Vec<Vec<f64>>,
    /// For each scale, in the basis, the part of it that the readings so far would not have revealed.
    unexplained: [Vec<f64>; SCALES],
}

impl Belief {
    pub fn new(prior: Arc<Prior>) -> Belief {
        let scale = |channel: usize| {
            prior.mean.iter().map(|mean| unit(channel).map(|weight| weight * mean[channel])).collect()
        };
        let mut w = vec![vec![0.0; LEVELS + SCALES]; LEVELS + SCALES];
        (0..LEVELS).for_each(|channel| w[channel][channel] = UNKNOWN);
        Belief {
            mean: prior.mean.clone(),
            spread: prior.spread.clone(),
            level: [None; 2],
            visited: Vec::new(),
            columns: [0, 1].map(scale).into(),
            w,
            unexplained: [0, 1].map(|channel| [[0.0; LEVELS], unit(channel)].concat()),
            prior,
        }
    }

    pub fn visited(&self) -> &[Visited] {
        &self.visited
    }

    pub fn latest(&self, slot: usize) -> Option<Reading> {
        self.place(slot).map(|place| self.visited[place].latest)
    }

    pub fn visits(&self, slot: usize) -> usize {
        self.place(slot).map_or(0, |place| self.visited[place].readings)
    }

    /// The variance of a weighted sum of a slot's channels, against race.
    pub fn variance(&self, slot: usize, weights: Pair) -> f64 {
        variance(self.spread[slot], weights)
    }

    /// For every slot, the variance of that sum against the sum at a visited slot.
    pub fn variances_against(&self, base: usize, weights: Pair) -> Vec<f64> {
        let basis = self.covariance_in_basis(base, weights, &self.project(base, weights, [0.0; 2]));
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
                Some(place) => self.columns[SCALES + 2 * place + channel][slot][channel],
                None => self.prior.spread[slot][2 * channel],
            };
            Some((residual, (before + inner(&projected, &self.times_w(&projected))).max(0.0)))
        })
    }

    /// Lets the levels move by this variance.
    pub fn drift(&mut self, variance: Pair) {
        (0..LEVELS).for_each(|channel| self.w[channel][channel] += variance[channel]);
    }

    pub fn update(&mut self, slot: usize, reading: Reading, noise: &Noise) {
        let place = self.place(slot).unwrap_or_else(|| self.visit(slot, reading, noise.variances()));
        self.visited[place].readings += 1;
        self.visited[place].latest = reading;
        for (channel, value) in reading.into_iter().enumerate() {
            self.level[channel] = self.level[channel].or(value.map(|value| value - self.mean[slot][channel]));
        }
        let values = reading.map(Option::unwrap_or_default);
        for (weights, _) in [unit(0), noise.apart_from_time()].into_iter().zip(reading.iter().flatten()) {
            self.condition(slot, weights, dot(weights, values), noise.variance(weights));
        }
    }

    /// One Kalman step, on a weighted sum of a reading's channels.
    fn condition(&mut self, slot: usize, weights: Pair, value: f64, noise: f64) {
        let predicted =
            dot(weights, self.level.map(Option::unwrap_or_default)) + dot(weights, self.mean[slot]);
        let projected = self.project(slot, weights, weights);
        let basis = self.covariance_in_basis(slot, weights, &projected);
        let precision = 1.0 / (inner(&projected, &basis).max(0.0) + noise);
        let step = (value - predicted) * precision;
        let with_reading = self.add_covariance(&basis, -precision);
        add_scaled(&mut self.mean, &with_reading, step);
        for (level, with_reading) in self.level.iter_mut().zip(&basis) {
            *level = level.map(|level| level + with_reading * step);
        }
        for unexplained in &mut self.unexplained {
            let step = inner(&projected, unexplained) * precision;
            unexplained
                .iter_mut()
                .zip(&basis)
                .for_each(|(entry, with_reading)| *entry -= with_reading * step);
        }
    }

    /// Adds `factor` times the square of `B basis` to the covariance, and gives `B basis`.
    fn add_covariance(&mut self, basis: &[f64], factor: f64) -> Vec<Pair> {
        let direction = self.expand(basis);
        for (spread, [time, power]) in self.spread.iter_mut().zip(&direction) {
            spread[0] += factor * time * time;
            spread[1] += factor * time * power;
            spread[2] += factor * power * power;
        }
        for (row, left) in self.w.iter_mut().zip(basis) {
            row.iter_mut().zip(basis).for_each(|(cell, right)| *cell += factor * (left * right));
        }
        direction
    }

    /// The vector that `B` turns into everything's covariance with a projected sum at a visited slot.
    fn covariance_in_basis(&self, slot: usize, weights: Pair, projected: &[f64]) -> Vec<f64> {
        let mut basis = self.times_w(projected);
        if let Some(place) = self.place(slot) {
            (0..2).for_each(|channel| basis[LEVELS + SCALES + 2 * place + channel] += weights[channel]);
        }
        basis
    }

    /// Adds a slot to the basis. A first reading beyond the prior's reach widens it: the knobs may do more or less
    /// than was believed everywhere, or this setting may be odd on its own.
    fn visit(&mut self, slot: usize, reading: Reading, noise: Pair) -> usize {
        let mut columns = self.prior.covariances(slot);
        for (channel, residual) in self.residuals(slot, reading).into_iter().enumerate() {
            let Some((residual, variance)) = residual.filter(|_| slot != self.prior.race) else { continue };
            let oddness = ((residual / ODD).powi(2) - variance - noise[channel]).max(0.0);
            let projected = self.project(slot, unit(channel), unit(channel));
            let reach = inner(&projected, &self.unexplained[channel]).powi(2);
            let scale = (oddness / (reach + noise[channel])).min(MOST_SCALE);
            if scale > 0.0 {
                self.add_covariance(&self.unexplained[channel].clone(), scale);
            }
            let own = oddness - 0.9 * scale * reach;
            columns[channel][slot][channel] += own;
            self.spread[slot][2 * channel] += own;
        }
        self.columns.extend(columns.map(Arc::from));
        let size = LEVELS + self.columns.len();
        self.w.resize(size, Vec::new());
        self.w.iter_mut().chain(&mut self.unexplained).for_each(|row| row.resize(size, 0.0));
        self.visited.push(Visited { slot, readings: 0, latest: reading });
        self.visited.len() - 1
    }

    fn place(&self, slot: usize) -> Option<usize> {
        self.visited.iter().position(|visited| visited.slot == slot)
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
