//! How close fixed point comes to floating point on a dataset.

use super::{FixedError, FixedModel, training_steps};
use crate::classifiers::network;
use crate::{Dataset, Model, Scaler, assign_folds, parallel};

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

/// The held-out accuracy of integer training and inference, on the folds and with the passes that `mlp` gets.
pub fn cross_validate_in_integers(data: &Dataset, folds: usize) -> Result<f64, FixedError> {
    let fold_of = assign_folds(data, folds, 1).map_err(|error| FixedError::Data(error.to_string()))?;
    let right = parallel::map(folds, &|fold| -> Result<usize, FixedError> {
        let (held_out, kept): (Vec<usize>, Vec<usize>) =
            (0..fold_of.len()).partition(|&row| fold_of[row] == fold);
        let fixed = train_in_integers(&data.subset(&kept), network::rows_visited(kept.len()), 1)?;
        Ok(held_out
            .into_iter()
            .filter(|&row| fixed.predict(&fixed.encode(&data.rows[row])) == data.labels[row])
            .count())
    });
    Ok(right.into_iter().sum::<Result<usize, _>>()? as f64 / fold_of.len() as f64)
}
