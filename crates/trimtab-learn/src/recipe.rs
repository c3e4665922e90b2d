//! What to train.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::TrainError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
pub enum Algorithm {
    AdaBoost,
    DecisionTree,
    ExtraTrees,
    GradientBoosting,
    Knn,
    Lda,
    /// The three-layer network.
    Mlp,
    NaiveBayes,
    Qda,
    RandomForest,
    Sgd,
    SvmLinear,
    SvmLinearOvr,
    SvmPoly,
    SvmRbf,
    /// The baseline: the best single threshold on one feature.
    Threshold,
}

impl Algorithm {
    /// Every classifier but the threshold baseline, from the simplest model to the largest.
    pub const ALL: &[Algorithm] = &[
        Algorithm::DecisionTree,
        Algorithm::NaiveBayes,
        Algorithm::Lda,
        Algorithm::Qda,
        Algorithm::Sgd,
        Algorithm::SvmLinearOvr,
        Algorithm::Mlp,
        Algorithm::AdaBoost,
        Algorithm::SvmLinear,
        Algorithm::SvmPoly,
        Algorithm::SvmRbf,
        Algorithm::Knn,
        Algorithm::GradientBoosting,
        Algorithm::RandomForest,
        Algorithm::ExtraTrees,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Algorithm::AdaBoost => "adaboost",
            Algorithm::DecisionTree => "decision-tree",
            Algorithm::ExtraTrees => "extra-trees",
            Algorithm::GradientBoosting => "gradient-boosting",
            Algorithm::Knn => "knn",
            Algorithm::Lda => "lda",
            Algorithm::Mlp => "mlp",
            Algorithm::NaiveBayes => "naive-bayes",
            Algorithm::Qda => "qda",
            Algorithm::RandomForest => "random-forest",
            Algorithm::Sgd => "sgd",
            Algorithm::SvmLinear => "svm-linear",
            Algorithm::SvmLinearOvr => "svm-linear-ovr",
            Algorithm::SvmPoly => "svm-poly",
            Algorithm::SvmRbf => "svm-rbf",
            Algorithm::Threshold => "threshold",
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Algorithm {
    type Err = TrainError;

    fn from_str(name: &str) -> Result<Self, TrainError> {
        let known = || Algorithm::ALL.iter().copied().chain([Algorithm::Threshold]);
        known().find(|algorithm| algorithm.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let names: Vec<&str> = known().map(Algorithm::name).collect();
            TrainError::Recipe(format!("there is no classifier {name:?}; choose from {}", names.join(", ")))
        })
    }
}

impl From<Algorithm> for &'static str {
    fn from(algorithm: Algorithm) -> Self {
        algorithm.name()
    }
}

impl TryFrom<String> for Algorithm {
    type Error = TrainError;

    fn try_from(name: String) -> Result<Self, TrainError> {
        name.parse()
    }
}

/// What stands between the layers of a network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activation {
    /// The only one that fixed point has.
    #[default]
    Relu,
    Sigmoid,
    Tanh,
}

impl FromStr for Activation {
    type Err = TrainError;

    fn from_str(name: &str) -> Result<Self, TrainError> {
        match name.trim().to_lowercase().as_str() {
            "relu" => Ok(Activation::Relu),
            "sigmoid" => Ok(Activation::Sigmoid),
            "tanh" => Ok(Activation::Tanh),
            _ => Err(TrainError::Recipe("choose from relu, sigmoid, tanh".into())),
        }
    }
}

/// A classifier and the steps before it. Features are always z-scored.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pub algorithm: Algorithm,
    /// Use this feature alone.
    pub only_feature: Option<String>,
    /// Keep this many features: those that best separate the classes.
    pub select: Option<usize>,
    /// Project onto this many principal components.
    pub pca: Option<usize>,
    /// The most leaves of a decision tree. The most useful splits are made first.
    pub max_leaves: usize,
    pub activation: Activation,
    pub seed: u64,
}

impl Recipe {
    pub fn new(algorithm: Algorithm) -> Self {
        Recipe {
            algorithm,
            only_feature: None,
            select: None,
            pca: None,
            max_leaves: 4096,
            activation: Activation::Relu,
            seed: 1,
        }
    }

    /// The baseline: the single threshold on `feature` that gets the most rows right.
    pub fn threshold(feature: &str) -> Self {
        Recipe { only_feature: Some(feature.to_owned()), ..Recipe::new(Algorithm::Threshold) }
    }
}
