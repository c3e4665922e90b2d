//! `trimtab net run`

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use trimtab_timeline::paje;

use super::placement::PlacementArgs;
use super::program::ProgramArgs;
use crate::commands::trace::files::save;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    placement: PlacementArgs,
    /// Write a timeline, in Paje [default: the program's name with .paje]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    trace: Option<Option<PathBuf>>,
    #[command(flatten)]
    program: ProgramArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (placement, path) = (args.placement.placement(), &args.program.path);
    let is_stream = fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir()) || path == "/dev/stdin";
    ensure!(!is_stream, "every task reads {}, so it must be a regular file", path.display());
    let Some(job) = args.program.job(placement.task_count())? else { return Ok(ExitCode::SUCCESS) };
    let default = || Path::new(path.file_name().unwrap_or_default()).with_extension("paje");
    let out = args.trace.clone().map(|out| out.unwrap_or_else(default));
    if let Some(out) = &out {
        let folder = out.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        ensure!(folder.is_dir(), "cannot write {}: there is no such folder", out.display());
        let is_program =
            out.canonicalize().is_ok_and(|out| path.canonicalize().is_ok_and(|path| path == out));
        ensure!(!is_program, "{} is the program; write the timeline to another file", out.display());
    }
    if let Some((trace, out)) = trimtab_net::run::run(&job, &placement, out.is_some())?.zip(out) {
        trace.warnings().iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
        save(&out, |file| paje::write(&trace, file))?;
        output::note(format_args!("see the timeline with: trimtab trace view {}", out.display()));
    }
    Ok(ExitCode::SUCCESS)
}
