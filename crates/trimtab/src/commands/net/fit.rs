//! `trimtab net fit`.

use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use trimtab_net::model::{self, Samples, report, simgrid};

use crate::commands::trace::files::{protect, save};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Rows of op,bytes,start_s,duration_s (plain, gzip or xz), or a recorded trace
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The model to write
    #[arg(short, long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Write a page that plots the data, the fit and the residuals
    #[arg(long, value_name = "HTML")]
    report: Option<PathBuf>,
    /// Write a SimGrid platform with the smpi/* settings; it needs ping-pong measurements
    #[arg(long, value_name = "XML")]
    simgrid: Option<PathBuf>,
    /// Print the model as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut outputs = Vec::new();
    for out in [&args.out, &args.report, &args.simgrid].into_iter().flatten() {
        protect(&args.files, out)?;
        let whole = path::absolute(out)?;
        ensure!(!outputs.contains(&whole), "{} is named for two outputs", out.display());
        outputs.push(whole);
    }
    let mut samples = Samples::default();
    args.files.iter().try_for_each(|file| model::read(file, &mut samples))?;
    samples.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    let model = model::fit(&samples)?;

    if let Some(path) = &args.out {
        save(path, |out| model.write(out))?;
    }
    if let Some(path) = &args.report {
        let names: Vec<_> =
            args.files.iter().map(|file| file.file_name().unwrap_or_default().to_string_lossy()).collect();
        save(path, |out| out.write_all(report::html(&model, &samples, &names.join(", ")).as_bytes()))?;
    }
    if let Some(path) = &args.simgrid {
        let platform = simgrid::platform(&model).context("cannot export to SimGrid")?;
        save(path, |out| out.write_all(platform.as_bytes()))?;
    }
    output::result(&model, args.json)
}
