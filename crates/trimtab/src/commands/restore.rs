//! `trimtab restore`: undo what dead runs left.

use std::process::ExitCode;

use anyhow::Result;
use trimtab_host::journal::{Store, recover};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if !trimtab_host::is_root() {
        output::note("only your own journals are read; for runs under sudo, use `sudo trimtab restore`");
    }
    let recovery = recover(&Store::of_this_node())?;
    output::result(&recovery, args.json)?;
    Ok(if recovery.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
