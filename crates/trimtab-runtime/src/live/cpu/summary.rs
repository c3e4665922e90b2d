//! The CPU tuner's part of a run's summary.

use serde::{Deserialize, Serialize};
use trimtab_control::Goal;
use trimtab_host::cpu::{Knob, Setting};
use trimtab_timeline::page::Table;

use crate::report::table;
use crate::summary::{Label, counted};

/// The closing lines name this many phases. The report has them all.
const PHASES_IN_LINES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// `TRIMTAB_PROGRESS` or `--progress`.
    Progress,
    Instructions,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CpuSummary {
    pub goal: Goal,
    pub policy: String,
    pub max_slowdown: Option<f64>,
    pub work: Option<Work>,
    /// Those that were in play at any time.
    pub knobs: Vec<Knob>,
    pub energy: Option<EnergySummary>,
    pub phases: Vec<CpuPhase>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnergySummary {
    /// With the base power.
    pub joules: f64,
    pub seconds: f64,
    pub label: Label,
    pub source: String,
    pub base_w: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CpuPhase {
    pub number: usize,
    pub visits: usize,
    pub seconds: f64,
    pub joules: Option<f64>,
    /// The longest first.
    pub time_at: Vec<TimeAt>,
    /// Against race, with the probes counted.
    pub estimated_time_ratio: Option<f64>,
    pub estimated_energy_ratio: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimeAt {
    pub setting: Setting,
    pub seconds: f64,
}

impl CpuPhase {
    fn main_setting(&self) -> String {
        let share =
            |at: &TimeAt| format!("{} for {:.0}% of the time", at.setting, 100.0 * at.seconds / self.seconds);
        self.time_at.first().map(share).unwrap_or_default()
    }

    fn against_race(&self) -> Option<String> {
        let energy = self.estimated_energy_ratio.map(|ratio| format!(" and {ratio:.2}x the energy"));
        Some(format!("{:.2}x the time{}", self.estimated_time_ratio?, energy.unwrap_or_default()))
    }
}

impl CpuSummary {
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(EnergySummary { joules, seconds, label, source, base_w }) = &self.energy {
            let base = if *base_w > 0.0 { format!(", plus a base of {base_w} W") } else { String::new() };
            lines.push(format!(
                "Energy: {joules:.1} J, {:.1} W on average ({label}; {source}{base}).",
                joules / seconds
            ));
        }
        let mut longest: Vec<&CpuPhase> = self.phases.iter().collect();
        longest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        longest.truncate(PHASES_IN_LINES);
        longest.sort_by_key(|phase| phase.number);
        for phase in &longest {
            let gain = phase
                .against_race()
                .map(|gain| format!("; {gain} of no tuning (estimated)"))
                .unwrap_or_default();
            lines.push(format!(
                "CPU phase {} ({:.1} s): {}{gain}.",
                phase.number,
                phase.seconds,
                phase.main_setting()
            ));
        }
        if self.phases.len() > longest.len() {
            lines.push(format!(
                "The report has {}.",
                counted(self.phases.len() - longest.len(), "shorter phase")
            ));
        }
        lines
    }

    pub(crate) fn table(&self) -> Table {
        let row = |phase: &CpuPhase| {
            let joules = phase.joules.zip(self.energy.as_ref());
            vec![
                phase.number.to_string(),
                phase.visits.to_string(),
                format!("{:.1} s", phase.seconds),
                joules.map_or("not measured".into(), |(joules, total)| {
                    format!("{joules:.1} J ({})", total.label)
                }),
                phase.main_setting(),
                phase.against_race().unwrap_or_else(|| "not known".into()),
            ]
        };
        let header = ["Phase", "Visits", "Time", "Energy", "Ran at", "Against no tuning (estimated)"];
        table("CPU phases", &header, self.phases.iter().map(row).collect())
    }
}
