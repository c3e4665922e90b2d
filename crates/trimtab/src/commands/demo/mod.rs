//! `trimtab demo`: the main job, on a disk and a workload that it brings.

pub mod job;

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;
use trimtab_host::job::User;
use trimtab_host::scratch::{self, Cap, Limits, ScratchDisk};
use trimtab_runtime::compare::Series;
use trimtab_runtime::plan::Plan;
use trimtab_runtime::summary::Label;
use trimtab_runtime::supervise::Report;

use super::tuning::{closing_lines, warn};
use crate::output;

const DATA_MIB: u64 = 512;
const MEMORY_MIB: u64 = 64;

#[derive(clap::Args)]
pub struct Args {
    /// The size of the workload. The default takes about a minute.
    #[arg(long, value_name = "N", default_value_t = 9000, value_parser = clap::value_parser!(u32).range(1..))]
    lookups: u32,
    /// The folder for the tuned run's report.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Shown {
    label: Label,
    /// Absent where trimtab could only observe.
    untuned_s: Option<f64>,
    tuned_s: Option<f64>,
    #[serde(flatten)]
    report: Report,
}

impl fmt::Display for Shown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\n", closing_lines(&self.report))?;
        match self.untuned_s.zip(self.tuned_s) {
            Some((untuned, tuned)) => {
                writeln!(
                    out,
                    "Untuned {untuned:.1} s, tuned {tuned:.1} s: {:.2}x as fast ({}, one run each).",
                    untuned / tuned,
                    self.label
                )
            }
            None => writeln!(
                out,
                "That is what trimtab sees without a disk of its own. `sudo trimtab demo` also tunes."
            ),
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let series = Series::new(warn)?;
    let plan = Plan {
        out: args.out.clone(),
        user: User::invoking()?,
        keep_root: true,
        // Its disk is in a mount namespace of its own, and in no policy.
        alone: true,
        job_name: Some("demo".into()),
        ..Plan::default()
    };
    let bed = trimtab_host::is_root().then(make_bed);
    let shown = match bed {
        Some(Ok((disk, limits))) => compare(args, &series, plan, &disk, &limits)?,
        failed => {
            let cause =
                failed.and_then(Result::err).map_or("that needs root".into(), |error| error.to_string());
            output::note(format_args!("no scratch disk ({cause}), so the demo only observes"));
            observe(args, &series, plan)?
        }
    };
    output::result(&shown, args.json)
}

fn make_bed() -> Result<(ScratchDisk, Limits)> {
    scratch::own_mount_namespace()?;
    let disk = ScratchDisk::new(2 * DATA_MIB)?;
    let limits = Limits::new(MEMORY_MIB, Some((disk.disk(), Cap::CLOUD)))?;
    Ok((disk, limits))
}

fn compare(args: &Args, series: &Series, plan: Plan, disk: &ScratchDisk, limits: &Limits) -> Result<Shown> {
    output::note(format_args!(
        "{DATA_MIB} MiB of data on a scratch disk with the limits of a small cloud volume, {MEMORY_MIB} MiB of memory"
    ));
    let data = disk.file("data");
    fill(&data, series)?;
    let plan = Plan { only: vec![data.clone()], ..plan };
    let run = |tuned, title| {
        scratch::evict(&data)?;
        Ok::<_, anyhow::Error>(series.run(&plan, tuned, &limits.around(job_command(args, &data, title)?))?)
    };
    let (untuned_s, _) = run(false, "untuned")?;
    let (tuned_s, outcome) = run(true, "tuned")?;
    let report = outcome.report.context("there is no report")?;
    Ok(Shown { label: Label::Measured, untuned_s: Some(untuned_s), tuned_s: Some(tuned_s), report })
}

fn observe(args: &Args, series: &Series, plan: Plan) -> Result<Shown> {
    let folder = tempfile::Builder::new()
        .prefix("trimtab-demo-")
        .tempdir_in("/var/tmp")
        .or_else(|_| tempfile::tempdir())?;
    let data = folder.path().join("data");
    fill(&data, series)?;
    scratch::evict(&data)?;
    let plan = Plan { observe: true, only: vec![data.clone()], ..plan };
    let mut command = job_command(args, &data, "observed")?;
    command.push("--slowly".into());
    let report = series.run(&plan, true, &command)?.1.report.context("there is no report")?;
    Ok(Shown { label: Label::Measured, untuned_s: None, tuned_s: None, report })
}

fn job_command(args: &Args, data: &Path, title: &str) -> Result<Vec<OsString>> {
    Ok(vec![
        std::env::current_exe()?.into(),
        "demo-job".into(),
        data.into(),
        args.lookups.to_string().into(),
        title.into(),
    ])
}

fn fill(path: &Path, series: &Series) -> Result<()> {
    let mut block = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut block);
    let mut file = File::create(path)?;
    for _ in 0..DATA_MIB {
        series.check_interrupt()?;
        file.write_all(&block)
            .with_context(|| format!("cannot write the demo's data to {}", path.display()))?;
    }
    Ok(())
}
