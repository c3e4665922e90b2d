//! How close fixed point comes to floating point on a dataset.

use super::{FixedError, FixedModel, training_steps};
use crate::{Dataset, Model, Scaler};

/// The share of rows on which a model and its quantised form give the same class.
pub fn agreement(model: &Model, rows: &[Vec<f64>]) -> Result<f64, FixedError> {
    let fixed = FixedModel::quantise(model)?;
    let same = rows.iter().filter(|row| fixed.predict(&fixed.encode(row)) == model.predict(row)).count();
    Ok(same as f64 / rows.len().max(1) as f64)
}

/// Trains a network from random weights by integer steps alone. `data` must pass [`Dataset::check`].
pub fn train_in_integers(data: &Dataset, steps: usize, seed: u64) -> Result<FixedModel, FixedError> {
    let mut fixed = FixedModel::untrained(&Scaler::fit(&data.rows), data.classes.len(), seed)?;
    let inputs: Vec<_> = data.rows.iter().map(|row| fixed.encode(row)).collect();
    for (row, rate) in training_steps(data, steps, seed) {
        fixed.learn(&inputs[row], data.labels[row], rate);
    }
    Ok(fixed)
}
