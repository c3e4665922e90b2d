//! The report's sentences and tables, which the terminal and the page share.

use std::fmt;

use trimtab_timeline::page::Table;

use super::job::{Disagreement, Job, Side, Straggler};
use super::tally::{Energy, Gains, Tally};
use super::{Named, Report, View};
use crate::fleet::run::{CPU, Run};
use crate::fleet::words::{aligned, clipped, duration, listed, scaled, table};
use crate::summary::{Exit, Label, counted};

const ROWS_IN_TERMINAL: usize = 10;
const WIDEST_NAME: usize = 64;

impl Report {
    pub(super) fn title(&self) -> String {
        match self.job() {
            Some(Job { slurm_job: Some(id), program, .. }) => format!("Job {id} ({})", name(program)),
            Some(job) => name(&job.program),
            None => counted(self.totals.nodes, "node"),
        }
    }

    fn job(&self) -> Option<&Job> {
        self.jobs.first().filter(|_| self.view == View::Job)
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let Tally { runs, nodes, node_seconds, failed, unrestored, energy, gains } = &self.totals;
        let nodes_with = |holds: fn(&Tally) -> bool| {
            let nodes: Vec<&String> =
                self.nodes.iter().filter(|node| holds(&node.tally)).map(|node| &node.name).collect();
            listed(nodes.into_iter())
        };
        let mut lines = Vec::new();
        if *unrestored > 0 {
            lines.push(format!(
                "{} left settings NOT restored. Run `sudo trimtab restore` on {}.",
                counted(*unrestored, "run"),
                nodes_with(|tally| tally.unrestored > 0)
            ));
        }
        let size = format!("{} on {}", counted(*runs, "run"), counted(*nodes, "node"));
        lines.push(match self.job() {
            Some(job) => {
                format!("{} took {} from {}: {size}.", self.title(), duration(job.seconds), job.started)
            }
            None => format!(
                "{size}, of {} and {}: {} of node time.",
                counted(self.programs.len(), "program"),
                counted(self.jobs.len(), "Slurm job"),
                duration(*node_seconds)
            ),
        });
        if *failed > 0 {
            lines.push(format!(
                "{} failed, on {}.",
                counted(*failed, "run"),
                nodes_with(|tally| tally.failed > 0)
            ));
        }
        if let Some(job) = self.job() {
            lines.extend(job.straggler.iter().map(Straggler::line));
            lines.extend(job.disagreements.iter().map(Disagreement::line));
        }
        lines.push(energy.line());
        lines.extend(gains.lines());
        if self.duplicates > 0 {
            lines.push(format!("Left out as copies of other runs: {}.", counted(self.duplicates, "folder")));
        }
        if !self.skipped.is_empty() {
            lines.push(format!(
                "Left out as unreadable: {}, named below.",
                counted(self.skipped.len(), "path")
            ));
        }
        lines
    }

    pub(super) fn tables(&self, most: usize) -> Vec<Table> {
        let unrestored = self.runs[..self.totals.unrestored].iter();
        let unrestored = unrestored
            .map(|run| [name(&run.node), id(run.slurm_job), name(&run.program), run.folder.clone()]);
        let mut tables = vec![table("Not restored", ["Node", "Job", "Program", "Folder"], unrestored, most)];
        if self.view == View::Cluster {
            tables.push(jobs_table(&self.jobs, most));
            tables.push(named_table("Program", &self.programs, most));
        }
        if self.view == View::Cluster || self.runs.len() > self.nodes.len() {
            tables.push(named_table("Node", &self.nodes, most));
        }
        if self.view == View::Job {
            tables.push(runs_table(&self.runs, most));
        }
        let skipped = self.skipped.iter().map(|skipped| [skipped.line()]);
        tables.push(table("Not read", ["Path and cause"], skipped, most));
        tables.retain(|table| !table.rows.is_empty());
        tables
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.lines().join("\n"))?;
        self.tables(ROWS_IN_TERMINAL).iter().try_for_each(|table| write!(out, "\n{}", aligned(table)))
    }
}

impl Straggler {
    fn line(&self) -> String {
        let (seconds, others) = (duration(self.seconds), duration(self.others_seconds));
        let what = if self.without_mpi_waits { " outside MPI's waits" } else { "" };
        format!(
            "The straggler is {}: {seconds}{what}, where the others' median is {others}.",
            name(&self.node)
        )
    }
}

impl Disagreement {
    fn line(&self) -> String {
        let subject =
            if self.subject == CPU { "CPUs".into() } else { format!("readahead for {}", self.subject) };
        let side = |Side { value, nodes }: &Side| match nodes.len() {
            ..=3 => format!("{value} on {}", listed(nodes.iter())),
            many => format!("{value} on {many} nodes"),
        };
        let mut sides: Vec<String> = self.sides.iter().take(4).map(side).collect();
        if self.sides.len() > sides.len() {
            sides.push(format!("and {}", counted(self.sides.len() - sides.len(), "other setting")));
        }
        format!("Nodes disagree on {subject}: {}.", sides.join("; "))
    }
}

impl Energy {
    fn parts(&self) -> Vec<String> {
        let sums = [(self.measured_j, "measured"), (self.estimated_j, "estimated")];
        sums.iter()
            .filter_map(|(joules, label)| Some(format!("{} {label}", scaled((*joules)?, "J"))))
            .collect()
    }

    fn cell(&self) -> String {
        let mut parts = self.parts();
        if self.unmetered_runs > 0 && !parts.is_empty() {
            parts.push(format!("{} unmetered", self.unmetered_runs));
        }
        parts.join(", ")
    }

    fn line(&self) -> String {
        let mut line = match self.parts().join(", and ") {
            none if none.is_empty() => return "Energy is not known: no run was metered.".into(),
            sums => format!("Energy: {sums}."),
        };
        if self.unmetered_runs > 0 {
            line += &format!(" That leaves out {} with no meter.", counted(self.unmetered_runs, "run"));
        }
        if self.overlapping_runs > 0 {
            let runs = counted(self.overlapping_runs, "run");
            line += &format!(" {runs} overlapped others on their nodes, so joules may be counted twice.");
        }
        line
    }
}

impl Gains {
    /// Each median, with its label and its number of runs.
    fn readahead(&self) -> impl Iterator<Item = (f64, Label, usize)> {
        let measured = self.readahead_ratio.map(|ratio| (ratio, Label::Measured, self.readahead_runs));
        let estimated = self
            .estimated_readahead_ratio
            .map(|ratio| (ratio, Label::Estimated, self.estimated_readahead_runs));
        measured.into_iter().chain(estimated)
    }

    fn lines(&self) -> Vec<String> {
        let readahead = self.readahead().map(|(ratio, label, runs)| {
            format!(
                "Readahead: {ratio:.2}x as fast ({label}; the median of {} with a gain).",
                counted(runs, "run")
            )
        });
        let cpu = self.estimated_time_ratio.map(|time| {
            let energy = self.estimated_energy_ratio.map(|ratio| format!(" and {ratio:.2}x the energy"));
            let runs = counted(self.cpu_runs, "run");
            format!(
                "CPUs: {time:.2}x the time{} of no tuning (estimated, over {runs}).",
                energy.unwrap_or_default()
            )
        });
        readahead.chain(cpu).collect()
    }

    fn cell(&self) -> String {
        let readahead =
            self.readahead().max_by_key(|(.., runs)| *runs).map(|(ratio, label, _)| (ratio, label));
        gains_cell(readahead, self.estimated_time_ratio, self.estimated_energy_ratio)
    }
}

fn gains_cell(readahead: Option<(f64, Label)>, time: Option<f64>, energy: Option<f64>) -> String {
    let energy = energy.map(|ratio| format!(", energy {ratio:.2}x")).unwrap_or_default();
    let readahead = readahead.map(|(ratio, label)| {
        format!("reads {ratio:.2}x{}", if label == Label::Estimated { " (est.)" } else { "" })
    });
    let cpu = time.map(|ratio| format!("time {ratio:.2}x{energy} (est.)"));
    readahead.into_iter().chain(cpu).collect::<Vec<_>>().join("; ")
}

fn trouble(tally: &Tally) -> Vec<String> {
    let counts = [(tally.unrestored, "NOT restored"), (tally.failed, "failed")];
    counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect()
}

fn jobs_table(jobs: &[Job], most: usize) -> Table {
    let row = |job: &Job| {
        let mut remarks = trouble(&job.tally);
        remarks.extend(job.straggler.iter().map(|straggler| format!("{} straggles", name(&straggler.node))));
        remarks.extend(job.disagreements.first().map(|_| "nodes disagree".to_owned()));
        let Tally { nodes, energy, gains, .. } = &job.tally;
        let (program, time) = (name(&job.program), duration(job.seconds));
        [id(job.slurm_job), program, nodes.to_string(), time, energy.cell(), gains.cell(), remarks.join(", ")]
    };
    table(
        "Jobs",
        ["Job", "Program", "Nodes", "Time", "Energy", "Gains", "Remarks"],
        jobs.iter().map(row),
        most,
    )
}

fn named_table(kind: &str, all: &[Named], most: usize) -> Table {
    let row = |named: &Named| {
        let Tally { runs, node_seconds, energy, gains, .. } = &named.tally;
        let remarks = trouble(&named.tally).join(", ");
        [name(&named.name), runs.to_string(), duration(*node_seconds), energy.cell(), gains.cell(), remarks]
    };
    let header = [kind, "Runs", "Node time", "Energy", "Gains", "Remarks"];
    table(&format!("{kind}s"), header, all.iter().map(row), most)
}

fn runs_table(runs: &[Run], most: usize) -> Table {
    let is_varied = runs.iter().any(|run| run.program != runs[0].program);
    let row = |run: &Run| {
        let exit = match run.exit {
            Some(Exit::Code(code)) => code.to_string(),
            Some(Exit::Signal(signal)) => format!("signal {signal}"),
            None => String::new(),
        };
        let energy =
            run.energy.as_ref().map(|energy| format!("{} {}", scaled(energy.joules, "J"), energy.label));
        let readahead = run.readahead_gain.map(|gain| (gain.ratio, gain.label));
        [
            name(&run.node),
            if is_varied { name(&run.program) } else { String::new() },
            duration(run.seconds),
            exit,
            energy.unwrap_or_default(),
            gains_cell(readahead, run.estimated_time_ratio, run.estimated_energy_ratio),
            settings(run),
        ]
    };
    let header = ["Node", "Program", "Time", "Exit", "Energy", "Gains", "Settings"];
    table("Runs", header, runs.iter().map(row), most)
}

pub(super) fn settings(run: &Run) -> String {
    let setting = |(subject, value): (&String, &String)| match subject.as_str() {
        CPU => value.clone(),
        manner => format!("{value} for {manner}"),
    };
    run.settings.iter().map(setting).collect::<Vec<_>>().join("; ")
}

pub(super) fn name(text: &str) -> String {
    clipped(text, WIDEST_NAME)
}

pub(super) fn id(job: Option<u32>) -> String {
    job.map(|id| id.to_string()).unwrap_or_default()
}
