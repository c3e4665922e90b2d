//! What `train` keeps of a sweep: how each workload answered the knobs, and a classifier if there were counters.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{LARGEST, MAX_KNOBS, MAX_WORKLOADS, SMALLEST, Sweep, compare};
use crate::error::{Checked, ensure};
use crate::{Model, ModelError, envelope};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepModel {
    knobs: Vec<String>,
    profiles: Vec<Profile>,
    classifier: Option<Model>,
    /// The knob values of each of the classifier's classes.
    class_settings: Vec<Vec<f64>>,
}

/// One workload's costs, in the order of [`compare`]. There is at least one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub group: String,
    pub costs: Vec<Cost>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub values: Vec<f64>,
    pub time_s: f64,
    pub energy_j: Option<f64>,
}

/// Names the most efficient setting from counters.
#[derive(Clone, Debug)]
pub struct SettingClassifier {
    pub(super) model: Model,
    pub(super) settings: Vec<Vec<f64>>,
}

impl SweepModel {
    /// This payload's kind in the [`envelope`].
    pub const KIND: &str = "sweep";

    pub fn new(sweep: &Sweep, classifier: Option<SettingClassifier>) -> SweepModel {
        let profiles = sweep.workloads.iter().map(|workload| {
            let costs = workload.points.iter().map(|point| Cost {
                values: point.values.clone(),
                time_s: point.time_s,
                energy_j: point.energy_j,
            });
            Profile { group: workload.group.clone(), costs: costs.collect() }
        });
        let (classifier, settings) = classifier.map(|parts| (parts.model, parts.settings)).unzip();
        SweepModel {
            knobs: sweep.knobs.clone(),
            profiles: profiles.collect(),
            classifier,
            class_settings: settings.unwrap_or_default(),
        }
    }

    pub fn knobs(&self) -> &[String] {
        &self.knobs
    }

    pub fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    pub fn classifier(&self) -> Option<&Model> {
        self.classifier.as_ref()
    }

    /// The knob values that each of the classifier's classes stands for.
    pub fn class_settings(&self) -> &[Vec<f64>] {
        &self.class_settings
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, ModelError> {
        envelope::seal(Self::KIND, self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<SweepModel, ModelError> {
        let model: SweepModel = envelope::open(Self::KIND, bytes)?;
        model.check().map_err(|problem| ModelError::Malformed(problem.to_owned()))?;
        Ok(model)
    }

    /// Reads a model without asking who signed it.
    pub fn load(path: impl AsRef<Path>) -> Result<SweepModel, ModelError> {
        Self::from_bytes(&envelope::read(path.as_ref())?).map_err(|error| error.in_file(path.as_ref()))
    }

    /// Replaces the file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), ModelError> {
        envelope::write(path.as_ref(), &self.to_bytes()?)
    }

    fn check(&self) -> Checked {
        let is_setting =
            |values: &Vec<f64>| values.len() == self.knobs.len() && values.iter().all(|v| v.abs() <= LARGEST);
        let is_figure = |value: f64| (SMALLEST..=LARGEST).contains(&value);
        ensure((1..=MAX_KNOBS).contains(&self.knobs.len()), "it has no knobs, or too many")?;
        ensure((1..=MAX_WORKLOADS).contains(&self.profiles.len()), "it has no workloads, or too many")?;
        for Profile { costs, .. } in &self.profiles {
            ensure(costs.iter().all(|cost| is_setting(&cost.values)), "a setting does not match the knobs")?;
            ensure(
                costs.iter().all(|cost| is_figure(cost.time_s) && cost.energy_j.is_none_or(is_figure)),
                "a time or energy is out of range",
            )?;
            ensure(
                !costs.is_empty() && costs.is_sorted_by(|a, b| compare(&a.values, &b.values).is_lt()),
                "a workload's settings are absent or out of order",
            )?;
        }
        let classes = self.classifier.as_ref().map_or(0, |model| model.classes().len());
        let fits = self.class_settings.len() == classes && self.class_settings.iter().all(is_setting);
        ensure(fits, "the classes do not match the settings")
    }
}
