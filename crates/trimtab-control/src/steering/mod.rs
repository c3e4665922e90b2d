//! Chooses among settings of several knobs, such as cores and frequency, for time, energy or their product.
//!
//! The caller applies [`Steering::setting`], lets a period pass, and gives what happened to
//! [`Steering::observe`]. Live runs and replays do exactly that.

mod account;
mod analytic;
mod belief;
mod budget;
mod noise;
mod phases;
mod prior;
mod search;
mod space;
#[cfg(test)]
mod tests;
mod verified;

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use trimtab_learn::sweep::{SweepModel, canonical};
use trimtab_learn::{Model, ModelError};

use self::account::Accounts;
pub use self::account::{Estimate, PhaseAccount};
use self::prior::{Prior, Training};
pub use self::space::Space;
use self::verified::Verified;
use crate::{Decision, Goal, Period, Sample, Setting};

/// A figure for each channel: log time per unit of work, and log power.
type Pair = [f64; 2];
const TIME: usize = 0;
/// The variance of time, the covariance, and the variance of power.
type Spread = [f64; 3];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// Every knob at its maximum.
    Race,
    /// The one setting that was best for the model's workloads.
    Static,
    /// Whatever the model's classifier predicts from each period's counters, unchecked, as published.
    Classifier,
    /// Measures every change, and keeps the budget.
    #[default]
    Verified,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub goal: Goal,
    /// 0.1 lets the run take 10% longer than at race.
    pub max_slowdown: Option<f64>,
    pub policy: Policy,
    /// The time that the job loses to a change of setting. Samples should leave it out.
    pub switch_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Decision(Decision),
    /// Another phase began. Phases are numbered from 0, and one that comes back keeps its number.
    Phase {
        number: usize,
        seen_before: bool,
    },
    /// The setting changes without a trial.
    Move {
        setting: Setting,
        cause: Cause,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The model expects it to be better than race.
    Predicted,
    /// It was the best when this phase last ran.
    Recalled,
    /// Back to race, since nothing is known about this phase.
    Unverified,
    /// Back to race, since work or energy cannot be measured.
    Unmeasured,
    /// A faster setting runs until the slowdown budget has recovered.
    Budget,
    /// The budget has recovered.
    Recovered,
}

#[derive(Debug, thiserror::Error)]
pub enum SteeringError {
    #[error("there must be at least one setting, each with a finite value for each of up to 16 knobs")]
    BadSpace,
    #[error("no setting has every knob at its maximum ({0})")]
    NoRace(String),
    #[error("the slowdown and the cost of a switch must be finite, and not negative")]
    BadOptions,
    #[error("give a percentage such as 10%, or a share below 1 such as 0.1")]
    BadSlowdown,
    #[error("there is no policy {0:?}; choose from race, static, classifier, verified")]
    UnknownPolicy(String),
    #[error("the {0} policy needs a model that was trained on a sweep")]
    NeedsModel(Policy),
    #[error("the classifier policy needs a model that was trained on a sweep with counters")]
    NeedsClassifier,
    #[error("the model needs knobs that are not available: {} (available: {})", missing.join(", "), available.join(", "))]
    MissingKnobs { missing: Vec<String>, available: Vec<String> },
    #[error(transparent)]
    MissingFeatures(#[from] ModelError),
}

#[derive(Debug)]
enum Pilot {
    Fixed(Setting),
    Classifier { model: Box<Model>, classes: Vec<Setting>, setting: Setting },
    Verified(Box<Verified>),
}

#[derive(Debug)]
pub struct Steering {
    space: Space,
    pilot: Pilot,
    accounts: Accounts,
    standing_down: bool,
}

impl Steering {
    /// `counters` names the rates that [`Self::observe`] will be given. A model that needs other counters, or
    /// knobs that the space lacks, is refused.
    pub fn new(
        space: Space,
        options: Options,
        model: Option<&SweepModel>,
        counters: &[&str],
    ) -> Result<Steering, SteeringError> {
        let is_amount = |value: f64| value.is_finite() && value >= 0.0;
        if !is_amount(options.switch_seconds) || !options.max_slowdown.is_none_or(is_amount) {
            return Err(SteeringError::BadOptions);
        }
        let knobs = model.map(|model| find_knobs(model, &space)).transpose()?.unwrap_or_default();
        let training = model.map(|model| Training { profiles: model.profiles(), knobs: &knobs });
        let classifier = model.and_then(SweepModel::classifier);
        if let Some(classifier) = classifier {
            classifier.check_features(&counters.iter().map(|name| canonical(name)).collect::<Vec<_>>())?;
        }
        let pilot = match options.policy {
            Policy::Race => Pilot::Fixed(space.race()),
            Policy::Static => {
                let training = training.ok_or(SteeringError::NeedsModel(options.policy))?;
                Pilot::Fixed(training.best_fixed(&space, weights(options.goal), options.max_slowdown))
            }
            Policy::Classifier => {
                let (model, classifier) = model.zip(classifier).ok_or(SteeringError::NeedsClassifier)?;
                let classes =
                    model.class_settings().iter().map(|values| space.nearest(&knobs, values)).collect();
                Pilot::Classifier { model: Box::new(classifier.clone()), classes, setting: space.race() }
            }
            Policy::Verified => {
                Pilot::Verified(Box::new(Verified::new(Prior::new(&space, training), &options)))
            }
        };
        Ok(Steering { space, pilot, accounts: Accounts::default(), standing_down: false })
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    /// The setting for the next period.
    pub fn setting(&self) -> Setting {
        match &self.pilot {
            Pilot::Verified(verified) if !self.standing_down => verified.setting(),
            _ => self.kept(),
        }
    }

    /// The setting that the policy holds to be best.
    pub fn kept(&self) -> Setting {
        match &self.pilot {
            _ if self.standing_down => self.space.race(),
            Pilot::Fixed(setting) | Pilot::Classifier { setting, .. } => *setting,
            Pilot::Verified(verified) => verified.kept(),
        }
    }

    pub fn period(&self) -> Period {
        match &self.pilot {
            Pilot::Verified(verified) if !self.standing_down => verified.period(),
            _ => Period::Hold,
        }
    }

    /// Drops a trial whose periods can no longer be compared, as when another tuner changes something.
    pub fn interrupt(&mut self) {
        if let Pilot::Verified(verified) = &mut self.pilot {
            verified.interrupt();
        }
    }

    /// While trials are not allowed, one may end but none begins.
    pub fn allow_trials(&mut self, allowed: bool) {
        if let Pilot::Verified(verified) = &mut self.pilot {
            verified.allow_trials(allowed);
        }
    }

    /// Goes back to race and tries nothing until [`Self::resume`]. Samples are still counted in the accounts.
    pub fn stand_down(&mut self) {
        self.standing_down = true;
        if let Pilot::Verified(verified) = &mut self.pilot {
            verified.return_to_race();
        }
    }

    /// Steers again, with all that was learned before.
    pub fn resume(&mut self) {
        self.standing_down = false;
    }

    /// Takes a period that ran at [`Self::setting`], and the counters' rates in it.
    pub fn observe(&mut self, sample: &Sample, counters: &[(&str, f64)]) -> Vec<Event> {
        if !(sample.seconds > 0.0 && sample.seconds.is_finite()) {
            return Vec::new();
        }
        let ran_at = self.setting();
        let events = match &mut self.pilot {
            _ if self.standing_down => Vec::new(),
            Pilot::Fixed(_) => Vec::new(),
            Pilot::Classifier { model, classes, setting } => {
                let rate = |feature: &String| {
                    let found = counters.iter().find(|(name, _)| name.eq_ignore_ascii_case(feature));
                    found.map_or(f64::NAN, |(_, rate)| *rate)
                };
                *setting = classes[model.predict(&model.features().iter().map(rate).collect::<Vec<_>>())];
                let moved = Event::Move { setting: *setting, cause: Cause::Predicted };
                (*setting != ran_at).then_some(moved).into_iter().collect()
            }
            Pilot::Verified(verified) => verified.observe(sample),
        };
        let settings = [ran_at, self.kept()];
        match &self.pilot {
            Pilot::Verified(verified) => {
                self.accounts.add(verified.phase(), settings, sample, |setting| verified.estimate(setting));
            }
            _ => self.accounts.add(0, settings, sample, |_| None),
        }
        events
    }

    /// The number of the present phase.
    pub fn phase(&self) -> usize {
        if let Pilot::Verified(verified) = &self.pilot { verified.phase() } else { 0 }
    }

    /// In the order in which the phases first ran.
    pub fn phases(&self) -> &[PhaseAccount] {
        &self.accounts.phases
    }
}

/// Reads a slowdown such as `10%` or `0.1`.
pub fn parse_slowdown(text: &str) -> Result<f64, SteeringError> {
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(|percent: f64| percent / 100.0),
        // A bare 5 more likely means 5% than 500%.
        None => text.trim().parse().ok().filter(|share| *share < 1.0),
    };
    share.filter(|share| (0.0..=1000.0).contains(share)).ok_or(SteeringError::BadSlowdown)
}

/// Where each of the model's knobs stands in the space.
fn find_knobs(model: &SweepModel, space: &Space) -> Result<Vec<usize>, SteeringError> {
    let place = |knob: &String| space.knobs().iter().position(|offered| offered == knob);
    model.knobs().iter().map(place).collect::<Option<_>>().ok_or_else(|| SteeringError::MissingKnobs {
        missing: model.knobs().iter().filter(|knob| place(knob).is_none()).cloned().collect(),
        available: space.knobs().to_vec(),
    })
}

/// The log of what a goal counts, as weights on the channels.
fn weights(goal: Goal) -> Pair {
    match goal {
        Goal::Time => [1.0, 0.0],
        Goal::Energy => [1.0, 1.0],
        Goal::Edp => [2.0, 1.0],
    }
}

fn dot(left: Pair, right: Pair) -> f64 {
    left[0] * right[0] + left[1] * right[1]
}

/// The variance of a weighted sum of the channels.
fn variance([time, both, power]: Spread, [a, b]: Pair) -> f64 {
    (a * a * time + 2.0 * a * b * both + b * b * power).max(0.0)
}

impl Policy {
    pub const NAMES: [&str; 4] = ["race", "static", "classifier", "verified"];
    const ALL: [Policy; 4] = [Policy::Race, Policy::Static, Policy::Classifier, Policy::Verified];
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Policy::NAMES[*self as usize])
    }
}

impl FromStr for Policy {
    type Err = SteeringError;

    fn from_str(name: &str) -> Result<Policy, SteeringError> {
        let found = Policy::ALL.into_iter().find(|policy| policy.to_string().eq_ignore_ascii_case(name));
        found.ok_or_else(|| SteeringError::UnknownPolicy(name.to_owned()))
    }
}
