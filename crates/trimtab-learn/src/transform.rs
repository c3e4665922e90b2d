//! What happens to a row before a classifier sees it: z-scoring, then selection, then PCA.

use serde::{Deserialize, Serialize};

use crate::error::{Checked, ensure};
use crate::linalg::{covariance, eigen};
use crate::matrix::{Matrix, Samples};

/// No z-score goes beyond this, so that no input can overflow a classifier.
const MAX_Z: f64 = 1e9;

/// Z-scoring: each feature less its mean, over its standard deviation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaler {
    pub means: Vec<f64>,
    /// 1 for a constant feature.
    pub deviations: Vec<f64>,
}

impl Scaler {
    pub fn fit(rows: &[impl AsRef<[f64]>]) -> Self {
        let width = rows.first().map_or(0, |row| row.as_ref().len());
        // Welford's method, which gives a constant column exactly no spread.
        let (mut means, mut squares) = (vec![0.0; width], vec![0.0; width]);
        for (seen, row) in rows.iter().enumerate() {
            for ((mean, square), value) in means.iter_mut().zip(&mut squares).zip(row.as_ref()) {
                let step: f64 = value - *mean;
                *mean += step / (seen + 1) as f64;
                *square += step * (value - *mean);
            }
        }
        let deviation = |square: &f64| {
            Some((square / rows.len() as f64).sqrt()).filter(|&root| root > 0.0).unwrap_or(1.0)
        };
        Scaler { means, deviations: squares.iter().map(deviation).collect() }
    }

    /// The value of a feature that has the z-score `z`.
    pub(crate) fn restore(&self, feature: usize, z: f64) -> f64 {
        self.means[feature] + z * self.deviations[feature]
    }

    /// A value that is absent or NaN counts as the feature's mean.
    pub fn apply(&self, row: &[f64]) -> Vec<f64> {
        let score = |(index, (mean, deviation)): (usize, (&f64, &f64))| match row.get(index) {
            Some(value) if !value.is_nan() => ((value - mean) / deviation).clamp(-MAX_Z, MAX_Z),
            _ => 0.0,
        };
        self.means.iter().zip(&self.deviations).enumerate().map(score).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transform {
    pub scaler: Scaler,
    /// The features that are kept, in ascending order.
    pub selection: Option<Vec<usize>>,
    /// One principal axis a row. Z-scores are centred already.
    pub pca: Option<Matrix>,
}

impl Transform {
    pub fn apply(&self, row: &[f64]) -> Vec<f64> {
        self.project(self.scaler.apply(row))
    }

    /// Selection and PCA, on a row of z-scores.
    pub fn project(&self, mut values: Vec<f64>) -> Vec<f64> {
        if let Some(selection) = &self.selection {
            values = selection.iter().map(|&feature| values[feature]).collect();
        }
        match &self.pca {
            Some(axes) => axes.times(&values),
            None => values,
        }
    }

    pub fn apply_all(&self, rows: &[&[f64]]) -> Matrix {
        Matrix::from_rows(self.output_width(), rows.iter().map(|row| self.apply(row)))
    }

    fn selected_width(&self) -> usize {
        self.selection.as_ref().map_or(self.scaler.means.len(), Vec::len)
    }

    pub fn output_width(&self) -> usize {
        self.pca.as_ref().map_or(self.selected_width(), Matrix::height)
    }

    /// The feature behind one of the classifier's inputs, unless PCA mixed them.
    pub fn feature_of(&self, input: usize) -> Option<usize> {
        self.pca.is_none().then(|| self.selection.as_ref().map_or(input, |selection| selection[input]))
    }

    pub fn check(&self, features: usize) -> Checked {
        let Scaler { means, deviations } = &self.scaler;
        ensure(means.len() == features && deviations.len() == features, "the scaler has the wrong width")?;
        ensure(deviations.iter().all(|&deviation| deviation > 0.0), "a deviation is not positive")?;
        if let Some(selection) = &self.selection {
            let inside = selection.last().is_some_and(|&last| last < features);
            ensure(inside && selection.is_sorted_by(|a, b| a < b), "the selection names unknown features")?;
        }
        if let Some(axes) = &self.pca {
            axes.check(self.selected_width())?;
            ensure(axes.height() <= axes.width, "PCA has more components than features")?;
        }
        Ok(())
    }
}

/// The `count` z-scored features whose class means lie furthest apart: the order of ANOVA's F.
pub(crate) fn select(scaled: &Samples, count: usize) -> Vec<usize> {
    let (means, counts) = (scaled.class_means(), scaled.class_counts());
    let between: Vec<f64> = (0..scaled.width())
        .map(|feature| {
            means.rows().zip(&counts).map(|(mean, &rows)| rows as f64 * mean[feature].powi(2)).sum()
        })
        .collect();
    let mut features: Vec<usize> = (0..scaled.width()).collect();
    features.sort_by(|&a, &b| between[b].total_cmp(&between[a]));
    features.truncate(count);
    features.sort_unstable();
    features
}

/// The `count` axes along which centred rows vary most.
pub(crate) fn principal_axes(centred: &Matrix, count: usize) -> Matrix {
    Matrix::from_rows(centred.width, eigen(covariance(centred)).into_iter().take(count).map(|(_, axis)| axis))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn z_scores_survive_constant_and_missing_values() {
        let scaler = Scaler::fit(&[[1.0, 0.1], [5.0, 0.1]]);
        assert_eq!(scaler.apply(&[7.0, 0.1]), [2.0, 0.0]);
        assert_eq!(scaler.apply(&[f64::NAN]), [0.0, 0.0]);
        assert_eq!(scaler.apply(&[f64::NEG_INFINITY, 1.1]), [-MAX_Z, 1.0]);
    }

    #[test]
    fn the_first_axis_follows_the_spread() {
        let rows = Matrix { width: 2, values: vec![3.0, 4.0, -3.0, -4.0, 0.4, -0.3, -0.4, 0.3] };
        assert!((principal_axes(&rows, 1).times(&[0.6, 0.8])[0].abs() - 1.0).abs() < 1e-12);
    }

    #[test]
    fn selection_keeps_what_separates_the_classes() {
        let rows = Matrix { width: 2, values: vec![1.0, 1.0, -1.0, 1.0, 1.0, -1.0, -1.0, -1.0] };
        assert_eq!(select(&Samples { rows, labels: vec![0, 0, 1, 1], classes: 2 }, 1), [1]);
    }
}
