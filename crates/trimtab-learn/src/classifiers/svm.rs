//! Support vector machines with a kernel: one for each pair of classes, which then vote.

use std::cell::OnceCell;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::tree::majority;
use crate::error::{Checked, ensure};
use crate::matrix::{Matrix, Samples, dot, squared_distance};

/// Training is quadratic in the rows, so a large table is sampled.
const MAX_ROWS: usize = 3000;
const MAX_VALUES: usize = 400_000;
const STEPS_PER_ROW: usize = 10;
/// The cost of a row on the wrong side: C.
const COST: f64 = 1.0;
const TOLERANCE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kernel {
    Linear,
    Cubic,
    Radial,
}

impl Kernel {
    fn between(self, gamma: f64, a: &[f64], b: &[f64]) -> f64 {
        match self {
            Kernel::Linear => dot(a, b),
            // The 1 keeps the lower powers, without which z-scores near zero all look alike.
            Kernel::Cubic => (gamma * dot(a, b) + 1.0).powi(3),
            Kernel::Radial => (-gamma * squared_distance(a, b)).exp(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Svm {
    kernel: Kernel,
    gamma: f64,
    /// The support vectors, which all pairs share.
    vectors: Matrix,
    pairs: Vec<Pair>,
    /// The answer if training saw one class only.
    fallback: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pair {
    /// The classes on the positive and the negative side.
    classes: [usize; 2],
    bias: f64,
    /// A support vector and its weight.
    terms: Vec<(usize, f64)>,
}

impl Svm {
    pub fn fit(samples: &Samples, kernel: Kernel, rng: &mut Rng) -> Self {
        let samples = &samples.at_most(MAX_ROWS.min(MAX_VALUES / samples.width()), rng);
        let gamma = samples.len() as f64 / dot(&samples.rows.values, &samples.rows.values).max(1e-9);
        let mut members = vec![Vec::new(); samples.classes];
        samples.labels.iter().enumerate().for_each(|(row, &label)| members[label].push(row));
        let present: Vec<usize> = (0..samples.classes).filter(|&class| !members[class].is_empty()).collect();
        let mut pairs = Vec::new();
        for (at, &first) in present.iter().enumerate() {
            for &second in &present[at + 1..] {
                let rows = [&members[first][..], &members[second][..]].concat();
                let similarity = |a: usize, b: usize| {
                    kernel.between(gamma, samples.rows.row(rows[a]), samples.rows.row(rows[b]))
                };
                let (weights, bias) = solve(rows.len(), members[first].len(), similarity);
                let terms = rows.iter().copied().zip(weights).filter(|(_, weight)| *weight != 0.0).collect();
                pairs.push(Pair { classes: [first, second], bias, terms });
            }
        }
        // Row 0 is always kept, so that the matrix is never empty.
        let mut used: Vec<usize> =
            pairs.iter().flat_map(|pair| &pair.terms).map(|term| term.0).chain([0]).collect();
        used.sort_unstable();
        used.dedup();
        for (vector, _) in pairs.iter_mut().flat_map(|pair| &mut pair.terms) {
            *vector = used.partition_point(|row| row < vector);
        }
        let vectors = Matrix::from_rows(samples.width(), used.iter().map(|&row| samples.rows.row(row)));
        Svm { kernel, gamma, vectors, pairs, fallback: present[0] }
    }

    pub fn predict(&self, row: &[f64], classes: usize) -> usize {
        let similarities: Vec<f64> =
            self.vectors.rows().map(|vector| self.kernel.between(self.gamma, row, vector)).collect();
        let mut votes = vec![0; classes];
        for pair in &self.pairs {
            let sum: f64 = pair.terms.iter().map(|&(vector, weight)| weight * similarities[vector]).sum();
            votes[pair.classes[usize::from(sum + pair.bias < 0.0)]] += 1;
        }
        if self.pairs.is_empty() { self.fallback } else { majority(&votes) }
    }

    pub fn check(&self, width: usize, classes: usize) -> Checked {
        self.vectors.check(width)?;
        let sound = |pair: &Pair| {
            pair.classes.iter().all(|&class| class < classes)
                && pair.terms.iter().all(|term| term.0 < self.vectors.height())
        };
        ensure(
            self.fallback < classes && self.pairs.iter().all(sound),
            "the SVM names an unknown class or vector",
        )
    }
}

/// Sequential minimal optimisation, choosing each pair of rows by its second-order gain.
/// The first `positives` rows are on the positive side. Gives each row's signed weight, and the bias.
fn solve(rows: usize, positives: usize, similarity: impl Fn(usize, usize) -> f64) -> (Vec<f64>, f64) {
    let cache = vec![OnceCell::new(); rows];
    let column =
        |a: usize| -> &Vec<f64> { cache[a].get_or_init(|| (0..rows).map(|b| similarity(a, b)).collect()) };
    let diagonal: Vec<f64> = (0..rows).map(|row| similarity(row, row)).collect();
    let ceiling = |row: usize| if row < positives { COST } else { 0.0 };
    let floor = |row: usize| ceiling(row) - COST;
    let mut weights = vec![0.0; rows];
    // How much the objective gains as each weight rises.
    let mut slopes: Vec<f64> = (0..rows).map(|row| if row < positives { 1.0 } else { -1.0 }).collect();
    let mut bias = 0.0;
    for _ in 0..STEPS_PER_ROW * rows.max(100) {
        let (mut up, mut highest) = (0, f64::NEG_INFINITY);
        for (row, (&slope, &weight)) in slopes.iter().zip(&weights).enumerate() {
            if slope > highest && weight < ceiling(row) {
                (up, highest) = (row, slope);
            }
        }
        let to_up = column(up);
        let curvature = |row: usize| (diagonal[up] + diagonal[row] - 2.0 * to_up[row]).max(1e-12);
        let (mut down, mut best_gain, mut lowest) = (up, 0.0, highest);
        for (row, (&slope, &weight)) in slopes.iter().zip(&weights).enumerate() {
            if slope < highest && weight > floor(row) {
                lowest = lowest.min(slope);
                if (highest - slope).powi(2) > best_gain * curvature(row) {
                    (down, best_gain) = (row, (highest - slope).powi(2) / curvature(row));
                }
            }
        }
        // The weights sum to zero, so some can always rise, and `highest` is finite.
        bias = highest.midpoint(lowest);
        if highest - lowest < TOLERANCE {
            break;
        }
        let room = (ceiling(up) - weights[up]).min(weights[down] - floor(down));
        let step = ((highest - slopes[down]) / curvature(down)).min(room);
        weights[up] += step;
        weights[down] -= step;
        for ((slope, a), b) in slopes.iter_mut().zip(to_up).zip(column(down)) {
            *slope -= step * (a - b);
        }
    }
    (weights, bias)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_boundary_lies_midway_between_the_closest_rows() {
        let points = [5.0, 3.0, 1.0, -4.0];
        let (weights, bias) = solve(4, 2, |a, b| points[a] * points[b]);
        assert!(
            (dot(&weights, &points) - 1.0).abs() < 1e-2 && (bias + 2.0).abs() < 1e-2,
            "{weights:?} {bias}"
        );
    }
}
