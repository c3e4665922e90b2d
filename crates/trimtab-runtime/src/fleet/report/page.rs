//! The report as a page, with a timeline of the nodes' runs.

use std::time::{Duration, SystemTime};

use trimtab_timeline::{Builder, Color, ContainerId, Field, Scale, Seconds, Trace, page};

use super::Report;
use super::text::{id, name, settings};
use crate::fleet::grouped;
use crate::fleet::run::Run;

const ROWS: usize = 100;
/// The timeline stands above the tables, so it stays short.
const NODES: usize = 24;
/// Runs that overlap on a node get rows of their own, and those beyond this many are not drawn.
const ROWS_OF_A_NODE: usize = 4;
const UNRESTORED: (&str, Color) = ("not restored", Color(0xc8, 0x3c, 0x34));
const FAILED: (&str, Color) = ("failed", Color(0x55, 0x5c, 0x68));

impl Report {
    pub fn page(&self) -> String {
        let mut lead = self.lines();
        if self.nodes.len() > NODES {
            lead.push(format!(
                "The timeline has {NODES} of the nodes: those with trouble, then the busiest."
            ));
        }
        let words =
            page::Report { title: format!("trimtab: {}", self.title()), lead, tables: self.tables(ROWS) };
        page::report(&words, &self.timeline())
    }

    fn timeline(&self) -> Trace {
        let first_s = self.runs.iter().map(|run| run.start_s).min().unwrap_or(0);
        let span =
            |run: &Run| [0.0, run.seconds].map(|offset| Seconds((run.start_s - first_s) as f64 + offset));
        let mut builder = Builder::new();
        if let Ok(first_s) = u64::try_from(first_s) {
            builder.set_origin(SystemTime::UNIX_EPOCH + Duration::from_secs(first_s));
        }

        let all = builder.container(ContainerId::ROOT, "Cluster", "All nodes", Seconds(0.0));
        let track = builder.variable(all, "Runs at once", "", Scale::Linear);
        let mut changes: Vec<(Seconds, f64)> =
            self.runs.iter().flat_map(|run| span(run).into_iter().zip([1.0, -1.0])).collect();
        changes.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        let mut running = 0.0;
        for at_once in changes.chunk_by(|a, b| a.0.0 == b.0.0) {
            running += at_once.iter().map(|(_, change)| change).sum::<f64>();
            builder.sample(track, at_once[0].0, running);
        }

        let mut by_node = grouped(&self.runs, |run| &run.node);
        for node in self.nodes.iter().take(NODES) {
            let container = builder.container(ContainerId::ROOT, "Node", &name(&node.name), Seconds(0.0));
            let mut runs = by_node.remove(&node.name).unwrap_or_default();
            runs.sort_by_key(|run| run.start_s);
            let mut ends_s = [f64::MIN; ROWS_OF_A_NODE];
            for run in runs {
                let Some(row) = ends_s.iter().position(|end_s| !run.began_before(*end_s)) else { continue };
                // Starts are rounded down, so a run may seem to begin just before the last one ends.
                let late_s = (ends_s[row] - run.start_s as f64).max(0.0);
                ends_s[row] = run.end_s() + late_s;
                let [start, end] = span(run).map(|time| Seconds(time.0 + late_s));
                let track = builder
                    .states(container, &if row == 0 { "Run".into() } else { format!("Run {}", row + 1) });
                let trouble = if run.restored { run.failed().then_some(FAILED) } else { Some(UNRESTORED) };
                let (program, job, settings) = (name(&run.program), id(run.slurm_job), settings(run));
                let fields =
                    [("Program", &program), ("Job", &job), ("Settings", &settings), ("Folder", &run.folder)];
                let fields = fields.into_iter().filter(|(_, text)| !text.is_empty());
                let extra = builder.extra(fields.map(|(field, text)| (field, Field::Text(text))));
                builder.state(track, start, end, trouble.map_or(program.as_str(), |(value, _)| value), extra);
                if let Some((value, color)) = trouble {
                    builder.color(track, value, color);
                }
            }
        }
        builder.finish()
    }
}
