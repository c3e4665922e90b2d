//! `trimtab trace stats`

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use trimtab_timeline::Precision;
use trimtab_timeline::mpi::{self, Recording};
use trimtab_timeline::stats::{Messages, Row, Stats, write_csv};

use super::files::Inputs;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Print one whole table, as CSV, in place of the summary.
    #[arg(long)]
    table: Option<Table>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Table {
    /// Every message, with its size and transfer time.
    Messages,
    /// The batches in which messages travelled.
    Batches,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let Recording { trace, jobs } = match &args.inputs.paths[..] {
        [folder] if mpi::is_recording(folder) => {
            mpi::read(folder).inspect(|recording| super::print_warnings(&recording.trace))?
        }
        _ => Recording { trace: args.inputs.load_one(Precision::Full)?, jobs: Vec::new() },
    };
    match args.table {
        None => output::result(&Stats::of(&trace, jobs), args.json),
        Some(Table::Messages) => print(&Messages::of(&trace).in_order_sent(), args.json),
        Some(Table::Batches) => print(&Messages::of(&trace).batches(), args.json),
    }
}

fn print(rows: &[impl Row], json: bool) -> Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        serde_json::to_writer_pretty(&mut out, rows).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        write_csv(rows, &mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
