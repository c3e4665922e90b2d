//! `trimtab trace convert`

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use trimtab_timeline::export::{self, csv, perfetto};
use trimtab_timeline::{Precision, paje};

use super::files::{Inputs, save};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The format to write. By default the output's name decides, and the standard output gets Paje.
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    /// The file to write, compressed if its name ends in .gz. The default is the standard output.
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// .paje or .trace
    Paje,
    /// .json
    Perfetto,
    /// .csv
    Csv,
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

fn format_of(path: &Path) -> Option<Format> {
    let plain = if is_compressed(path) { Path::new(path.file_stem()?) } else { path };
    match plain.extension()?.to_ascii_lowercase().to_str()? {
        "paje" | "trace" => Some(Format::Paje),
        "json" => Some(Format::Perfetto),
        "csv" => Some(Format::Csv),
        _ => None,
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let format = args.to.or_else(|| args.out.as_deref().map_or(Some(Format::Paje), format_of));
    let format =
        format.context("the output's name does not tell its format; add --to paje, perfetto or csv")?;
    args.out.iter().try_for_each(|out| args.inputs.protect_from(out))?;
    let trace = args.inputs.load_one(Precision::Full)?;
    let write = |out: &mut dyn Write| match format {
        Format::Paje => paje::write(&trace, out),
        Format::Perfetto => perfetto::write(&trace, out),
        Format::Csv => csv::write(&trace, out),
    };
    match &args.out {
        Some(path) if is_compressed(path) => save(path, |file| export::gzip(file, write))?,
        Some(path) => save(path, write)?,
        None => write(&mut io::stdout().lock())?,
    }
    Ok(ExitCode::SUCCESS)
}
