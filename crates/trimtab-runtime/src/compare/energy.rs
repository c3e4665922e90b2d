//! The joules of a comparison's runs, where the machine has a meter.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;
use trimtab_control::Ratio;
use trimtab_host::cpu::{self, Energy, Meter, MeterKind};

#[derive(Debug, Serialize)]
pub struct EnergyComparison {
    pub untuned_j: Vec<f64>,
    pub tuned_j: Vec<f64>,
    /// Tuned joules over untuned joules.
    pub ratio: Ratio,
}

impl EnergyComparison {
    /// `None` unless every run was measured.
    pub(super) fn of([untuned, tuned]: [Vec<Option<f64>>; 2]) -> Option<Self> {
        let untuned_j: Vec<f64> = untuned.into_iter().collect::<Option<_>>()?;
        let tuned_j: Vec<f64> = tuned.into_iter().collect::<Option<_>>()?;
        Some(EnergyComparison { ratio: Ratio::of_pairs(&tuned_j, &untuned_j)?, untuned_j, tuned_j })
    }
}

impl fmt::Display for EnergyComparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, runs) in [("untuned", &self.untuned_j), ("tuned", &self.tuned_j)] {
            writeln!(
                out,
                "{name:8} {} J",
                runs.iter().map(|joules| format!("{joules:.1}")).collect::<Vec<_>>().join("  ")
            )?;
        }
        let verdict = match self.ratio {
            Ratio { high, .. } if high < 1.0 => "tuning saves energy",
            Ratio { low, .. } if low > 1.0 => "tuning costs energy",
            _ => "no clear difference",
        };
        writeln!(out, "energy   {} (measured): {verdict}", self.ratio)
    }
}

pub(super) struct Metering {
    meter: Meter,
    opened: Instant,
}

impl Metering {
    pub fn open() -> Option<Self> {
        Some(Metering { meter: cpu::own_meter()?, opened: Instant::now() })
    }

    /// A counter only has to be read before it wraps, but a meter that shows watts must be sampled.
    pub fn read_every(&self) -> Duration {
        if self.meter.kind == MeterKind::Acpi { Duration::from_millis(500) } else { Duration::from_secs(10) }
    }

    pub fn read(&mut self) -> Energy {
        self.meter.read(self.opened.elapsed().as_secs_f64())
    }
}
