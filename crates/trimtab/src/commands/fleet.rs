//! `trimtab fleet`: results and power planning across nodes.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use trimtab_control::allot::{Cluster, MOST_NODES};
use trimtab_control::parse_slowdown;
use trimtab_learn::write_atomically;
use trimtab_runtime::fleet::plan::{Plan, Terms, parse_budget};
use trimtab_runtime::fleet::report::Report;
use trimtab_runtime::plan::parse_watts;

use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Merge the runs of many nodes into one view of a job or a cluster.
    Report(ReportArgs),
    /// Say how many nodes to run, at which settings, within a power budget.
    Plan(PlanArgs),
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Folders that hold runs, at any depth.
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Show only this Slurm job.
    #[arg(long, value_name = "ID")]
    job: Option<u32>,
    /// Also write a page with a timeline of the nodes.
    #[arg(long, value_name = "FILE.html")]
    out: Option<PathBuf>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct PlanArgs {
    /// Sweeps, summaries, or folders that hold runs.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The power for all nodes together, such as 12000, 400kW or 1.2MW.
    #[arg(long, value_name = "WATTS", value_parser = parse_budget, allow_negative_numbers = true)]
    budget: f64,
    /// How many nodes the cluster has. By default, as many as the budget can run.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MOST_NODES))]
    nodes: Option<u64>,
    /// All that an unused node draws. By default it is switched off.
    #[arg(long, value_name = "W", requires = "nodes", value_parser = parse_watts)]
    idle_power: Option<f64>,
    /// Watts of a running node that the meter leaves out, such as fans and disks.
    #[arg(long, value_name = "W", value_parser = parse_watts)]
    base_power: Option<f64>,
    /// How much longer than at race a job may take, such as 10%. By default there is no bound.
    #[arg(long, value_name = "SHARE", value_parser = parse_slowdown)]
    max_slowdown: Option<f64>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Report(args) => report(&args),
            Command::Plan(args) => plan(&args),
        }
    }
}

fn report(args: &ReportArgs) -> Result<ExitCode> {
    if let Some(out) = &args.out {
        // Or `--out results/*/summary.json` would replace a result.
        let is_page = out
            .extension()
            .is_some_and(|end| ["html", "htm"].iter().any(|html| end.eq_ignore_ascii_case(html)));
        ensure!(is_page, "--out names the page to write, which ends in .html; {} does not", out.display());
    }
    let report = Report::read(&args.folders, args.job)?;
    if let Some(out) = &args.out {
        write_atomically(out, report.page().as_bytes())
            .with_context(|| format!("cannot write {}", out.display()))?;
        output::note(format_args!("wrote {}", out.display()));
    }
    output::result(&report, args.json)
}

fn plan(args: &PlanArgs) -> Result<ExitCode> {
    let cluster =
        Cluster { budget_w: args.budget, nodes: args.nodes, idle_w: args.idle_power.unwrap_or(0.0) };
    let terms = Terms { cluster, base_w: args.base_power, max_slowdown: args.max_slowdown };
    let plan = Plan::read(&args.files, &terms)?;
    plan.notes.iter().for_each(output::note);
    output::result(&plan, args.json)
}
