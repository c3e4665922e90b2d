//! Growing classification trees by Gini impurity, the most useful split first.

use std::collections::BinaryHeap;
use std::ops::Range;

use fastrand::Rng;

use super::tree::{MAX_DEPTH, MAX_LEAVES, Node, Tree, between, majority};
use crate::matrix::Samples;

pub(super) fn fit(samples: &Samples, max_leaves: usize, rng: &mut Rng) -> Tree<usize> {
    let style = Style { max_leaves, features_per_split: samples.width(), random_thresholds: false };
    Ranked::new(samples).grow((0..samples.len()).collect(), style, rng)
}

#[derive(Clone, Copy)]
pub(super) struct Style {
    pub max_leaves: usize,
    pub features_per_split: usize,
    /// Try one random threshold per feature, as extra trees do, instead of all.
    pub random_thresholds: bool,
}

/// Rows prepared once for any number of trees. Integer ranks sort much faster than floats.
pub(super) struct Ranked<'a> {
    samples: &'a Samples,
    /// For each feature, its distinct values in ascending order.
    values: Vec<Vec<f64>>,
    /// For each feature, each row's position in `values`.
    ranks: Vec<Vec<u32>>,
}

#[derive(Clone, Copy)]
struct Cut {
    feature: usize,
    threshold: f64,
    /// Over both sides, the sum of squared class counts divided by the side's size.
    purity: f64,
}

/// A leaf that could be split.
struct Bud {
    node: usize,
    rows: Range<usize>,
    depth: usize,
    cut: Cut,
}

impl<'a> Ranked<'a> {
    pub fn new(samples: &'a Samples) -> Self {
        let rank = |feature: usize| {
            let mut order: Vec<(f64, usize)> = samples.rows.rows().map(|row| row[feature]).zip(0..).collect();
            order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let (mut values, mut ranks) = (Vec::new(), vec![0; order.len()]);
            for (value, row) in order {
                if values.last() != Some(&value) {
                    values.push(value);
                }
                ranks[row] = values.len() as u32 - 1;
            }
            (values, ranks)
        };
        let (values, ranks) = (0..samples.width()).map(rank).unzip();
        Ranked { samples, values, ranks }
    }

    /// Grows a tree on `rows`, which may repeat.
    pub fn grow(&self, mut rows: Vec<usize>, style: Style, rng: &mut Rng) -> Tree<usize> {
        let mut tree = Tree(vec![Node::Leaf(0)]);
        let (mut buds, mut by_gain) = (Vec::new(), BinaryHeap::new());
        let mut fresh = vec![(0, 0..rows.len(), 0)];
        loop {
            for (node, range, depth) in fresh.drain(..) {
                let here = &rows[range.clone()];
                let mut counts = vec![0; self.samples.classes];
                here.iter().for_each(|&row| counts[self.samples.labels[row]] += 1);
                let class = majority(&counts);
                tree.0[node] = Node::Leaf(class);
                if counts[class] < here.len()
                    && depth < MAX_DEPTH
                    && let Some(cut) = self.best_cut(here, &counts, style, rng)
                {
                    let gain = cut.purity - squares(&counts) as f64 / here.len() as f64;
                    // Positive floats are ordered like their bits.
                    by_gain.push((gain.max(f64::MIN_POSITIVE).to_bits(), buds.len()));
                    buds.push(Bud { node, rows: range, depth, cut });
                }
            }
            let has_room = tree.0.len().div_ceil(2) < style.max_leaves.min(MAX_LEAVES);
            let Some((_, bud)) = by_gain.pop().filter(|_| has_room) else { return tree };
            let Bud { node, rows: range, depth, cut } = &buds[bud];
            let mut middle = range.start;
            for at in range.clone() {
                if self.samples.rows.row(rows[at])[cut.feature] <= cut.threshold {
                    rows.swap(at, middle);
                    middle += 1;
                }
            }
            let left = tree.split(*node, cut.feature, cut.threshold, [0, 0]);
            fresh.extend([(left, range.start..middle, depth + 1), (left + 1, middle..range.end, depth + 1)]);
        }
    }

    /// Features that are constant in `rows` do not count towards those tried.
    fn best_cut(&self, rows: &[usize], counts: &[usize], style: Style, rng: &mut Rng) -> Option<Cut> {
        let mut features: Vec<usize> = (0..self.samples.width()).collect();
        (0..features.len())
            .filter_map(|tried| {
                features.swap(tried, rng.usize(tried..self.samples.width()));
                if style.random_thresholds {
                    self.random_cut(features[tried], rows, counts, rng)
                } else {
                    self.exact_cut(features[tried], rows, counts)
                }
            })
            .take(style.features_per_split)
            .max_by(|a, b| a.purity.total_cmp(&b.purity))
    }

    fn exact_cut(&self, feature: usize, rows: &[usize], counts: &[usize]) -> Option<Cut> {
        let (ranks, labels) = (&self.ranks[feature], &self.samples.labels);
        let mut keys: Vec<u64> =
            rows.iter().map(|&row| u64::from(ranks[row]) << 32 | labels[row] as u64).collect();
        keys.sort_unstable();
        let mut below = vec![0; counts.len()];
        let (mut squares_below, mut squares_above) = (0, squares(counts));
        let (mut best, mut best_purity) = (None, 0.0);
        for (size, pair) in (1..).zip(keys.windows(2)) {
            let label = pair[0] as u32 as usize;
            squares_below += 2 * below[label] + 1;
            squares_above -= 2 * (counts[label] - below[label]) - 1;
            below[label] += 1;
            let (rank, next) = ((pair[0] >> 32) as usize, (pair[1] >> 32) as usize);
            let purity =
                squares_below as f64 / size as f64 + squares_above as f64 / (rows.len() - size) as f64;
            if purity > best_purity && rank < next {
                (best, best_purity) = (Some((rank, next)), purity);
            }
        }
        let values = &self.values[feature];
        best.map(|(rank, next)| Cut {
            feature,
            threshold: between(values[rank], values[next]),
            purity: best_purity,
        })
    }

    fn random_cut(&self, feature: usize, rows: &[usize], counts: &[usize], rng: &mut Rng) -> Option<Cut> {
        let values: Vec<f64> = rows.iter().map(|&row| self.samples.rows.row(row)[feature]).collect();
        let (low, high) =
            values.iter().fold((f64::MAX, f64::MIN), |(low, high), &value| (value.min(low), value.max(high)));
        let threshold = Some(low + rng.f64() * (high - low)).filter(|&drawn| drawn < high).unwrap_or(low);
        let mut below = vec![0; counts.len()];
        for (&row, &value) in rows.iter().zip(&values) {
            below[self.samples.labels[row]] += usize::from(value <= threshold);
        }
        let size: usize = below.iter().sum();
        let squares_above: usize = counts.iter().zip(&below).map(|(all, below)| (all - below).pow(2)).sum();
        let purity = squares(&below) as f64 / size as f64 + squares_above as f64 / (rows.len() - size) as f64;
        (low < high).then_some(Cut { feature, threshold, purity })
    }
}

fn squares(counts: &[usize]) -> usize {
    counts.iter().map(|count| count * count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Matrix;

    #[test]
    fn a_tree_learns_exclusive_or_unless_it_may_not_grow() {
        let rows = Matrix { width: 2, values: vec![0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0] };
        let samples = Samples { rows, labels: vec![0, 1, 1, 0], classes: 2 };
        let tree = fit(&samples, 100, &mut Rng::with_seed(1));
        assert_eq!(samples.rows.rows().map(|row| tree.leaf(row)).collect::<Vec<_>>(), samples.labels);
        assert_eq!(fit(&samples, 2, &mut Rng::with_seed(1)).0.len(), 3);
    }
}
