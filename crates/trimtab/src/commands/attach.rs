//! `trimtab attach`: tune a running process tree, service or container.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use trimtab_host::{Process, Target};
use trimtab_runtime::supervise;

use super::tuning::{TuningArgs, closing_lines, warn};
use crate::output;

#[derive(clap::Args)]
#[group(id = "target", required = true, multiple = false)]
struct Which {
    /// A process, with all its descendants.
    pid: Option<u32>,
    /// A cgroup's folder, or its path as /proc/PID/cgroup shows it.
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// A systemd unit.
    #[arg(long, value_name = "NAME")]
    unit: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    tuning: TuningArgs,
    /// Restore and detach after this long. By default, at the job's end or at Ctrl-C.
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// Neither start from what earlier runs learned, nor remember this one.
    #[arg(long)]
    no_memory: bool,
    /// Print the summary as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut plan = args.tuning.plan(None)?;
    plan.memory = !args.no_memory;
    let limit = args.seconds.map(|seconds| Duration::from_secs(seconds.into()));
    let report =
        supervise::attach(&plan, args.which.target()?, limit, warn)?.context("there is no report")?;
    if args.json {
        output::result(&report.summary, true)
    } else {
        output::result(&closing_lines(&report), false)
    }
}

impl Which {
    fn target(&self) -> Result<Target> {
        match (self.pid, &self.cgroup, &self.unit) {
            (Some(pid), ..) => Ok(Target::Process(
                Process::find(pid).ok().with_context(|| format!("there is no process {pid}"))?,
            )),
            (_, Some(path), _) => Ok(Target::find_cgroup(path)?),
            (.., Some(unit)) => Ok(Target::unit(unit)?),
            _ => bail!("name a process, a cgroup or a unit"),
        }
    }
}
