//! A model in words and tables, for the terminal and for the report.

use std::fmt;

use trimtab_timeline::page::Table;

use super::units::{rate, size, time};
use super::{Effect, Model, Operation, Spread};

const ABSENT: &str = "-";

fn table(caption: &str, header: &[&str], rows: Vec<Vec<String>>) -> Table {
    Table { caption: caption.to_owned(), header: header.iter().map(|&it| it.to_owned()).collect(), rows }
}

fn or_absent(text: Option<String>) -> String {
    text.unwrap_or_else(|| ABSENT.to_owned())
}

impl Model {
    pub(super) fn regime_table(&self) -> Table {
        let rows = self.regimes.iter().map(|regime| {
            let overhead = |operation| {
                let cost = regime.costs.get(&operation).filter(|cost| cost.samples > 0);
                cost.map(|cost| time(cost.median.at(regime.from_bytes as f64)))
            };
            let from = Some(size(regime.from_bytes));
            let link = [from, regime.latency_s.map(time), regime.bandwidth_bytes_per_s.map(rate)];
            let overheads = [Operation::Send, Operation::Isend, Operation::Recv].map(overhead);
            link.into_iter().chain(overheads).map(or_absent).collect()
        });
        let header = ["From", "Latency", "Bandwidth", "Send", "Isend", "Recv"];
        table("Regimes, with each overhead at the regime's first size", &header, rows.collect())
    }

    pub(super) fn quality_table(&self) -> Table {
        let rows = self.quality.iter().map(|(operation, quality)| {
            vec![
                operation.to_string(),
                quality.samples.to_string(),
                format!("{} to {}", size(quality.least_bytes), size(quality.most_bytes)),
                format!("{:.1}%", 100.0 * quality.mean_error),
            ]
        });
        table("Fit to the measured medians", &["Operation", "Samples", "Sizes", "Mean error"], rows.collect())
    }

    pub(super) fn noise_table(&self, operation: Operation) -> Table {
        let rows = self.regimes.iter().filter_map(|regime| {
            let cost = regime.costs.get(&operation).filter(|cost| cost.samples > 0)?;
            let modes = cost
                .noise
                .modes
                .iter()
                .map(|mode| format!("{:.2}× ({:.0}%)", mode.factor, 100.0 * mode.share));
            Some(vec![
                size(regime.from_bytes),
                time(cost.median.base_s),
                time(cost.median.per_byte_s * 1024.0),
                format!("{:.2}×", cost.noise.factor(0.99)),
                or_absent(cost.noise.tail_index.map(|index| format!("{index:.1}"))),
                modes.collect::<Vec<_>>().join(", "),
            ])
        });
        table("", &["From", "Base", "Per KiB", "p99", "Tail index", "Modes"], rows.collect())
    }

    /// What was found beside the regimes, each with its heading.
    pub(super) fn findings(&self) -> Vec<(&'static str, String)> {
        let spread = |it: Spread| format!("median {}, p99 {}", time(it.median_s), time(it.p99_s));
        let effect = |it: Effect| {
            let verdict = if it.disturbed { "disturbed" } else { "no disturbance found" };
            format!("{verdict}: {} alone, {} loaded (z = {:.1})", time(it.alone_s), time(it.loaded_s), it.z)
        };
        let batching = self.batching.as_ref().map(|it| {
            if !it.found {
                return format!("none found: a send within a burst costs {}", time(it.append_s));
            }
            format!(
                "found: an append costs {} and a flush {}; a batch holds {:.1} messages (median {}, p90 {})",
                time(it.append_s),
                time(it.flush_s),
                it.mean_messages,
                it.messages_at(0.5),
                it.messages_at(0.9)
            )
        });
        let findings = [
            ("Bandwidth", self.bandwidth_bytes_per_s.map(rate)),
            ("Batching", batching),
            ("Receive, data waiting", self.receive.waiting.map(spread)),
            ("Receive, woken", self.receive.woken.map(|it| spread(it) + " (estimated)")),
            ("Pings beside a large flow", self.disturbance.and_then(|it| it.small_by_large).map(effect)),
            ("A large flow beside pings", self.disturbance.and_then(|it| it.large_by_small).map(effect)),
        ];
        findings
            .into_iter()
            .map(|(name, text)| (name, text.unwrap_or_else(|| "not measured".into())))
            .collect()
    }
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Table { caption, header, rows } in [self.regime_table(), self.quality_table()] {
            let lines = || std::iter::once(&header).chain(&rows);
            let width = |column: usize| lines().map(|line| line[column].chars().count()).max().unwrap_or(0);
            writeln!(out, "{caption}")?;
            for line in lines() {
                for (column, cell) in line.iter().enumerate() {
                    write!(out, "  {cell:>0$}", width(column))?;
                }
                writeln!(out)?;
            }
            writeln!(out)?;
        }
        self.findings().iter().try_for_each(|(name, text)| writeln!(out, "{name}: {text}"))
    }
}
