//! A vote among the five nearest rows.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::tree::majority;
use crate::error::{Checked, ensure};
use crate::matrix::{Matrix, Samples, squared_distance};

const VOTERS: usize = 5;
/// Every prediction reads every stored row, so a large table is sampled.
const MAX_ROWS: usize = 10_000;
const MAX_VALUES: usize = 400_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Neighbours {
    rows: Matrix,
    labels: Vec<usize>,
}

impl Neighbours {
    pub fn fit(samples: &Samples, rng: &mut Rng) -> Self {
        let Samples { rows, labels, .. } = samples.at_most(MAX_ROWS.min(MAX_VALUES / samples.width()), rng);
        Neighbours { rows, labels }
    }

    pub fn predict(&self, row: &[f64], classes: usize) -> usize {
        let mut nearest = [(f64::INFINITY, None); VOTERS];
        for (other, &label) in self.rows.rows().zip(&self.labels) {
            let distance = squared_distance(row, other);
            if distance < nearest[VOTERS - 1].0 {
                nearest[VOTERS - 1] = (distance, Some(label));
                nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
            }
        }
        let mut votes = vec![0; classes];
        nearest.iter().filter_map(|(_, label)| *label).for_each(|label| votes[label] += 1);
        majority(&votes)
    }

    pub fn check(&self, width: usize, classes: usize) -> Checked {
        self.rows.check(width)?;
        let known = self.labels.iter().all(|&label| label < classes);
        ensure(known && self.labels.len() == self.rows.height(), "the stored rows do not match their labels")
    }
}
