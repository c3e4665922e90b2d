//! The classifiers. Each fits to z-scored rows, predicts, and checks itself after loading.

mod adaboost;
mod boosting;
mod cart;
mod forest;
mod gaussian;
mod linear;
mod neighbours;
pub mod network;
mod svm;
mod threshold;
pub(crate) mod tree;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use self::boosting::Boosted;
use self::forest::Forest;
use self::gaussian::Gaussians;
use self::neighbours::Neighbours;
use self::network::Network;
use self::svm::{Kernel, Svm};
use self::tree::Tree;
use crate::error::Checked;
use crate::matrix::Samples;
use crate::{Algorithm, Recipe, TrainError};

/// What is stored. Several algorithms share one form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Classifier {
    Tree(Tree<usize>),
    Forest(Forest),
    Boosted(Boosted),
    Network(Network),
    Gaussians(Gaussians),
    Neighbours(Neighbours),
    Svm(Svm),
}

impl Classifier {
    pub fn fit(samples: &Samples, recipe: &Recipe) -> Result<Self, TrainError> {
        let rng = &mut Rng::with_seed(recipe.seed);
        Ok(match recipe.algorithm {
            Algorithm::AdaBoost => Classifier::Forest(adaboost::fit(samples, rng)),
            Algorithm::DecisionTree => Classifier::Tree(cart::fit(samples, recipe.max_leaves, rng)),
            Algorithm::ExtraTrees => Classifier::Forest(Forest::extra(samples, rng)),
            Algorithm::GradientBoosting => Classifier::Boosted(Boosted::fit(samples, rng)),
            Algorithm::Knn => Classifier::Neighbours(Neighbours::fit(samples, rng)),
            Algorithm::Lda => Classifier::Network(gaussian::lda(samples)),
            Algorithm::Mlp => Classifier::Network(network::fit(samples, recipe.activation, rng)),
            Algorithm::NaiveBayes => Classifier::Gaussians(Gaussians::naive_bayes(samples)),
            Algorithm::Qda => Classifier::Gaussians(Gaussians::qda(samples)?),
            Algorithm::RandomForest => Classifier::Forest(Forest::random(samples, rng)),
            Algorithm::Sgd => Classifier::Network(linear::sgd(samples, rng)),
            Algorithm::SvmLinear => Classifier::Svm(Svm::fit(samples, Kernel::Linear, rng)),
            Algorithm::SvmLinearOvr => Classifier::Network(linear::svm(samples, rng)),
            Algorithm::SvmPoly => Classifier::Svm(Svm::fit(samples, Kernel::Cubic, rng)),
            Algorithm::SvmRbf => Classifier::Svm(Svm::fit(samples, Kernel::Radial, rng)),
            Algorithm::Threshold => Classifier::Tree(threshold::fit(samples)),
        })
    }

    pub fn predict(&self, row: &[f64], classes: usize) -> usize {
        match self {
            Classifier::Tree(tree) => tree.leaf(row),
            Classifier::Forest(forest) => forest.predict(row, classes),
            Classifier::Boosted(boosted) => boosted.predict(row),
            Classifier::Network(network) => network.predict(row),
            Classifier::Gaussians(gaussians) => gaussians.predict(row),
            Classifier::Neighbours(neighbours) => neighbours.predict(row, classes),
            Classifier::Svm(svm) => svm.predict(row, classes),
        }
    }

    pub fn check(&self, width: usize, classes: usize) -> Checked {
        match self {
            Classifier::Tree(tree) => tree.check_classes(width, classes),
            Classifier::Forest(forest) => forest.check(width, classes),
            Classifier::Boosted(boosted) => boosted.check(width, classes),
            Classifier::Network(network) => network.check(width, classes),
            Classifier::Gaussians(gaussians) => gaussians.check(width, classes),
            Classifier::Neighbours(neighbours) => neighbours.check(width, classes),
            Classifier::Svm(svm) => svm.check(width, classes),
        }
    }
}
