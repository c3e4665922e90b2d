//! What the user asked of the CPU tuner.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use trimtab_control::{Goal, Policy};
use trimtab_host::cpu::Knob;
use trimtab_learn::sweep::SweepModel;

pub const DEFAULT_SLOWDOWN: f64 = 0.1;

#[derive(Clone, Debug, Default)]
pub struct CpuPlan {
    /// Without this the tuner only meters.
    pub tune: bool,
    pub goal: Goal,
    pub policy: Policy,
    pub max_slowdown: Option<f64>,
    /// The agent lowers the default to fit its policy, but refuses a value that was asked for.
    pub slowdown_is_given: bool,
    /// Knobs that the node's policy keeps out of play.
    pub forbidden: BTreeSet<Knob>,
    /// The policy withholds the meter.
    pub unmetered: bool,
    /// From then on the CPUs run untuned, since the job's time limit is near.
    pub race_at: Option<SystemTime>,
    pub model: Option<SweepModel>,
    /// What the meter leaves out.
    pub base_watts: f64,
    pub power_model: Option<PowerModel>,
}

impl CpuPlan {
    pub(crate) fn may_set(&self, knob: Knob) -> bool {
        self.tune && !self.forbidden.contains(&knob)
    }

    /// Whether the run needs the CPU tuner at all.
    pub(crate) fn is_wanted(&self) -> bool {
        self.tune || self.goal != Goal::Time || self.power_model.is_some() || self.base_watts > 0.0
    }
}

/// Stands in for a meter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PowerModel {
    idle_watts: f64,
    /// What one busy CPU adds at the highest frequency.
    cpu_watts: f64,
}

impl PowerModel {
    /// Power follows frequency times voltage squared, and voltage falls more slowly than frequency.
    const FREQUENCY_EXPONENT: f64 = 2.4;

    /// `speed` is the frequency as a share of the highest.
    pub(super) fn joules(self, seconds: f64, cpu_seconds: f64, speed: f64) -> f64 {
        self.idle_watts * seconds + self.cpu_watts * cpu_seconds * speed.powf(Self::FREQUENCY_EXPONENT)
    }
}

impl fmt::Display for PowerModel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{},{}", self.idle_watts, self.cpu_watts)
    }
}

impl FromStr for PowerModel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let watts = |text| parse_watts(text).ok();
        let pair = text.split_once(',').and_then(|(idle, cpu)| watts(idle).zip(watts(cpu)));
        let model = pair
            .filter(|(idle, cpu)| idle + cpu > 0.0)
            .map(|(idle_watts, cpu_watts)| PowerModel { idle_watts, cpu_watts });
        model.ok_or("give the idle watts and the watts of one busy CPU, such as 60,4.5")
    }
}

pub fn parse_watts(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches(['W', 'w']).trim_end().parse().ok();
    number.filter(|watts| (0.0..=100_000.0).contains(watts)).ok_or("give watts from 0 to 100000, such as 85")
}
