//! `trimtab trace`: one file per subcommand.

mod convert;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use trimtab_timeline::Trace;

use crate::output;

#[derive(Subcommand)]
pub enum Command {
    /// Write a trace as Paje, Perfetto or CSV.
    Convert(convert::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Convert(args) => convert::run(&args),
        }
    }
}

/// Loads a trace of any kind and prints its warnings.
fn load(path: &Path) -> Result<Trace> {
    let trace = trimtab_timeline::load(path)?;
    trace.warnings().iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    Ok(trace)
}
