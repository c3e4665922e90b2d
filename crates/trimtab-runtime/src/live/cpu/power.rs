//! Joules: from the meter, or else from the user's power model.

use trimtab_control::Goal;
use trimtab_host::cpu::{Abilities, Knob, MeterKind, Reading, Setting, Span};

use super::plan::{CpuPlan, PowerModel};
use super::summary::EnergySummary;
use crate::summary::Label;
use crate::{Error, Result};

/// With more of the run dropped than this, the total is an estimate; with more than half, there is none.
const NEGLIGIBLE_SHARE: f64 = 0.01;

enum Source {
    Meter(MeterKind),
    Model { model: PowerModel, highest_mhz: Option<u32>, joules: f64 },
}

pub struct Power {
    source: Source,
    base_watts: f64,
}

impl Power {
    /// A goal that counts energy is refused if there is no way to count it.
    pub fn new(plan: &CpuPlan, abilities: &Abilities) -> Result<Option<Power>> {
        let source = match (&abilities.meter, plan.power_model) {
            _ if plan.unmetered => return Ok(None),
            (Ok(kind), _) => Source::Meter(*kind),
            (Err(_), Some(model)) => Source::Model { model, highest_mhz: abilities.highest_mhz, joules: 0.0 },
            (Err(_), None) if plan.goal == Goal::Time => return Ok(None),
            (Err(missing), None) => {
                return Err(Error::Refused(format!(
                    "this goal needs joules, but {missing}, or give --power-model IDLE_W,CPU_W to estimate them"
                )));
            }
        };
        Ok(Some(Power { source, base_watts: plan.base_watts }))
    }

    pub fn label(&self) -> Label {
        if matches!(self.source, Source::Meter(_)) { Label::Measured } else { Label::Estimated }
    }

    /// The joules of the next span, which ran at `setting`.
    pub fn spend(&mut self, span: Span, setting: &Setting) -> Option<f64> {
        let spent = match &mut self.source {
            Source::Meter(_) => span.joules()?,
            Source::Model { model, highest_mhz, joules } => {
                let speed = setting
                    .get(Knob::FreqMhz)
                    .zip(*highest_mhz)
                    .map(|(cap, top)| f64::from(cap) / f64::from(top));
                let spent = model.joules(span.seconds(), span.cpu_seconds(), speed.unwrap_or(1.0).min(1.0));
                *joules += spent;
                spent
            }
        };
        Some(spent + self.base_watts * span.seconds())
    }

    /// From the first reading to `last`. `None` if the meter failed for most of that time.
    pub fn total(&self, first: &Reading, last: &Reading) -> Option<EnergySummary> {
        let seconds = last.seconds - first.seconds;
        let (joules, label, source) = match self.source {
            Source::Model { joules, .. } => (joules, Label::Estimated, "the power model"),
            Source::Meter(kind) => {
                let energy = last.energy?;
                let dropped = Some(energy.dropped_seconds / seconds).filter(|share| *share <= 0.5)?;
                let label = if dropped > NEGLIGIBLE_SHARE { Label::Estimated } else { Label::Measured };
                (energy.joules / (1.0 - dropped), label, kind.describe())
            }
        };
        (joules > 0.0).then(|| EnergySummary {
            joules: joules + self.base_watts * seconds,
            seconds,
            label,
            source: source.to_owned(),
            base_w: self.base_watts,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_withheld_meter_gives_no_joules() {
        let abilities = Abilities { meter: Ok(MeterKind::Acpi), ..trimtab_host::cpu::probe(None).unwrap() };
        let is_metered = |unmetered| {
            Power::new(&CpuPlan { unmetered, ..CpuPlan::default() }, &abilities).unwrap().is_some()
        };
        assert_eq!([false, true].map(is_metered), [true, false]);
    }
}
