//! `trimtab sweep import`: another tool's log of one run becomes a row of a sweep.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use trimtab_learn::printable;
use trimtab_learn::sweep::import::Log;
use trimtab_learn::sweep::{Columns, KNOB_PREFIX, Run, SweepWriter, canonical};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// What `pcm -csv`, `perf stat -x, -I MS` or turbostat wrote during one run.
    #[arg(value_name = "LOG")]
    log: PathBuf,
    /// Add the run to this sweep, which is created if need be. Without it, the run is only shown.
    #[arg(long, value_name = "SWEEP.csv", requires_all = ["workload", "set"])]
    out: Option<PathBuf>,
    /// The workload that ran.
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
    /// The program of which the workload is a variant.
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// The setting at which it ran, such as cores=4,freq_mhz=2000.
    #[arg(long, value_name = "KNOB=VALUE", value_delimiter = ',', value_parser = knob)]
    set: Vec<(String, f64)>,
    /// The length of an interval, for a log that does not show it.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    interval: Option<f64>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let log = Log::read(&args.log, args.interval)?;
    log.notes.iter().for_each(|note| output::note(printable(note)));
    if let Some((path, workload)) = args.out.as_ref().zip(args.workload.as_ref()) {
        append(args, &log, path, workload)?;
    }
    output::result(&log, args.json)
}

fn append(args: &Args, log: &Log, path: &Path, workload: &str) -> Result<()> {
    let (knobs, values): (Vec<String>, Vec<f64>) = args.set.iter().cloned().unzip();
    let mut writer =
        SweepWriter::open(path, &Columns { knobs, counters: log.counters.keys().cloned().collect() })?;
    let repeats = writer.repeats(workload, &values);
    writer.append(&Run {
        workload: workload.to_owned(),
        group: args.group.clone(),
        values,
        time_s: log.time_s,
        energy_j: log.energy_j,
        instructions: log.instructions,
        counters: log.counters.clone().into_iter().collect(),
    })?;
    let totals = [log.energy_j.map(|_| "energy_j"), log.instructions.map(|_| "instructions")];
    let measured = totals.into_iter().flatten().chain(log.counters.keys().map(String::as_str));
    let lost: Vec<&str> = measured.filter(|name| !writer.has_column(name)).collect();
    if !lost.is_empty() {
        output::note(format_args!("{} has no column for {}", path.display(), lost.join(", ")));
    }
    let repeat =
        if repeats > 0 { format!(", as repeat {} of this setting", repeats + 1) } else { String::new() };
    output::note(format_args!("added the run to {}{repeat}", path.display()));
    Ok(())
}

fn knob(text: &str) -> Result<(String, f64), &'static str> {
    let parse = || {
        let (name, value) = text.split_once('=')?;
        let (name, value) =
            (canonical(name), value.trim().parse().ok().filter(|value: &f64| value.is_finite())?);
        Some((name.strip_prefix(KNOB_PREFIX).unwrap_or(&name).to_owned(), value))
    };
    parse().ok_or("give a knob and a number, such as cores=4")
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (1e-3..=1e6).contains(seconds))
        .ok_or("give seconds from 0.001 to 1000000")
}
