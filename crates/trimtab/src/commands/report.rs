//! `trimtab report`: show a run.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use trimtab_host::job::User;
use trimtab_runtime::folder;
use trimtab_runtime::supervise::Report;

use super::tuning::closing_lines;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder. By default, the last run's.
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Print the summary as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let place = match &args.folder {
        Some(place) => place.clone(),
        None => folder::last(User::invoking()?.as_ref())?,
    };
    let summary = folder::read(&place)?;
    if args.json {
        return output::result(&summary, true);
    }
    let decisions = summary
        .decisions
        .iter()
        .map(|made| format!("{:8.2} s  {}: {}", made.time_s, made.subject, made.text));
    let decisions: Vec<String> = decisions.map(|line| line.replace(char::is_control, "?")).collect();
    output::result(
        &format!("{}\n\n{}", closing_lines(&Report { summary, folder: Some(place) }), decisions.join("\n")),
        false,
    )
}
