//! What messages cost: the measurements, the fit, the model and its exports.

mod batching;
pub mod calibrate;
mod columns;
mod disturbance;
mod error;
mod file;
mod fit;
mod line;
mod noise;
mod plot;
mod read;
pub(crate) mod recorded;
mod regimes;
pub mod report;
mod samples;
pub mod simgrid;
mod stats;
mod summary;
pub mod units;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use batching::Batching;
pub use disturbance::{Disturbance, Effect};
pub use error::Error;
pub use fit::fit;
pub use line::Line;
pub use noise::{Mode, Noise};
pub use read::{is_trace, read};
pub use samples::{Operation, SMALL_BYTES, Sample, Samples};

pub const MAX_REGIMES: usize = 8;

/// A fitted network. The regimes are in order of size, and each has a cost for the same operations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub format: String,
    pub version: u32,
    pub regimes: Vec<Regime>,
    pub quality: BTreeMap<Operation, Quality>,
    /// The link's rate for the largest messages.
    pub bandwidth_bytes_per_s: Option<f64>,
    /// `None` where bursts were not measured.
    pub batching: Option<Batching>,
    pub receive: ReceiveCosts,
    pub disturbance: Option<Disturbance>,
}

/// The sizes from `from_bytes` up to the next regime, over which every cost is a straight line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Regime {
    pub from_bytes: u64,
    /// Half a round trip at size zero, overheads included. `None` without ping-pongs.
    pub latency_s: Option<f64>,
    /// From the slope of half a round trip. `None` if size makes no difference here.
    pub bandwidth_bytes_per_s: Option<f64>,
    pub costs: BTreeMap<Operation, Cost>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub median: Line,
    pub noise: Noise,
    /// Zero if the cost is borrowed from the nearest regime that has measurements.
    pub samples: usize,
}

/// How much was measured of an operation, and how closely the fit follows it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quality {
    pub samples: usize,
    pub least_bytes: u64,
    pub most_bytes: u64,
    /// The mean relative error on the medians of the sizes that were fitted.
    pub mean_error: f64,
}

/// What it costs to receive a small message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReceiveCosts {
    /// The data was there before the call. Measured.
    pub waiting: Option<Spread>,
    /// The receiver was blocked: that cost, and what a trip takes longer than the flattest. Estimated.
    pub woken: Option<Spread>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub median_s: f64,
    pub p99_s: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Prediction {
    pub bytes: u64,
    pub median_s: f64,
    pub p99_s: f64,
}

impl Model {
    pub fn regime(&self, bytes: u64) -> Option<&Regime> {
        self.regimes.iter().rfind(|regime| regime.from_bytes <= bytes)
    }

    pub fn cost(&self, operation: Operation, bytes: u64) -> Option<&Cost> {
        self.regime(bytes)?.costs.get(&operation)
    }

    pub fn median_s(&self, operation: Operation, bytes: u64) -> Option<f64> {
        Some(self.cost(operation, bytes)?.median.at(bytes as f64))
    }

    pub fn predict(&self, operation: Operation, bytes: u64) -> Result<Prediction, Error> {
        let cost = self.cost(operation, bytes).ok_or(Error::NotMeasured(operation))?;
        let median_s = cost.median.at(bytes as f64);
        Ok(Prediction { bytes, median_s, p99_s: median_s * cost.noise.factor(0.99).max(1.0) })
    }
}

#[cfg(test)]
mod calibrate_tests;
#[cfg(test)]
pub(crate) mod tests;
