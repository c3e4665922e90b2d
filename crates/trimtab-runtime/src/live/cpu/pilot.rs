//! The controller, on those knobs that may be turned at present.

use std::collections::BTreeSet;

use trimtab_control::{Options, Space, Steering};
use trimtab_host::cpu::{Abilities, Knob, Setting};

use super::plan::CpuPlan;
use super::summary::{CpuPhase, TimeAt};
use crate::{Error, Result};

/// The time that a job loses when its threads move and their caches are cold.
const SWITCH_SECONDS: f64 = 0.002;

pub struct Pilot {
    pub steering: Steering,
    pub knobs: BTreeSet<Knob>,
    settings: Vec<Setting>,
}

impl Pilot {
    /// The other knobs stay in the space, at race, so that a model which knows them still fits.
    pub fn new(plan: &CpuPlan, abilities: &Abilities, knobs: BTreeSet<Knob>) -> Result<Pilot> {
        let mut offer = abilities.offer.clone();
        for (_, values) in offer.knobs.iter_mut().filter(|(knob, _)| !knobs.contains(knob)) {
            values.drain(..values.len() - 1);
        }
        let settings = offer.settings();
        let names = offer.knobs.keys().map(|knob| knob.name().to_owned()).collect();
        let space =
            Space::new(names, settings.iter().map(Setting::values).collect()).map_err(Error::refused)?;
        let options = Options {
            goal: plan.goal,
            max_slowdown: plan.max_slowdown,
            policy: plan.policy,
            switch_seconds: SWITCH_SECONDS,
        };
        let features: Vec<&str> = abilities.features.iter().map(String::as_str).collect();
        let steering =
            Steering::new(space, options, plan.model.as_ref(), &features).map_err(Error::refused)?;
        Ok(Pilot { steering, knobs, settings })
    }

    /// The setting for the next period.
    pub fn setting(&self) -> &Setting {
        self.values(self.steering.setting())
    }

    pub fn values(&self, setting: trimtab_control::Setting) -> &Setting {
        &self.settings[setting.0]
    }

    /// Numbered on from `earlier` phases.
    pub fn phases(&self, earlier: usize) -> Vec<CpuPhase> {
        let phases = self.steering.phases().iter().map(|account| {
            let time_at = |(setting, seconds): (_, &f64)| TimeAt {
                setting: self.values(setting).clone(),
                seconds: *seconds,
            };
            let mut time_at: Vec<_> =
                account.seconds_at.iter().map(|(setting, seconds)| time_at((*setting, seconds))).collect();
            time_at.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
            CpuPhase {
                number: earlier + account.number + 1,
                visits: account.visits,
                seconds: account.seconds,
                joules: account.joules,
                time_at,
                estimated_time_ratio: account.estimate.map(|estimate| estimate.time_ratio),
                estimated_energy_ratio: account
                    .joules
                    .and(account.estimate)
                    .map(|estimate| estimate.energy_ratio),
            }
        });
        phases.collect()
    }
}
