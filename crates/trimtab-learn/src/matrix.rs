//! Rows of numbers in one allocation, and the labelled form that classifiers learn from.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::error::{Checked, ensure};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Matrix {
    pub width: usize,
    pub values: Vec<f64>,
}

impl Matrix {
    pub fn zeros(height: usize, width: usize) -> Self {
        Matrix { width, values: vec![0.0; height * width] }
    }

    pub fn from_rows(width: usize, rows: impl Iterator<Item = impl AsRef<[f64]>>) -> Self {
        let mut values = Vec::new();
        rows.for_each(|row| values.extend_from_slice(row.as_ref()));
        Matrix { width, values }
    }

    pub fn height(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn row(&self, index: usize) -> &[f64] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn row_mut(&mut self, index: usize) -> &mut [f64] {
        &mut self.values[index * self.width..][..self.width]
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.values.chunks_exact(self.width)
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        self.rows().map(|row| dot(row, vector)).collect()
    }

    /// Checks that there are whole rows of this width, and at least one.
    pub fn check(&self, width: usize) -> Checked {
        let whole = width > 0 && !self.values.is_empty() && self.values.len().is_multiple_of(width);
        ensure(self.width == width && whole, "a matrix has the wrong shape")
    }
}

/// Transformed rows with their classes. There is at least one row, but a class may have none.
pub(crate) struct Samples {
    pub rows: Matrix,
    pub labels: Vec<usize>,
    pub classes: usize,
}

impl Samples {
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn width(&self) -> usize {
        self.rows.width
    }

    pub fn class_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes];
        self.labels.iter().for_each(|&label| counts[label] += 1);
        counts
    }

    /// A class without rows gets a prior too small ever to win.
    pub fn log_priors(&self) -> Vec<f64> {
        self.class_counts().iter().map(|&count| (count as f64 / self.len() as f64).ln().max(-1e30)).collect()
    }

    /// All rows, or about `limit` of them in which every class keeps its share and at least one row.
    pub fn at_most(&self, limit: usize, rng: &mut Rng) -> Samples {
        let mut quotas: Vec<usize> =
            self.class_counts().iter().map(|count| (count * limit).div_ceil(self.len())).collect();
        let mut kept = draw(self.len(), usize::MAX, rng);
        kept.retain(|&row| {
            let quota = &mut quotas[self.labels[row]];
            std::mem::replace(quota, quota.saturating_sub(1)) > 0
        });
        let rows = Matrix::from_rows(self.width(), kept.iter().map(|&row| self.rows.row(row)));
        Samples { rows, labels: kept.iter().map(|&row| self.labels[row]).collect(), classes: self.classes }
    }

    pub fn class_means(&self) -> Matrix {
        let counts = self.class_counts();
        let mut means = Matrix::zeros(self.classes, self.width());
        for (row, &label) in self.rows.rows().zip(&self.labels) {
            add_scaled(means.row_mut(label), 1.0 / counts[label] as f64, row);
        }
        means
    }
}

/// At most `limit` of the numbers below `count`, in random order.
pub(crate) fn draw(count: usize, limit: usize, rng: &mut Rng) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..count).collect();
    rng.shuffle(&mut indices);
    indices.truncate(limit);
    indices
}

#[inline]
pub(crate) fn dot(left: &[f64], right: &[f64]) -> f64 {
    sum_over_pairs(left, right, |a, b| a * b)
}

#[inline]
pub(crate) fn squared_distance(left: &[f64], right: &[f64]) -> f64 {
    sum_over_pairs(left, right, |a, b| (a - b) * (a - b))
}

#[inline]
fn sum_over_pairs(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    // Four running sums, since the compiler may not reorder one.
    let ((left_fours, left_rest), (right_fours, right_rest)) =
        (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in left_fours.iter().zip(right_fours) {
        sums = std::array::from_fn(|lane| sums[lane] + term(a[lane], b[lane]));
    }
    let rest: f64 = left_rest.iter().zip(right_rest).map(|(&a, &b)| term(a, b)).sum();
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest
}

#[inline]
pub(crate) fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    target.iter_mut().zip(source).for_each(|(sum, value)| *sum += factor * value);
}

/// The position of the first greatest value; 0 if there is none.
pub(crate) fn argmax(values: &[f64]) -> usize {
    (1..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

pub(crate) fn softmax(values: &mut [f64]) {
    let greatest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    values.iter_mut().for_each(|value| *value = (*value - greatest).exp());
    let sum: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= sum);
}
