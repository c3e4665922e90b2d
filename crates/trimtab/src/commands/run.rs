//! `trimtab run`: tune one job.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use trimtab_host::job::signals;
use trimtab_runtime::plan::Record;
use trimtab_runtime::summary::Exit;
use trimtab_runtime::supervise;

use super::tuning::{LaunchArgs, TuningArgs, closing_lines, warn};
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("recording").multiple(true))]
pub struct Args {
    #[command(flatten)]
    tuning: TuningArgs,
    #[command(flatten)]
    launch: LaunchArgs,
    /// Tune nothing, and append the job's access features to FILE for `trimtab train`.
    #[arg(long, value_name = "FILE.csv", group = "recording", conflicts_with_all = ["learn", "save_model"])]
    record: Option<PathBuf>,
    /// Stream the job's page-cache events, writes included, to a new FILE for `trimtab train`.
    #[arg(long, value_name = "FILE", group = "recording")]
    raw: Option<PathBuf>,
    /// The job's name in the recording. By default, its program and a hash of its arguments.
    #[arg(long, value_name = "NAME", requires = "recording")]
    workload: Option<String>,
    /// Neither start from what earlier runs learned, nor remember this one.
    #[arg(long)]
    no_memory: bool,
    /// Print no summary.
    #[arg(long, short)]
    quiet: bool,
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut plan = args.tuning.plan(Some(&args.launch))?;
    plan.memory = !args.no_memory;
    let workload = args.workload.clone().unwrap_or_else(|| Record::default_workload(&args.command));
    plan.raw = args.raw.clone().map(|file| Record { file, workload: workload.clone() });
    plan.readahead.record = args.record.clone().map(|file| Record { file, workload });
    let outcome = match supervise::run(&plan, &args.command, warn) {
        Ok(outcome) => outcome,
        Err(error) => {
            output::note(&error);
            return Ok(error.exit_code().map_or(ExitCode::FAILURE, ExitCode::from));
        }
    };
    if let Some(report) =
        outcome.report.filter(|report| !args.quiet || !report.summary.restored || report.folder.is_none())
    {
        output::note(closing_lines(&report));
    }
    Ok(ExitCode::from(match outcome.exit {
        Exit::Code(code) => code as u8,
        Exit::Signal(signal) => {
            signals::suffer(signal);
            // The first process of a container is immune to its own signals.
            128 + signal as u8
        }
    }))
}
