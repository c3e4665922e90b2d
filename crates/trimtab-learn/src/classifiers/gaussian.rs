//! Classes as normal distributions: naive Bayes, and linear and quadratic discriminant analysis.

use serde::{Deserialize, Serialize};

use super::network::Network;
use crate::TrainError;
use crate::error::{Checked, ensure};
use crate::linalg::{covariance, whitener};
use crate::matrix::{Matrix, Samples, add_scaled, argmax, dot};

/// The most covariance entries that QDA may store, so that the model fits its file.
const MAX_ENTRIES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gaussians(Vec<Gaussian>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Gaussian {
    /// The log of the prior times the density at the mean.
    peak: f64,
    mean: Vec<f64>,
    whitener: Whitener,
}

/// What turns a distance from the mean into standard deviations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Whitener {
    Diagonal(Vec<f64>),
    Full(Matrix),
}

impl Gaussians {
    pub fn naive_bayes(samples: &Samples) -> Self {
        Gaussians::fit(samples, &|centred| {
            let variance = |at: usize| {
                centred.rows().map(|row| row[at] * row[at]).sum::<f64>() / centred.height().max(1) as f64
            };
            Whitener::Diagonal((0..centred.width).map(|at| 1.0 / (variance(at) + 1e-9).sqrt()).collect())
        })
    }

    pub fn qda(samples: &Samples) -> Result<Self, TrainError> {
        if samples.classes * samples.width().pow(2) > MAX_ENTRIES {
            let cause = format!(
                "qda needs classes x features^2 to be at most {MAX_ENTRIES}; use PCA or select features"
            );
            return Err(TrainError::Recipe(cause));
        }
        Ok(Gaussians::fit(samples, &|centred| Whitener::Full(whitener(&covariance(centred), 1e-3))))
    }

    fn fit(samples: &Samples, whiten: &dyn Fn(&Matrix) -> Whitener) -> Self {
        let (means, priors, centred) = (samples.class_means(), samples.log_priors(), centred(samples));
        let of_class = |class: usize| {
            let own =
                centred.rows().zip(&samples.labels).filter(|(_, label)| **label == class).map(|(row, _)| row);
            let own = Matrix::from_rows(centred.width, own);
            let whitener = whiten(&own);
            let log_determinant: f64 = match &whitener {
                Whitener::Diagonal(gains) => gains.iter().map(|gain| gain.ln()).sum(),
                Whitener::Full(lower) => (0..lower.width).map(|at| lower.row(at)[at].ln()).sum(),
            };
            let peak = if own.values.is_empty() { f64::MIN } else { priors[class] + log_determinant };
            Gaussian { peak, mean: means.row(class).to_vec(), whitener }
        };
        Gaussians((0..samples.classes).map(of_class).collect())
    }

    pub fn predict(&self, row: &[f64]) -> usize {
        let log_density = |gaussian: &Gaussian| {
            let offset = row.iter().zip(&gaussian.mean).map(|(value, mean)| value - mean);
            let white: Vec<f64> = match &gaussian.whitener {
                Whitener::Diagonal(gains) => offset.zip(gains).map(|(offset, gain)| offset * gain).collect(),
                Whitener::Full(lower) => lower.times(&offset.collect::<Vec<_>>()),
            };
            gaussian.peak - dot(&white, &white) / 2.0
        };
        argmax(&self.0.iter().map(log_density).collect::<Vec<_>>())
    }

    pub fn check(&self, width: usize, classes: usize) -> Checked {
        let fits = |gaussian: &Gaussian| match &gaussian.whitener {
            Whitener::Diagonal(gains) => gaussian.mean.len() == width && gains.len() == width,
            Whitener::Full(lower) => {
                gaussian.mean.len() == width && lower.check(width).is_ok() && lower.height() == width
            }
        };
        ensure(self.0.len() == classes && self.0.iter().all(fits), "the distributions have the wrong shape")
    }
}

/// All classes share one covariance, which makes the boundaries planes.
pub(super) fn lda(samples: &Samples) -> Network {
    let lower = whitener(&covariance(&centred(samples)), 1e-8);
    let unit = |(mean, prior): (&[f64], f64)| {
        let white = lower.times(mean);
        let mut weights = vec![0.0; samples.width()];
        lower.rows().zip(&white).for_each(|(row, &factor)| add_scaled(&mut weights, factor, row));
        weights.push(prior - dot(&white, &white) / 2.0);
        weights
    };
    Network::planes(
        samples.width(),
        samples.class_means().rows().zip(samples.log_priors()).flat_map(unit).collect(),
    )
}

/// Each row less the mean of its class.
fn centred(samples: &Samples) -> Matrix {
    let (means, mut rows) = (samples.class_means(), samples.rows.clone());
    samples
        .labels
        .iter()
        .enumerate()
        .for_each(|(row, &label)| add_scaled(rows.row_mut(row), -1.0, means.row(label)));
    rows
}
