//! A plan for people.

use std::fmt;

use super::{OneSetting, Plan, Share, Source, WorkloadPlan};
use crate::fleet::words::{aligned, clipped, scaled, table};
use crate::summary::counted;

const MOST_ROWS: usize = 100;

impl Source {
    fn word(self) -> &'static str {
        match self {
            Source::Measured => "measured",
            Source::Estimated => "estimated",
            Source::Replayed => "replayed",
            Source::Mixed => "mixed",
        }
    }
}

fn gain(ratio: f64) -> String {
    // Adding zero turns a negative zero into a positive one.
    format!("{ratio:.3}x ({:+.0}%)", (100.0 * (ratio - 1.0)).round() + 0.0)
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = match &self.workloads[..] {
            [only] => clipped(&only.name, 80),
            all => format!("an even mix of {}", counted(all.len(), "workload")),
        };
        let (budget, source) = (scaled(self.budget_w, "W"), self.source.word());
        writeln!(
            out,
            "Throughput of {subject} within {budget}: {} of race, from {source} figures.",
            gain(self.throughput_ratio)
        )?;
        match self.whole_node_throughput_ratio {
            Some(whole) if (whole - self.throughput_ratio).abs() < 0.001 => {}
            Some(whole) => writeln!(out, "In whole nodes it is {}.", gain(whole))?,
            None => {
                writeln!(out, "That counts parts of nodes: the budget is too small for a whole one at race.")?
            }
        }
        if let Some(OneSetting { setting, throughput_ratio }) = &self.one_setting {
            writeln!(
                out,
                "The best single setting for all is {}: {}.",
                clipped(setting, 400),
                gain(*throughput_ratio)
            )?;
        }
        let table = match &self.workloads[..] {
            [only] => {
                let row = |(plan, share): (&str, &Share)| {
                    let (watts, time) = (scaled(share.node_w, "W"), format!("{:.3}x", share.time_ratio));
                    [plan.to_owned(), share.nodes.to_string(), watts, time, share.setting.clone()]
                };
                let shares =
                    only.settings.iter().map(|share| ("planned", share)).chain([("at race", &only.race)]);
                let caption = format!(
                    "Run {}, for {} in all.",
                    counted(only.nodes as usize, "node"),
                    scaled(only.watts, "W")
                );
                let rows: Vec<_> = shares.map(row).collect();
                table(&caption, ["", "Nodes", "Each", "Time", "Setting"], rows.into_iter(), MOST_ROWS)
            }
            all => {
                let header =
                    ["Workload", "Figures", "Throughput", "In whole nodes", "Nodes at race", "Nodes to run"];
                table(
                    "Each with the whole budget",
                    header,
                    all.iter().map(|plan| plan.row(self.source)),
                    MOST_ROWS,
                )
            }
        };
        write!(out, "\n{}", aligned(&table))
    }
}

impl WorkloadPlan {
    fn row(&self, usual: Source) -> [String; 6] {
        let share = |share: &Share| {
            format!("{} at {} ({:.2}x the time)", share.nodes, share.setting, share.time_ratio)
        };
        [
            clipped(&self.name, 48),
            if self.source == usual { "" } else { self.source.word() }.to_owned(),
            format!("{:.3}x", self.throughput_ratio),
            self.whole_node_throughput_ratio.map(|ratio| format!("{ratio:.3}x")).unwrap_or_default(),
            self.race.nodes.to_string(),
            self.settings.iter().map(share).collect::<Vec<_>>().join(", "),
        ]
    }
}
