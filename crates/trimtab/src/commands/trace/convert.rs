//! `trimtab trace convert`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use trimtab_timeline::paje;

#[derive(clap::Args)]
pub struct Args {
    /// A trace file or folder.
    input: PathBuf,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    paje::write(&super::load(&args.input)?, io::stdout().lock())?;
    Ok(ExitCode::SUCCESS)
}
