//! From a model to words, and back.

use fastrand::Rng;

use super::integer::GAIN_MASK;
use super::layout::*;
use super::{FixedError, FixedModel};
use crate::classifiers::Classifier;
use crate::classifiers::network::{Layer, Network};
use crate::classifiers::tree::{Node, Tree};
use crate::error::ensure;
use crate::matrix::{Matrix, dot};
use crate::model::Parts;
use crate::transform::Transform;
use crate::{Activation, Algorithm, Model, Scaler};

const WEIGHT_ONE: f64 = (1 << WEIGHT_BITS) as f64;
/// Inputs can reach this many deviations from the mean before they saturate.
const HEADROOM: f64 = 16.0;
const MAX_EXPONENT: i32 = 512;

impl FixedModel {
    /// Quantises a decision tree, a threshold or the three-layer network, with its normalisation.
    pub fn quantise(model: &Model) -> Result<Self, FixedError> {
        let Parts { transform, classifier, classes, .. } = &model.0;
        match classifier {
            Classifier::Tree(tree) => FixedModel::from_tree(tree, transform, classes.len()),
            Classifier::Network(network) if model.algorithm() == Algorithm::Mlp => {
                FixedModel::from_network(network, transform, classes.len())
            }
            _ => Err(FixedError::Unsupported("this classifier; train a decision-tree or an mlp")),
        }
    }

    /// A network with random weights, for features that are spread as `scaler` says.
    pub fn untrained(scaler: &Scaler, classes: usize, seed: u64) -> Result<Self, FixedError> {
        let transform = Transform { scaler: scaler.clone(), selection: None, pca: None };
        transform.check(scaler.means.len()).map_err(FixedError::Malformed)?;
        at_most("classes", classes, MAX_CLASSES)?;
        let network =
            Network::three_layer(scaler.means.len(), classes, Activation::Relu, &mut Rng::with_seed(seed));
        FixedModel::from_words(FixedModel::from_network(&network, &transform, classes)?.words())
    }

    /// Checks words that come from elsewhere, such as those that the kernel has adapted.
    pub fn from_words(words: &[i32]) -> Result<Self, FixedError> {
        let words: Words = words.try_into().map_err(|_| FixedError::Malformed("it has the wrong length"))?;
        let fixed = FixedModel(Box::new(words));
        fixed.check_header().map_err(FixedError::Malformed)?;
        let unnamed = |count: i32| vec![String::new(); count as usize];
        fixed.to_model(&unnamed(words[FEATURES]), &unnamed(words[CLASSES]))?;
        Ok(fixed)
    }

    /// The way back: a model that can be saved. It has no score, since its weights may have changed.
    pub fn to_model(&self, features: &[String], classes: &[String]) -> Result<Model, FixedError> {
        if (features.len(), classes.len()) != (self.0[FEATURES] as usize, self.0[CLASSES] as usize) {
            return Err(FixedError::Malformed("the names do not match its features and classes"));
        }
        let scaler = self.scaler();
        let (algorithm, classifier) = if self.is_network() {
            (Algorithm::Mlp, Classifier::Network(self.network()))
        } else {
            (Algorithm::DecisionTree, Classifier::Tree(self.tree(&scaler).map_err(FixedError::Malformed)?))
        };
        let (features, classes) = (features.to_vec(), classes.to_vec());
        let transform = Transform { scaler, selection: None, pca: None };
        let parts =
            Parts { algorithm, features, classes, transform, classifier, score: None, influence: Vec::new() };
        Model::try_from(parts).map_err(FixedError::Malformed)
    }

    fn check_header(&self) -> Result<(), &'static str> {
        let words = &self.0;
        ensure(
            words[FORMAT] == FORMAT_1 && [KIND_TREE, KIND_NETWORK].contains(&words[KIND]),
            "unknown format",
        )?;
        ensure((1..=MAX_FEATURES as i32).contains(&words[FEATURES]), "a bad number of features")?;
        ensure((1..=MAX_CLASSES as i32).contains(&words[CLASSES]), "a bad number of classes")?;
        ensure((0..=MAX_SPLITS as i32).contains(&words[SPLITS]), "a bad number of splits")?;
        (0..MAX_FEATURES).try_for_each(|feature| {
            let gains = if (feature as i32) < words[FEATURES] { 1..=GAIN_MASK } else { 0..=0 };
            let sound = gains.contains(&words[GAINS + feature])
                && (0..64).contains(&words[GAIN_SHIFTS + feature])
                && (-MAX_EXPONENT..=MAX_EXPONENT).contains(&words[INPUT_EXPONENTS + feature]);
            ensure(sound, "a feature's normalisation is out of range")
        })
    }

    /// The header and the normalisation. `reach` is how many deviations each feature must be able to span.
    fn with_scaler(kind: i32, scaler: &Scaler, reach: &[f64], classes: usize) -> Result<Self, FixedError> {
        at_most("features", scaler.means.len(), MAX_FEATURES)?;
        at_most("classes", classes, MAX_CLASSES)?;
        let mut fixed = FixedModel(Box::new([0; WORDS]));
        fixed.0[..SPLITS].copy_from_slice(&[FORMAT_1, kind, scaler.means.len() as i32, classes as i32]);
        for (feature, (&mean, &deviation)) in scaler.means.iter().zip(&scaler.deviations).enumerate() {
            let least = ((mean.abs() + reach[feature] * deviation) / 32767.0).log2().ceil() as i32;
            let exponent = if least > 0 || deviation < 1.0 / 256.0 { least } else { 0 };
            fixed.0[INPUT_EXPONENTS + feature] = exponent.clamp(-MAX_EXPONENT, MAX_EXPONENT);
            let steps = fixed.steps_per_unit(feature);
            let gain = f64::from(ONE) / (deviation * steps);
            let shift = (29.0 - gain.log2().floor()).clamp(0.0, 63.0) as i32;
            fixed.0[MEANS + feature] = (mean * steps).round() as i32;
            fixed.0[GAINS + feature] = ((gain * 2f64.powi(shift)).round() as i32).clamp(1, GAIN_MASK);
            fixed.0[GAIN_SHIFTS + feature] = shift;
        }
        Ok(fixed)
    }

    fn scaler(&self) -> Scaler {
        let of_feature = |feature: usize| {
            let gain = f64::from(self.0[GAINS + feature]) / 2f64.powi(self.0[GAIN_SHIFTS + feature]);
            let steps = self.steps_per_unit(feature);
            (f64::from(self.0[MEANS + feature]) / steps, f64::from(ONE) / (gain * steps))
        };
        let (means, deviations) = (0..self.0[FEATURES] as usize).map(of_feature).unzip();
        Scaler { means, deviations }
    }

    fn from_tree(tree: &Tree<usize>, transform: &Transform, classes: usize) -> Result<Self, FixedError> {
        at_most("leaves", tree.0.len().div_ceil(2), MAX_LEAVES)?;
        let scaler = &transform.scaler;
        let (mut links, mut splits, mut reach) = (Vec::new(), Vec::new(), vec![HEADROOM; scaler.means.len()]);
        for node in &tree.0 {
            match *node {
                Node::Leaf(class) => links.push(LEAF | class as u32),
                Node::Split(input, z, left) => {
                    let feature =
                        transform.feature_of(input).ok_or(FixedError::Unsupported("a tree after PCA"))?;
                    reach[feature] = reach[feature].max(z.abs() + 1.0);
                    links.push(splits.len() as u32);
                    splits.push((feature, scaler.restore(feature, z), left));
                }
            }
        }
        let mut fixed = FixedModel::with_scaler(KIND_TREE, scaler, &reach, classes)?;
        (fixed.0[SPLITS], fixed.0[ROOT]) = (splits.len() as i32, links[0] as i32);
        for (split, (feature, threshold, left)) in splits.into_iter().enumerate() {
            fixed.0[BODY + 2 * split] = (threshold * fixed.steps_per_unit(feature)).floor() as i32;
            let packed = feature as u32 | links[left] << LEFT_SHIFT | links[left + 1] << RIGHT_SHIFT;
            fixed.0[BODY + 2 * split + 1] = packed as i32;
        }
        Ok(fixed)
    }

    fn tree(&self, scaler: &Scaler) -> Result<Tree<usize>, &'static str> {
        let mut tree = Tree(vec![Node::Leaf(0)]);
        let mut pending = vec![(0, self.0[ROOT] as u32 & LINK_MASK)];
        while let Some((node, link)) = pending.pop() {
            if link & LEAF != 0 {
                tree.0[node] = Node::Leaf((link - LEAF) as usize);
                continue;
            }
            let splits = self.0[SPLITS] as usize;
            ensure((link as usize) < splits && tree.0.len() < 2 * splits, "a branch leads back or nowhere")?;
            let (threshold, packed) =
                (self.0[BODY + 2 * link as usize], self.0[BODY + 2 * link as usize + 1] as u32);
            let feature = packed as usize & (MAX_FEATURES - 1);
            ensure(feature < scaler.means.len(), "a split tests an unknown feature")?;
            // Inputs are rounded, so the boundary lies half a step above the threshold.
            let value = (f64::from(threshold) + 0.5) / self.steps_per_unit(feature);
            let left = tree.split(
                node,
                feature,
                (value - scaler.means[feature]) / scaler.deviations[feature],
                [0, 0],
            );
            pending.extend([
                (left, packed >> LEFT_SHIFT & LINK_MASK),
                (left + 1, packed >> RIGHT_SHIFT & LINK_MASK),
            ]);
        }
        Ok(tree)
    }

    fn from_network(network: &Network, transform: &Transform, classes: usize) -> Result<Self, FixedError> {
        let unsupported =
            FixedError::Unsupported("a network other than three linear layers with ReLU between them");
        let [first, Layer::Relu, second, Layer::Relu, third] = &network.layers[..] else {
            return Err(unsupported);
        };
        let mut fixed =
            FixedModel::with_scaler(KIND_NETWORK, &transform.scaler, &[HEADROOM; MAX_FEATURES], classes)?;
        // Selection and PCA are linear, so they fold into the first layer: this is each feature's image.
        let features = transform.scaler.means.len();
        let image = |feature: usize| {
            transform.project((0..features).map(|other| f64::from(other == feature)).collect())
        };
        let images = Matrix::from_rows(transform.output_width(), (0..features).map(image));
        for (start, layer) in [(LAYER_1, first), (LAYER_2, second), (LAYER_3, third)] {
            let Layer::Linear { inputs, weights } = layer else { return Err(unsupported) };
            at_most("units in a layer", weights.len() / (inputs + 1), HIDDEN)?;
            for (unit, weights) in weights.chunks_exact(inputs + 1).enumerate() {
                let (bias, mut row) = (weights[*inputs], weights[..*inputs].to_vec());
                if start == LAYER_1 {
                    row = (0..features).map(|feature| dot(images.row(feature), &row)).collect();
                }
                row.resize(HIDDEN, 0.0);
                for (at, weight) in (start + unit * UNIT..).zip(row.into_iter().chain([bias])) {
                    if !(-128.0..=128.0).contains(&weight) {
                        return Err(FixedError::Unsupported("a weight beyond 128"));
                    }
                    fixed.0[at] = (weight * WEIGHT_ONE).round() as i32;
                }
            }
        }
        Ok(fixed)
    }

    fn network(&self) -> Network {
        let linear = |start: usize, inputs: usize, units: usize| {
            let units = self.0[start..].chunks_exact(UNIT).take(units);
            let words = units.flat_map(|unit| unit[..inputs].iter().chain(&unit[HIDDEN..]));
            Layer::Linear { inputs, weights: words.map(|&word| f64::from(word) / WEIGHT_ONE).collect() }
        };
        let first = linear(LAYER_1, self.0[FEATURES] as usize, HIDDEN);
        let third = linear(LAYER_3, HIDDEN, self.0[CLASSES] as usize);
        Network { layers: vec![first, Layer::Relu, linear(LAYER_2, HIDDEN, HIDDEN), Layer::Relu, third] }
    }
}

fn at_most(what: &'static str, found: usize, limit: usize) -> Result<(), FixedError> {
    if found <= limit { Ok(()) } else { Err(FixedError::TooMany { what, found, limit }) }
}
