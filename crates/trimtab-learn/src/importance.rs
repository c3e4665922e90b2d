//! How much each feature matters.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::cross_validation::Fold;
use crate::matrix::{Samples, draw};
use crate::transform::Transform;
use crate::{Dataset, Scaler, parallel};

/// Shuffled predictions per feature, over all folds.
const TRIALS: usize = 3000;
/// With very many features, each gets fewer trials.
const ALL_TRIALS: usize = 120_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Influence {
    pub feature: String,
    /// Permutation importance: the held-out accuracy that is lost when this feature is shuffled.
    pub importance: f64,
    /// Pearson's r with membership of `class`. Classes have no order, so r with their numbers would mean nothing.
    pub correlation: f64,
    /// The class with which the correlation is strongest.
    pub class: String,
}

pub(crate) fn measure(data: &Dataset, folds: &[Fold], seed: u64) -> Vec<Influence> {
    let pairs = permutation_importance(data, folds, seed).into_iter().zip(correlations(data));
    let influence = |(feature, (importance, (class, correlation))): (&String, (f64, (usize, f64)))| {
        Influence { feature: feature.clone(), importance, correlation, class: data.classes[class].clone() }
    };
    data.features.iter().zip(pairs).map(influence).collect()
}

fn permutation_importance(data: &Dataset, folds: &[Fold], seed: u64) -> Vec<f64> {
    let (rows, width) = (data.rows.len(), data.features.len());
    let trials = TRIALS.min(ALL_TRIALS / width) / folds.len();
    let losses = parallel::map(folds.len(), &|fold| {
        let Fold { held_out, model, .. } = &folds[fold];
        let mut rng = Rng::with_seed(seed.wrapping_add(fold as u64));
        let weight = held_out.len() as f64 / (rows * trials) as f64;
        let mut lost = vec![0.0; width];
        for pick in draw(held_out.len(), trials, &mut rng).into_iter().cycle().take(trials) {
            let (mut row, label) = (data.rows[held_out[pick]].clone(), data.labels[held_out[pick]]);
            let right = |row: &[f64]| f64::from(model.predict(row) == label);
            let before = right(&row);
            // The stand-in comes from all rows, as a fold by group may hold one class only.
            let donor = &data.rows[rng.usize(..rows)];
            for feature in 0..width {
                let original = std::mem::replace(&mut row[feature], donor[feature]);
                lost[feature] += weight * (before - right(&row));
                row[feature] = original;
            }
        }
        lost
    });
    (0..width).map(|feature| losses.iter().map(|lost| lost[feature]).sum()).collect()
}

/// For each feature, the class that it is most correlated with, and that correlation.
fn correlations(data: &Dataset) -> Vec<(usize, f64)> {
    let rows: Vec<&[f64]> = data.rows.iter().map(Vec::as_slice).collect();
    let scaled = Transform { scaler: Scaler::fit(&rows), selection: None, pca: None }.apply_all(&rows);
    let samples = Samples { rows: scaled, labels: data.labels.clone(), classes: data.classes.len() };
    let (means, counts) = (samples.class_means(), samples.class_counts());
    // For z-scores, r with a 0/1 variable is the mean of the ones times the root of their odds.
    let pearson = |class: usize, feature: usize| {
        means.row(class)[feature] * (counts[class] as f64 / (rows.len() - counts[class]).max(1) as f64).sqrt()
    };
    let stronger =
        |best: (usize, f64), next: (usize, f64)| if next.1.abs() > best.1.abs() + 1e-9 { next } else { best };
    (0..samples.width())
        .map(|feature| {
            (0..samples.classes).map(|class| (class, pearson(class, feature))).fold((0, 0.0), stronger)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::blobs;
    use crate::{Algorithm, Model, Recipe};

    #[test]
    fn noise_has_no_importance() {
        let model = Model::train(&blobs(300, 4, 3, 1), &Recipe::new(Algorithm::DecisionTree)).unwrap();
        let found = model.influence();
        assert!(found[..3].iter().map(|influence| influence.importance).sum::<f64>() > 0.5, "{found:?}");
        assert!(found[3].importance.abs() < 0.02 && found[1].class == "c1", "{found:?}");
    }

    #[test]
    fn correlation_is_pearsons() {
        let rows = vec![vec![1.0], vec![2.0], vec![3.0], vec![4.0]];
        let data = Dataset { rows, labels: vec![0, 1, 1, 1], ..blobs(4, 1, 2, 1) };
        assert!((correlations(&data)[0].1 + 0.6f64.sqrt()).abs() < 1e-12);
    }
}
