//! What each phase ran at, and what it took.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Sample, Setting};

/// A job that keeps changing has its later phases counted with this last one.
const MOST_PHASES: usize = 256;

/// Figures against race, estimated from the periods that were measured at each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub time_ratio: f64,
    /// Without a meter this rests on the prior alone, and should not be shown.
    pub energy_ratio: f64,
}

/// One phase, over all the times that it ran.
#[derive(Clone, Debug, PartialEq)]
pub struct PhaseAccount {
    /// From 0, as in [`super::Event::Phase`].
    pub number: usize,
    pub visits: usize,
    pub seconds: f64,
    pub work: f64,
    /// `None` if a period went unmetered.
    pub joules: Option<f64>,
    /// The setting that the policy held to be best when the phase last ran.
    pub kept: Setting,
    pub seconds_at: BTreeMap<Setting, f64>,
    /// The whole phase, probes included. `None` unless the verified policy measured race in it.
    pub estimate: Option<Estimate>,
}

#[derive(Debug, Default)]
pub(super) struct Accounts {
    pub phases: Vec<PhaseAccount>,
    current: Option<usize>,
}

impl Accounts {
    pub fn add(
        &mut self,
        phase: usize,
        [setting, kept]: [Setting; 2],
        sample: &Sample,
        estimate: impl Fn(Setting) -> Option<Estimate>,
    ) {
        let number = phase.min(MOST_PHASES - 1).min(self.phases.len());
        if number == self.phases.len() {
            self.phases.push(PhaseAccount {
                number,
                visits: 0,
                seconds: 0.0,
                work: 0.0,
                joules: Some(0.0),
                kept,
                seconds_at: BTreeMap::new(),
                estimate: None,
            });
        }
        let account = &mut self.phases[number];
        account.visits += usize::from(self.current.replace(phase) != Some(phase));
        account.seconds += sample.seconds;
        account.work += sample.work.max(0.0);
        account.joules = account.joules.zip(sample.joules).map(|(sum, joules)| sum + joules);
        account.kept = kept;
        *account.seconds_at.entry(setting).or_default() += sample.seconds;
        account.estimate = account.against_race(estimate).filter(|_| number == phase);
    }
}

impl PhaseAccount {
    fn against_race(&self, estimate: impl Fn(Setting) -> Option<Estimate>) -> Option<Estimate> {
        // Both in seconds at race.
        let (mut work, mut energy) = (0.0, 0.0);
        for (&setting, seconds) in &self.seconds_at {
            let Estimate { time_ratio, energy_ratio } = estimate(setting)?;
            work += seconds / time_ratio;
            energy += seconds / time_ratio * energy_ratio;
        }
        Some(Estimate { time_ratio: self.seconds / work, energy_ratio: energy / work })
    }
}
