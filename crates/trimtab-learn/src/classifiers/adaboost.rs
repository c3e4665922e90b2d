//! AdaBoost for many classes (SAMME): each tree learns from the rows that earlier ones got wrong.

use fastrand::Rng;

use super::cart::{Ranked, Style};
use super::forest::Forest;
use crate::matrix::Samples;

const ROUNDS: usize = 50;
/// Every round sorts the rows again, so a large table is sampled.
const MAX_ROWS: usize = 10_000;

pub(super) fn fit(samples: &Samples, rng: &mut Rng) -> Forest {
    let samples = &samples.at_most(MAX_ROWS, rng);
    let classes = samples.class_counts().iter().filter(|&&count| count > 0).count();
    // A stump can name only two classes, so a tree gets as many leaves as there are classes.
    let style = Style { max_leaves: classes, features_per_split: samples.width(), random_thresholds: false };
    let (ranked, mut weights) = (Ranked::new(samples), vec![1.0; samples.len()]);
    let mut trees = Vec::new();
    for _ in 0..ROUNDS {
        let tree = ranked.grow(resample(&weights, rng), style, rng);
        let is_wrong = |&row: &usize| tree.leaf(samples.rows.row(row)) != samples.labels[row];
        let wrong: Vec<usize> = (0..samples.len()).filter(is_wrong).collect();
        if wrong.is_empty() {
            return Forest(vec![(1.0, tree)]);
        }
        let error = wrong.iter().map(|&row| weights[row]).sum::<f64>() / samples.len() as f64;
        let boost = (1.0 - error) / error.max(1e-9) * (classes - 1) as f64;
        if boost <= 1.0 {
            continue; // No better than chance.
        }
        trees.push((boost.ln(), tree));
        wrong.iter().for_each(|&row| weights[row] *= boost);
        let mean = weights.iter().sum::<f64>() / samples.len() as f64;
        weights.iter_mut().for_each(|weight| *weight /= mean);
    }
    Forest(trees)
}

/// Each row as often as its weight says, with the fractions carried over to the next. The mean weight is 1.
fn resample(weights: &[f64], rng: &mut Rng) -> Vec<usize> {
    let (mut rows, mut credit) = (Vec::with_capacity(weights.len()), rng.f64());
    for (row, weight) in weights.iter().enumerate() {
        credit += weight;
        rows.extend(std::iter::repeat_n(row, credit as usize));
        credit = credit.fract();
    }
    rows
}
