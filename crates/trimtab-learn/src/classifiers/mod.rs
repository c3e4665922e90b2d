//! The classifiers. Each fits to z-scored rows, predicts, and checks itself after loading.

mod cart;
pub mod network;
mod threshold;
pub(crate) mod tree;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use self::network::Network;
use self::tree::Tree;
use crate::error::Checked;
use crate::matrix::Samples;
use crate::{Algorithm, Recipe, TrainError};

/// What is stored. Several algorithms share one form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Classifier {
    Tree(Tree<usize>),
    Network(Network),
}

impl Classifier {
    pub fn fit(samples: &Samples, recipe: &Recipe) -> Result<Self, TrainError> {
        let rng = &mut Rng::with_seed(recipe.seed);
        Ok(match recipe.algorithm {
            Algorithm::DecisionTree => Classifier::Tree(cart::fit(samples, recipe.max_leaves, rng)),
            Algorithm::Mlp => Classifier::Network(network::fit(samples, rng)),
            Algorithm::Threshold => Classifier::Tree(threshold::fit(samples)),
        })
    }

    pub fn predict(&self, row: &[f64], _classes: usize) -> usize {
        match self {
            Classifier::Tree(tree) => tree.leaf(row),
            Classifier::Network(network) => network.predict(row),
        }
    }

    pub fn check(&self, width: usize, classes: usize) -> Checked {
        match self {
            Classifier::Tree(tree) => tree.check_classes(width, classes),
            Classifier::Network(network) => network.check(width, classes),
        }
    }
}
