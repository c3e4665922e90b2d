//! `trimtab compare`: alternate untuned and tuned runs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use trimtab_runtime::compare::{Method, compare};

use super::tuning::{LaunchArgs, TuningArgs, warn};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    tuning: TuningArgs,
    #[command(flatten)]
    launch: LaunchArgs,
    /// How many pairs of an untuned and a tuned run.
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(2..=1000))]
    pairs: u16,
    /// A shell command to run before each run, such as one that removes the last one's output.
    #[arg(long, value_name = "CMD")]
    prepare: Option<OsString>,
    /// Drop the files under PATH from the cache before each run. Without this, a warm-up run comes first.
    #[arg(long, value_name = "PATH")]
    cold: Vec<PathBuf>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let plan = args.tuning.plan(Some(&args.launch))?;
    let method = Method { pairs: args.pairs.into(), prepare: args.prepare.clone(), cold: args.cold.clone() };
    let cache = if method.cold.is_empty() { "the first to warm the cache" } else { "each from a cold cache" };
    output::note(format_args!(
        "the command will run {} times, {cache}, with its stdout discarded",
        method.runs()
    ));
    output::result(&compare(&plan, &method, &args.command, warn)?, args.json)
}
