//! The report as a page, with a timeline of the nodes' runs.

use std::time::{Duration, SystemTime};

use trimtab_timeline::{Builder, Color, ContainerId, Field, Scale, Seconds, State, Trace, TrackId, page};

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
        by_node.retain(|node, _| self.nodes.iter().take(NODES).any(|shown| shown.name == **node));
        for (node, runs) in by_node {
            for (at, row) in rows(runs).into_iter().enumerate() {
                let label = if at == 0 { name(node) } else { format!("{} ({})", name(node), at + 1) };
                let container = builder.container(ContainerId::ROOT, "Node", &label, Seconds(0.0));
                let track = builder.states(container, "Run");
                // Starts are rounded down, so a run may seem to begin just before the last one ends.
                let mut last_end = Seconds(0.0);
                for run in row {
                    let start = Seconds(span(run)[0].0.max(last_end.0));
                    last_end = Seconds(start.0 + run.seconds);
                    draw(&mut builder, track, [start, last_end], run);
                }
            }
        }
        builder.finish()
    }
}

/// A node's runs, in rows within which none overlap.
fn rows(mut runs: Vec<&Run>) -> Vec<Vec<&Run>> {
    runs.sort_by_key(|run| run.start_s);
    let mut rows: Vec<Vec<&Run>> = vec![Vec::new(); ROWS_OF_A_NODE];
    for run in runs {
        let is_free = |row: &&mut Vec<&Run>| row.last().is_none_or(|last| !run.began_before(last.end_s()));
        if let Some(row) = rows.iter_mut().find(is_free) {
            row.push(run);
        }
    }
    rows.retain(|row| !row.is_empty());
    rows
}

fn draw(builder: &mut Builder, track: TrackId<State>, [start, end]: [Seconds; 2], run: &Run) {
    let trouble = if run.restored { run.failed().then_some(FAILED) } else { Some(UNRESTORED) };
    let (program, job, settings) = (name(&run.program), id(run.slurm_job), settings(run));
    let fields = [("Program", &program), ("Job", &job), ("Settings", &settings), ("Folder", &run.folder)];
    let fields = fields.into_iter().filter(|(_, text)| !text.is_empty());
    let extra = builder.extra(fields.map(|(field, text)| (field, Field::Text(text))));
    builder.state(track, start, end, trouble.map_or(program.as_str(), |(value, _)| value), extra);
    if let Some((value, color)) = trouble {
        builder.color(track, value, color);
    }
}
