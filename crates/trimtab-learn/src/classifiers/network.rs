//! A network as a chain of layers, trained by backpropagation from softmax with cross-entropy.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::Activation;
use crate::error::{Checked, ensure};
use crate::matrix::{Samples, add_scaled, argmax, dot, draw, softmax};

/// The width of both hidden layers of the three-layer preset.
pub const HIDDEN: usize = 16;
const MAX_LAYERS: usize = 32;
const MAX_WIDTH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    /// For each output, one weight per input and then a bias.
    Linear {
        inputs: usize,
        weights: Vec<f64>,
    },
    Sigmoid,
    Tanh,
    Relu,
}

impl Layer {
    /// Random weights that keep the signal's variance through a ReLU, and no bias.
    pub fn linear(inputs: usize, outputs: usize, rng: &mut Rng) -> Layer {
        let bound = (6.0 / inputs as f64).sqrt();
        let weight =
            |at: usize| if at % (inputs + 1) == inputs { 0.0 } else { (2.0 * rng.f64() - 1.0) * bound };
        Layer::Linear { inputs, weights: (0..(inputs + 1) * outputs).map(weight).collect() }
    }

    fn weights_mut(&mut self) -> &mut [f64] {
        match self {
            Layer::Linear { weights, .. } => weights,
            _ => &mut [],
        }
    }

    fn forward(&self, input: &[f64], output: &mut Vec<f64>) {
        output.clear();
        match self {
            Layer::Linear { inputs, weights } => {
                output.extend(
                    weights.chunks_exact(inputs + 1).map(|unit| dot(&unit[..*inputs], input) + unit[*inputs]),
                );
            }
            Layer::Sigmoid => output.extend(input.iter().map(|value| 1.0 / (1.0 + (-value).exp()))),
            Layer::Tanh => output.extend(input.iter().map(|value| value.tanh())),
            Layer::Relu => output.extend(input.iter().map(|value| value.max(0.0))),
        }
    }

    /// From the loss's slope at the output, finds it at the input and adds it to the weights' gradient.
    fn backward(
        &self,
        input: &[f64],
        output: &[f64],
        slope: &[f64],
        before: &mut Vec<f64>,
        gradient: &mut [f64],
    ) {
        before.clear();
        let outputs = output.iter().zip(slope);
        match self {
            Layer::Linear { inputs, weights } => {
                before.resize(*inputs, 0.0);
                let units = weights.chunks_exact(inputs + 1).zip(gradient.chunks_exact_mut(inputs + 1));
                for ((unit, gradient), &slope) in units.zip(slope).filter(|(_, slope)| **slope != 0.0) {
                    add_scaled(before, slope, unit);
                    add_scaled(gradient, slope, input);
                    gradient[*inputs] += slope;
                }
            }
            Layer::Sigmoid => before.extend(outputs.map(|(out, slope)| slope * out * (1.0 - out))),
            Layer::Tanh => before.extend(outputs.map(|(out, slope)| slope * (1.0 - out * out))),
            Layer::Relu => before.extend(outputs.map(|(&out, &slope)| if out > 0.0 { slope } else { 0.0 })),
        }
    }
}

/// The last layer gives one logit per class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Network {
    pub layers: Vec<Layer>,
}

impl Network {
    /// Three linear layers. With ReLU between them, fixed point reproduces it without a table.
    pub fn three_layer(inputs: usize, classes: usize, activation: Activation, rng: &mut Rng) -> Network {
        let between = match activation {
            Activation::Relu => Layer::Relu,
            Activation::Sigmoid => Layer::Sigmoid,
            Activation::Tanh => Layer::Tanh,
        };
        let [first, second, third] = [(inputs, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, classes)]
            .map(|(from, to)| Layer::linear(from, to, rng));
        Network { layers: vec![first, between.clone(), second, between, third] }
    }

    /// A linear classifier: one layer, with a unit for each class.
    pub(super) fn planes(inputs: usize, weights: Vec<f64>) -> Network {
        Network { layers: vec![Layer::Linear { inputs, weights }] }
    }

    pub fn logits(&self, row: &[f64]) -> Vec<f64> {
        let (mut input, mut output) = (row.to_vec(), Vec::with_capacity(HIDDEN));
        for layer in &self.layers {
            layer.forward(&input, &mut output);
            std::mem::swap(&mut input, &mut output);
        }
        input
    }

    pub fn predict(&self, row: &[f64]) -> usize {
        argmax(&self.logits(row))
    }

    pub(crate) fn check(&self, mut width: usize, classes: usize) -> Checked {
        ensure(self.layers.len() <= MAX_LAYERS, "the network has too many layers")?;
        for layer in &self.layers {
            if let Layer::Linear { inputs, weights } = layer {
                ensure(
                    *inputs == width && weights.len().is_multiple_of(width + 1),
                    "two layers do not fit together",
                )?;
                width = weights.len() / (width + 1);
                ensure((1..=MAX_WIDTH).contains(&width), "a layer is empty or too wide")?;
            }
        }
        ensure(width == classes, "the network's outputs do not match the classes")
    }
}

/// Stochastic gradient descent with momentum, and the buffers that it reuses.
pub struct Descent {
    pub network: Network,
    momentum: f64,
    /// The input of each layer, and then the last one's output.
    signals: Vec<Vec<f64>>,
    slopes: [Vec<f64>; 2],
    gradients: Vec<Vec<f64>>,
    velocities: Vec<Vec<f64>>,
    rows_in_batch: usize,
}

impl Descent {
    pub fn new(mut network: Network, momentum: f64) -> Self {
        let zeros: Vec<_> =
            network.layers.iter_mut().map(|layer| vec![0.0; layer.weights_mut().len()]).collect();
        Descent {
            signals: vec![Vec::new(); zeros.len() + 1],
            slopes: Default::default(),
            gradients: zeros.clone(),
            velocities: zeros,
            rows_in_batch: 0,
            network,
            momentum,
        }
    }

    /// Adds one row's gradient to the batch. Panics if the network has no such class.
    pub fn backpropagate(&mut self, row: &[f64], label: usize) {
        row.clone_into(&mut self.signals[0]);
        for (at, layer) in self.network.layers.iter().enumerate() {
            let (inputs, outputs) = self.signals.split_at_mut(at + 1);
            layer.forward(&inputs[at], &mut outputs[0]);
        }
        let [slope, before] = &mut self.slopes;
        slope.clone_from(&self.signals[self.network.layers.len()]);
        softmax(slope);
        slope[label] -= 1.0;
        for (at, layer) in self.network.layers.iter().enumerate().rev() {
            layer.backward(&self.signals[at], &self.signals[at + 1], slope, before, &mut self.gradients[at]);
            std::mem::swap(slope, before);
        }
        self.rows_in_batch += 1;
    }

    /// Moves the weights against the batch's mean gradient, and starts a new batch.
    pub fn step(&mut self, rate: f64) {
        // The gradient is clipped to length 1, so that an outlier cannot throw the weights away.
        let length = self.gradients.iter().map(|gradient| dot(gradient, gradient)).sum::<f64>().sqrt();
        let scale = rate / length.max(self.rows_in_batch.max(1) as f64);
        for (at, layer) in self.network.layers.iter_mut().enumerate() {
            let state = self.gradients[at].iter_mut().zip(&mut self.velocities[at]);
            for (weight, (gradient, velocity)) in layer.weights_mut().iter_mut().zip(state) {
                // Decay also keeps the velocity of an idle weight from becoming a slow subnormal number.
                *velocity =
                    self.momentum * *velocity - scale * *gradient - rate * WEIGHT_DECAY * (*weight + 1e-30);
                *weight += *velocity;
                *gradient = 0.0;
            }
        }
        self.rows_in_batch = 0;
    }
}

const WEIGHT_DECAY: f64 = 1e-4;

/// How many rows training visits: 150 passes, within bounds.
pub(crate) fn rows_visited(rows: usize) -> usize {
    (150 * rows).clamp(3200, 320_000)
}

/// Trains the preset, with a rate that falls to nothing over a bounded number of steps.
pub(super) fn fit(samples: &Samples, activation: Activation, rng: &mut Rng) -> Network {
    const BATCH: usize = 16;
    const RATE: f64 = 0.05;
    let steps = rows_visited(samples.len()) / BATCH;
    let mut descent =
        Descent::new(Network::three_layer(samples.width(), samples.classes, activation, rng), 0.9);
    let mut order = std::iter::repeat_with(|| draw(samples.len(), usize::MAX, rng)).flatten();
    for step in 0..steps {
        order
            .by_ref()
            .take(BATCH)
            .for_each(|row| descent.backpropagate(samples.rows.row(row), samples.labels[row]));
        descent.step(RATE * (1.0 - step as f64 / steps as f64));
    }
    descent.network
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backpropagation_agrees_with_numeric_gradients() {
        let rng = &mut Rng::with_seed(5);
        let (row, label) = ([0.3, -1.2, 0.8], 1);
        let mut layers = Vec::new();
        for (inputs, activation) in [(3, Layer::Tanh), (5, Layer::Relu), (5, Layer::Sigmoid)] {
            layers.extend([Layer::linear(inputs, 5, rng), activation]);
        }
        layers.push(Layer::linear(5, 3, rng));
        let mut descent = Descent::new(Network { layers }, 0.9);
        descent.backpropagate(&row, label);
        assert!(descent.gradients[0].iter().all(|&slope| slope != 0.0));
        for (layer, gradients) in descent.gradients.iter().enumerate() {
            for (at, gradient) in gradients.iter().enumerate() {
                let loss = |nudge: f64| {
                    let mut network = descent.network.clone();
                    network.layers[layer].weights_mut()[at] += nudge;
                    let mut chances = network.logits(&row);
                    softmax(&mut chances);
                    -chances[label].ln()
                };
                assert!(
                    ((loss(1e-6) - loss(-1e-6)) / 2e-6 - gradient).abs() < 1e-7,
                    "layer {layer}, weight {at}"
                );
            }
        }
    }
}
