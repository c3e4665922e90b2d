//! Gradient boosting: many small regression trees, on features cut into 256 bins.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::tree::{Node, Tree, between};
use crate::error::{Checked, ensure};
use crate::matrix::{Matrix, Samples, argmax, softmax};

const BINS: usize = 256;
/// A round costs rows x features x classes; beyond this, boosting learns from a sample.
const WORK_PER_ROUND: usize = 2_500_000;

fn affordable(samples: &Samples, rng: &mut Rng) -> Samples {
    samples.at_most((WORK_PER_ROUND / (samples.width() * samples.classes)).clamp(1000, 30_000), rng)
}

/// One feature, cut at its quantiles.
struct Binned {
    /// Bin `b` holds the values up to `edges[b]`, and the last bin has no edge.
    edges: Vec<f64>,
    bin_of_row: Vec<u8>,
}

impl Binned {
    fn all(samples: &Samples) -> Vec<Binned> {
        let one = |feature: usize| {
            let values = || samples.rows.rows().map(|row| row[feature]);
            let mut sorted: Vec<f64> = values().collect();
            sorted.sort_unstable_by(f64::total_cmp);
            sorted.dedup();
            let bins = sorted.len().min(BINS);
            let starts = (1..bins).map(|bin| bin * sorted.len() / bins);
            let edges: Vec<f64> = starts.map(|start| between(sorted[start - 1], sorted[start])).collect();
            Binned {
                bin_of_row: values().map(|value| edges.partition_point(|&edge| edge < value) as u8).collect(),
                edges,
            }
        };
        (0..samples.width()).map(one).collect()
    }
}

/// For each class, regression trees whose sum is its logit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Boosted(Vec<Vec<Tree<f64>>>);

impl Boosted {
    /// 100 rounds of one tree per class, fitted to the slope of the cross-entropy.
    pub fn fit(samples: &Samples, rng: &mut Rng) -> Self {
        const ROUNDS: usize = 100;
        let samples = &affordable(samples, rng);
        let (features, priors) = (Binned::all(samples), samples.log_priors());
        let mut logits = Matrix::from_rows(samples.classes, std::iter::repeat_n(&priors, samples.len()));
        let mut trees: Vec<_> = priors.iter().map(|&prior| vec![Tree(vec![Node::Leaf(prior)])]).collect();
        for _ in 0..ROUNDS {
            let mut chances = logits.clone();
            chances.values.chunks_exact_mut(samples.classes).for_each(softmax);
            for (class, trees) in trees.iter_mut().enumerate() {
                let residual =
                    |(chances, &label): (&[f64], &usize)| f64::from(label == class) - chances[class];
                let residuals = chances.rows().zip(&samples.labels).map(residual).collect();
                let tree = Tree(vec![Node::Leaf(0.0)]);
                let mut stage = Stage { features: &features, residuals, logits: &mut logits, class, tree };
                stage.grow(0, &(0..samples.len()).collect::<Vec<_>>(), 0);
                trees.push(stage.tree);
            }
        }
        Boosted(trees)
    }

    pub fn predict(&self, row: &[f64]) -> usize {
        argmax(
            &self.0.iter().map(|trees| trees.iter().map(|tree| tree.leaf(row)).sum()).collect::<Vec<f64>>(),
        )
    }

    pub fn check(&self, width: usize, classes: usize) -> Checked {
        ensure(self.0.len() == classes, "the boosted trees do not match the classes")?;
        self.0.iter().flatten().try_for_each(|tree| tree.check(width))
    }
}

/// One regression tree while it grows.
struct Stage<'a> {
    features: &'a [Binned],
    residuals: Vec<f64>,
    logits: &'a mut Matrix,
    class: usize,
    tree: Tree<f64>,
}

impl Stage<'_> {
    const DEPTH: usize = 3;
    const RATE: f64 = 0.1;
    /// Where the model is sure and wrong, Newton's step has no bound of its own.
    const MAX_STEP: f64 = 20.0;

    fn grow(&mut self, node: usize, rows: &[usize], depth: usize) {
        let residuals: Vec<f64> = rows.iter().map(|&row| self.residuals[row]).collect();
        if depth < Self::DEPTH
            && let Some((feature, bin)) = self.best_split(rows, &residuals)
        {
            let binned = &self.features[feature];
            let (below, above): (Vec<usize>, Vec<usize>) =
                rows.iter().partition(|&&row| usize::from(binned.bin_of_row[row]) <= bin);
            let left = self.tree.split(node, feature, binned.edges[bin], [0.0; 2]);
            self.grow(left, &below, depth + 1);
            return self.grow(left + 1, &above, depth + 1);
        }
        let curvature: f64 = residuals.iter().map(|residual| residual.abs() * (1.0 - residual.abs())).sum();
        let newton =
            residuals.iter().sum::<f64>() / curvature.max(1e-12) * (1.0 - 1.0 / self.logits.width as f64);
        let value = Self::RATE * newton.clamp(-Self::MAX_STEP, Self::MAX_STEP);
        rows.iter().for_each(|&row| self.logits.row_mut(row)[self.class] += value);
        self.tree.0[node] = Node::Leaf(value);
    }

    /// The feature and bin that most reduce the squared error.
    fn best_split(&self, rows: &[usize], residuals: &[f64]) -> Option<(usize, usize)> {
        let (total, size) = (residuals.iter().sum::<f64>(), rows.len() as f64);
        let (mut best, mut best_gain) = (None, 1e-12);
        for (feature, binned) in self.features.iter().enumerate() {
            let mut histogram = [[0.0; 2]; BINS];
            for (&row, residual) in rows.iter().zip(residuals) {
                let bin = &mut histogram[usize::from(binned.bin_of_row[row])];
                *bin = [bin[0] + residual, bin[1] + 1.0];
            }
            let (mut sum, mut count) = (0.0, 0.0);
            for (bin, [bin_sum, bin_count]) in histogram[..binned.edges.len()].iter().enumerate() {
                (sum, count) = (sum + bin_sum, count + bin_count);
                // The gain is their quotient; comparing products saves a division per bin.
                let (spread, sizes) = ((sum * size - total * count).powi(2), count * (size - count) * size);
                if spread > best_gain * sizes && sizes > 0.0 {
                    (best, best_gain) = (Some((feature, bin)), spread / sizes);
                }
            }
        }
        best
    }
}
