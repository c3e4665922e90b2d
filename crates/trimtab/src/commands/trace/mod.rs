//! `trimtab trace`: one file per subcommand.

mod convert;
mod dump;
mod files;
mod record;
mod stats;
mod view;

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
    /// Print a trace as pj_dump does.
    Dump(dump::Args),
    /// Show traces in a browser.
    View(view::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Record(args) => record::run(&args),
            Command::Stats(args) => stats::run(&args),
            Command::Convert(args) => convert::run(&args),
            Command::Dump(args) => dump::run(&args),
            Command::View(args) => view::run(&args),
        }
    }
}

fn print_warnings(trace: &Trace) {
    trace.warnings().iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
}
