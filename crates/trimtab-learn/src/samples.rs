//! Synthetic rows for tests.

use fastrand::Rng;

use crate::Dataset;

/// Class `c` stands out in feature `c`. Features have different units, and those past the classes are noise.
pub fn blobs(rows: usize, features: usize, classes: usize, seed: u64) -> Dataset {
    let mut rng = Rng::with_seed(seed);
    let labels: Vec<usize> = (0..rows).map(|row| row % classes).collect();
    let mut value = |label: usize, feature: usize| {
        let noise = rng.f64() + rng.f64() + rng.f64();
        (noise + if label == feature { 2.2 } else { 0.0 }) * 10f64.powi(feature as i32 % 4 - 1)
    };
    Dataset {
        features: (0..features).map(|feature| format!("f{feature}")).collect(),
        classes: (0..classes).map(|class| format!("c{class}")).collect(),
        rows: labels
            .iter()
            .map(|&label| (0..features).map(|feature| value(label, feature)).collect())
            .collect(),
        labels,
        groups: None,
    }
}
