//! Trees that vote: random forests and extra trees, and the stored form of AdaBoost.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::cart::{Ranked, Style};
use super::tree::Tree;
use crate::error::Checked;
use crate::matrix::{Samples, argmax, draw};
use crate::parallel;

const TREES: usize = 100;
/// Each tree draws its own rows, so that a forest sees all of a large table at a bounded cost.
const ROWS_PER_TREE: usize = 10_000;
const MAX_LEAVES: usize = 2048;

/// Trees, each with the weight of its vote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Forest(pub Vec<(f64, Tree<usize>)>);

impl Forest {
    /// The best splits, on rows drawn with replacement.
    pub fn random(samples: &Samples, rng: &mut Rng) -> Self {
        let count = samples.len();
        Forest::grow(samples, false, rng, &|rng| {
            (0..count.min(ROWS_PER_TREE)).map(|_| rng.usize(..count)).collect()
        })
    }

    /// Random splits, on rows drawn without replacement.
    pub fn extra(samples: &Samples, rng: &mut Rng) -> Self {
        Forest::grow(samples, true, rng, &|rng| draw(samples.len(), ROWS_PER_TREE, rng))
    }

    fn grow(
        samples: &Samples,
        random_thresholds: bool,
        rng: &mut Rng,
        rows: &(dyn Fn(&mut Rng) -> Vec<usize> + Sync),
    ) -> Self {
        let ranked = Ranked::new(samples);
        let style =
            Style { max_leaves: MAX_LEAVES, features_per_split: samples.width().isqrt(), random_thresholds };
        // Seeds are drawn beforehand, so that the order in which trees are grown does not matter.
        let seeds: Vec<u64> = (0..TREES).map(|_| rng.u64(..)).collect();
        Forest(parallel::map(TREES, &|tree| {
            let rng = &mut Rng::with_seed(seeds[tree]);
            (1.0, ranked.grow(rows(rng), style, rng))
        }))
    }

    pub fn predict(&self, row: &[f64], classes: usize) -> usize {
        let mut votes = vec![0.0; classes];
        self.0.iter().for_each(|(weight, tree)| votes[tree.leaf(row)] += weight);
        argmax(&votes)
    }

    pub fn check(&self, width: usize, classes: usize) -> Checked {
        self.0.iter().try_for_each(|(_, tree)| tree.check_classes(width, classes))
    }
}
