//! `trimtab trace`: one file per subcommand.

mod convert;
mod record;
mod stats;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use trimtab_timeline::Trace;

use crate::output;

#[derive(Subcommand)]
pub enum Command {
    /// Trace an MPI program, with no recompiling.
    Record(record::Args),
    /// Time per call and rank, imbalance, late partners and the communication matrix.
    Stats(stats::Args),
    /// Write a trace as Paje, Perfetto or CSV.
    Convert(convert::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Record(args) => record::run(&args),
            Command::Stats(args) => stats::run(&args),
            Command::Convert(args) => convert::run(&args),
        }
    }
}

/// Loads a trace of any kind and prints its warnings.
fn load(path: &Path) -> Result<Trace> {
    let trace = trimtab_timeline::load(path)?;
    warn(&trace);
    Ok(trace)
}

fn warn(trace: &Trace) {
    trace.warnings().iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
}
