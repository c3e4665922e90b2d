//! Measurements, from whichever source.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Messages up to this size count as small when batching and receive costs are fitted.
pub const SMALL_BYTES: u64 = 1024;

/// Something whose cost depends on a message's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    /// A blocking send, until it returns.
    Send,
    /// Starting a send that does not block.
    Isend,
    /// A receive of a message that was sent well before.
    Recv,
    /// A whole round trip.
    Pingpong,
    /// What one more message adds to a train of them.
    Stream,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Operation::Send => "send",
            Operation::Isend => "isend",
            Operation::Recv => "recv",
            Operation::Pingpong => "pingpong",
            Operation::Stream => "stream",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub bytes: u64,
    pub seconds: f64,
}

/// One thing timed alone, and again beside other traffic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contrast {
    pub alone_s: Vec<f64>,
    pub loaded_s: Vec<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Samples {
    pub costs: BTreeMap<Operation, Vec<Sample>>,
    /// The duration of each send, for each burst of small messages.
    pub bursts: Vec<Vec<f64>>,
    /// Small round trips, with and without a large flow.
    pub pings: Contrast,
    /// Large transfers, with and without small round trips.
    pub flows: Contrast,
    pub warnings: Vec<String>,
}

impl Samples {
    pub fn add(&mut self, operation: Operation, bytes: u64, seconds: f64) {
        // A call too short for the clock still took time, and the fit works on ratios.
        self.costs.entry(operation).or_default().push(Sample { bytes, seconds: seconds.max(1e-9) });
    }

    pub fn of(&self, operation: Operation) -> &[Sample] {
        self.costs.get(&operation).map_or(&[], Vec::as_slice)
    }
}
