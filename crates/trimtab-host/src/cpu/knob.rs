//! The knobs of a processor, and the values that they offer.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Every knob's highest value leaves the machine as it was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Knob {
    Sockets,
    /// Cores in use on each socket.
    Cores,
    /// Threads in use on each core.
    Smt,
    /// A ceiling on the cores' frequency. Only values above the base frequency allow turbo.
    FreqMhz,
    UncoreMhz,
    /// RAPL's long-term limit on each package.
    CapW,
}

impl Knob {
    pub const ALL: [Knob; 6] =
        [Knob::Sockets, Knob::Cores, Knob::Smt, Knob::FreqMhz, Knob::UncoreMhz, Knob::CapW];

    /// The name in sweeps, models and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Knob::Sockets => "sockets",
            Knob::Cores => "cores",
            Knob::Smt => "smt",
            Knob::FreqMhz => "freq_mhz",
            Knob::UncoreMhz => "uncore_mhz",
            Knob::CapW => "cap_w",
        }
    }

    pub fn named(name: &str) -> Option<Knob> {
        Knob::ALL.into_iter().find(|knob| knob.name().eq_ignore_ascii_case(name))
    }

    /// Whether the knob reaches other programs on the same CPUs.
    pub fn is_shared(self) -> bool {
        matches!(self, Knob::FreqMhz | Knob::UncoreMhz | Knob::CapW)
    }
}

/// A value for some knobs. The others stay as they were found.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Setting(pub BTreeMap<Knob, u32>);

impl Setting {
    pub fn get(&self, knob: Knob) -> Option<u32> {
        self.0.get(&knob).copied()
    }

    /// In the order of the knobs, as sweeps and the controller take them.
    pub fn values(&self) -> Vec<f64> {
        self.0.values().map(|value| f64::from(*value)).collect()
    }
}

impl<const N: usize> From<[(Knob, u32); N]> for Setting {
    fn from(values: [(Knob, u32); N]) -> Self {
        Setting(values.into())
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let values: Vec<_> = self.0.iter().map(|(knob, value)| format!("{}={value}", knob.name())).collect();
        out.write_str(if values.is_empty() { "as found".to_owned() } else { values.join(" ") }.as_str())
    }
}

/// Why a sensor or knob is not available, and what would change that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}; {fix}")]
pub struct Missing {
    pub cause: String,
    pub fix: String,
}

impl Missing {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Missing { cause: cause.into(), fix: fix.into() }
    }

    pub(super) fn shared(what: &str) -> Self {
        Missing::new(
            format!("{what} covers CPUs that are not the job's"),
            "give the job whole sockets (in Slurm, --exclusive)",
        )
    }
}

/// What can be set for one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// At least two values for each knob, ascending.
    pub knobs: BTreeMap<Knob, Vec<u32>>,
    pub withheld: BTreeMap<Knob, Missing>,
}

impl Offer {
    /// Every knob at its highest value.
    pub fn race(&self) -> Setting {
        Setting(self.knobs.iter().filter_map(|(knob, values)| Some((*knob, *values.last()?))).collect())
    }

    /// Every combination, with race last.
    pub fn settings(&self) -> Vec<Setting> {
        self.knobs.iter().fold(vec![Setting::default()], |settings, (knob, values)| {
            let with = |setting: &Setting, value: u32| {
                let mut setting = setting.clone();
                setting.0.insert(*knob, value);
                setting
            };
            settings.iter().flat_map(|setting| values.iter().map(|value| with(setting, *value))).collect()
        })
    }

    pub(super) fn add(&mut self, knob: Knob, values: Result<Vec<u32>, Missing>) {
        match values {
            Ok(values) if values.len() > 1 => drop(self.knobs.insert(knob, values)),
            Ok(_) => {}
            Err(missing) => drop(self.withheld.insert(knob, missing)),
        }
    }
}

/// At most `count` of the ascending `values`, evenly spaced, with both ends.
pub(super) fn thinned(mut values: Vec<u32>, count: usize) -> Vec<u32> {
    values.dedup();
    if values.len() <= count {
        return values;
    }
    (0..count).map(|index| values[(index * (values.len() - 1) + (count - 1) / 2) / (count - 1)]).collect()
}
