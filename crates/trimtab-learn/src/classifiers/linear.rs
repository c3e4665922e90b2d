//! One plane per class, against all the others.

use fastrand::Rng;

use super::network::Network;
use crate::matrix::{Samples, add_scaled, dot, draw};

/// The most rows that are visited for one class, over all passes.
const MAX_VISITS: usize = 500_000;

/// `fit` gives one class's weights and then its bias, from each row's side: 1 or -1.
fn one_against_rest(samples: &Samples, fit: &mut dyn FnMut(&[f64]) -> Vec<f64>) -> Network {
    let sides =
        |class: usize| samples.labels.iter().map(|&label| if label == class { 1.0 } else { -1.0 }).collect();
    Network::planes(
        samples.width(),
        (0..samples.classes).map(sides).flat_map(|sides: Vec<f64>| fit(&sides)).collect(),
    )
}

fn passes(samples: &Samples, wanted: usize) -> usize {
    wanted.min(MAX_VISITS.div_ceil(samples.len()))
}

/// Hinge loss with a small L2 penalty, by stochastic gradient descent.
pub(super) fn sgd(samples: &Samples, rng: &mut Rng) -> Network {
    const PENALTY: f64 = 1e-4;
    const RATE: f64 = 0.05;
    let passes = passes(samples, (5000 / samples.len()).max(30));
    let steps = (passes * samples.len()) as f64;
    one_against_rest(samples, &mut |sides| {
        let (mut weights, mut bias) = (vec![0.0; samples.width()], 0.0);
        for (step, at) in (0..passes).flat_map(|_| draw(samples.len(), usize::MAX, rng)).enumerate() {
            let (row, rate) = (samples.rows.row(at), RATE * (1.0 - step as f64 / steps));
            if sides[at] * (dot(&weights, row) + bias) < 1.0 {
                add_scaled(&mut weights, rate * sides[at], row);
                bias += rate * sides[at];
            }
            weights.iter_mut().for_each(|weight| *weight *= 1.0 - rate * PENALTY);
        }
        weights.push(bias);
        weights
    })
}

/// Squared hinge loss with C = 1, by coordinate descent on the dual problem.
pub(super) fn svm(samples: &Samples, rng: &mut Rng) -> Network {
    /// 1 / 2C.
    const RIDGE: f64 = 0.5;
    const TOLERANCE: f64 = 0.01;
    // The dual needs many passes to settle, so it is better off with fewer rows than with fewer passes.
    let samples = &samples.at_most(5000, rng);
    let curvatures: Vec<f64> = samples.rows.rows().map(|row| dot(row, row) + 1.0 + RIDGE).collect();
    one_against_rest(samples, &mut |sides| {
        let (mut weights, mut bias, mut alphas) = (vec![0.0; samples.width()], 0.0, vec![0.0; samples.len()]);
        for _ in 0..passes(samples, 200) {
            let mut steepest: f64 = 0.0;
            for at in draw(samples.len(), usize::MAX, rng) {
                let row = samples.rows.row(at);
                let slope = sides[at] * (dot(&weights, row) + bias) - 1.0 + RIDGE * alphas[at];
                let change = (-slope / curvatures[at]).max(-alphas[at]);
                if change != 0.0 {
                    steepest = steepest.max(slope.abs());
                    alphas[at] += change;
                    add_scaled(&mut weights, change * sides[at], row);
                    bias += change * sides[at];
                }
            }
            if steepest < TOLERANCE {
                break;
            }
        }
        weights.push(bias);
        weights
    })
}
