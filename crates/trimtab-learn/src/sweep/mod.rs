//! Sweeps: the time and energy of workloads at many settings, and what is learned from them.

pub mod import;
mod labels;
mod model;
mod read;
#[cfg(test)]
mod tests;
mod writer;

use std::cmp::Ordering;

pub use labels::{Labelled, Ranked};
pub use model::{Cost, Profile, SettingClassifier, SweepModel};
pub use writer::{Columns, Run, SweepWriter, WriteError};

/// What a knob's column starts with.
pub const KNOB_PREFIX: &str = "set.";
pub const MAX_KNOBS: usize = 16;
pub const MAX_WORKLOADS: usize = 1000;
/// The range of times and energies, and the limit of every other number. Ratios within it stay finite.
const SMALLEST: f64 = 1e-30;
const LARGEST: f64 = 1e30;

#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    /// In lower case, without the prefix.
    pub knobs: Vec<String>,
    /// In lower case.
    pub counters: Vec<String>,
    pub workloads: Vec<Workload>,
    /// What was left out or merged in reading, for the user.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub name: String,
    /// Variants of one program share a group, in lower case.
    pub group: String,
    /// One per setting, in the order of [`compare`].
    pub points: Vec<Point>,
}

/// A workload at one setting. Each figure is the median of the repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// One per knob.
    pub values: Vec<f64>,
    pub time_s: f64,
    pub energy_j: Option<f64>,
    pub instructions: Option<f64>,
    /// One rate per counter.
    pub counters: Vec<Option<f64>>,
    pub repeats: usize,
}

impl Sweep {
    /// Every knob at the largest value in the sweep.
    pub fn race(&self) -> Vec<f64> {
        let largest = |knob: usize| self.points().map(|point| point.values[knob]).fold(f64::MIN, f64::max);
        (0..self.knobs.len()).map(largest).collect()
    }

    pub fn points(&self) -> impl Iterator<Item = &Point> {
        self.workloads.iter().flat_map(|workload| &workload.points)
    }

    pub fn has_energy(&self) -> bool {
        self.points().any(|point| point.energy_j.is_some())
    }

    /// The sweep without the workloads of some groups.
    pub fn without(&self, groups: &[&str]) -> Sweep {
        let others = self.workloads.iter().filter(|workload| !groups.contains(&workload.group.as_str()));
        Sweep {
            knobs: self.knobs.clone(),
            counters: self.counters.clone(),
            workloads: others.cloned().collect(),
            notes: Vec::new(),
        }
    }
}

impl Workload {
    pub fn at(&self, values: &[f64]) -> Option<&Point> {
        self.points.binary_search_by(|point| compare(&point.values, values)).ok().map(|at| &self.points[at])
    }
}

/// The order of settings, whose values are finite.
pub fn compare(left: &[f64], right: &[f64]) -> Ordering {
    left.partial_cmp(right).unwrap_or(Ordering::Equal)
}

/// A setting for people, such as `cores=4 freq_mhz=800`.
pub fn describe(knobs: &[String], values: &[f64]) -> String {
    knobs.iter().zip(values).map(|(knob, value)| format!("{knob}={value}")).collect::<Vec<_>>().join(" ")
}

/// The one spelling of a knob's or counter's name.
pub fn canonical(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}
