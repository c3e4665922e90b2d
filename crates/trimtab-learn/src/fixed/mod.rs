//! A tree or the three-layer network as 4 KiB of integers, for the kernel.
//!
//! [`layout`] says what each word means, and [`integer`] is the reference that eBPF code copies bit
//! for bit. Floating point appears only in the conversions.

mod compare;
mod convert;
pub mod integer;
pub mod layout;
#[cfg(test)]
mod tests;

use fastrand::Rng;

pub use self::compare::{agreement, cross_validate_in_integers, train_in_integers};
use self::layout::*;
use crate::Dataset;
use crate::matrix::draw;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FixedError {
    #[error("fixed point holds at most {limit} {what}, and the model has {found}")]
    TooMany { what: &'static str, found: usize, limit: usize },
    #[error("{0}")]
    Data(String),
    #[error("fixed point cannot hold {0}")]
    Unsupported(&'static str),
    #[error("the fixed-point model is malformed: {0}")]
    Malformed(&'static str),
}

/// Words that were made or checked here, and so are fit to load into the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FixedModel(Box<Words>);

impl FixedModel {
    pub fn words(&self) -> &Words {
        &self.0
    }

    pub fn is_network(&self) -> bool {
        self.0[KIND] == KIND_NETWORK
    }

    /// The bytes that carry information; the rest of the 4 KiB is zero.
    pub fn used_bytes(&self) -> usize {
        4 * if self.is_network() { NETWORK_END } else { BODY + 2 * self.0[SPLITS] as usize }
    }

    /// A row as Q16.16 inputs, each divided by 2 to the power of its [`INPUT_EXPONENTS`] word, saturating.
    /// A value that is absent or NaN counts as the feature's mean.
    pub fn encode(&self, row: &[f64]) -> Inputs {
        std::array::from_fn(|feature| match row.get(feature) {
            Some(value) if !value.is_nan() => (value * self.steps_per_unit(feature)).round() as i32,
            _ => self.0[MEANS + feature],
        })
    }

    fn steps_per_unit(&self, feature: usize) -> f64 {
        2f64.powi(16 - self.0[INPUT_EXPONENTS + feature])
    }

    pub fn predict(&self, inputs: &Inputs) -> usize {
        integer::predict(&self.0, inputs) as usize
    }

    /// One step of SGD towards `label` at a Q16.16 `rate`. Gives the class predicted before the step.
    pub fn learn(&mut self, inputs: &Inputs, label: usize, rate: i32) -> usize {
        integer::learn(&mut self.0, inputs, u32::try_from(label).unwrap_or(u32::MAX), rate) as usize
    }
}

/// The steps, as row and rate, that train a network from random weights: shuffled passes over the
/// rows, at a rate that falls from [`DEFAULT_RATE`] to nothing.
pub fn training_steps(data: &Dataset, steps: usize, seed: u64) -> impl Iterator<Item = (usize, i32)> + use<> {
    let (rows, mut rng) = (data.rows.len(), Rng::with_seed(seed));
    let order = (0..steps).flat_map(move |_| draw(rows, usize::MAX, &mut rng)).take(steps);
    order
        .enumerate()
        .map(move |(step, row)| (row, (DEFAULT_RATE as usize * (steps - step)).div_ceil(steps) as i32))
}
