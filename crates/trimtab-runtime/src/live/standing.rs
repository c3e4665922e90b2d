//! How a run stands while it goes on, for `trimtab top` and the metrics.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_host::cpu::Setting;

use super::cpu::summary::EnergySummary;
use super::readahead::features::Manner;
use super::readahead::summary::Gain;
use crate::summary::{Action, Decision};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    pub streams: Vec<StreamStanding>,
    pub cpu: Option<CpuStanding>,
    /// How many there have been of each kind.
    pub decisions: BTreeMap<Action, u64>,
    pub latest: Option<Decision>,
    /// A few before the latest, the newest first.
    #[serde(default)]
    pub earlier: Vec<Decision>,
    /// Measured CPU time of the tuner's process.
    #[serde(default)]
    pub tuner_cpu_s: f64,
    /// The most joules that the agent has been told of. A total that bridges a meter's gaps can fall.
    #[serde(skip)]
    pub(crate) counted_joules: f64,
}

impl Standing {
    pub fn energy(&self) -> Option<&EnergySummary> {
        self.cpu.as_ref()?.energy.as_ref()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamStanding {
    pub disk: String,
    #[serde(flatten)]
    pub manner: Manner,
    pub untuned_kib: u32,
    pub kib: u32,
    /// `hold`, `trial` or `control`; absent while nothing is tuned.
    pub period: Option<String>,
    pub gain: Option<Gain>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CpuStanding {
    /// From 1; absent while no knob is in play.
    pub phase: Option<usize>,
    pub setting: Setting,
    pub period: Option<String>,
    pub energy: Option<EnergySummary>,
    /// Of this phase, against race.
    pub estimated_time_ratio: Option<f64>,
    pub estimated_energy_ratio: Option<f64>,
}
