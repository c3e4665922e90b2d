//! `trimtab report`: show a run.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use trimtab_host::job::User;
use trimtab_runtime::agent::policy::{self, Policy};
use trimtab_runtime::folder;
use trimtab_runtime::summary::Summary;
use trimtab_runtime::supervise::Report;

use super::tuning::closing_lines;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder. By default, the last run's.
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Show every run of this Slurm job, from your own runs and the agents' results, or from DIR.
    #[arg(long, value_name = "ID")]
    job: Option<u32>,
    /// Print the summary as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(job) = args.job {
        return output::result(&runs_of(job, args)?, args.json);
    }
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

#[derive(serde::Serialize)]
#[serde(transparent)]
struct Runs {
    summaries: Vec<Summary>,
    #[serde(skip)]
    folders: Vec<PathBuf>,
}

fn runs_of(job: u32, args: &Args) -> Result<Runs> {
    let places = match &args.folder {
        Some(place) => vec![place.clone()],
        None => {
            let results = Policy::load(policy::FILE.as_ref()).unwrap_or_default().results.folder.0;
            folder::state(User::invoking()?.as_ref()).into_iter().chain([results]).collect()
        }
    };
    let (folders, summaries) = folder::of_slurm_job(job, &places)?.into_iter().unzip();
    Ok(Runs { summaries, folders })
}

impl fmt::Display for Runs {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summaries.iter().zip(&self.folders).try_for_each(|(summary, place)| {
            let report = Report { summary: summary.clone(), folder: Some(place.clone()) };
            writeln!(out, "On {}: {}", trimtab_learn::printable(&summary.node), closing_lines(&report))
        })
    }
}
