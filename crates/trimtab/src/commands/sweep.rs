//! `trimtab sweep`: run workloads at every setting.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use trimtab_host::cpu::Knob;
use trimtab_runtime::plan::parse_watts;
use trimtab_runtime::sweep::{self, Kernel, Plan, Progress, Share, Workload};

use super::sweep_import;
use crate::output;

/// About a second of each kernel at race.
const ROUNDS_PER_CPU: u64 = 250;

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Turn a log of pcm, perf stat or turbostat into a row of a sweep.
    Import(sweep_import::Args),
    /// Join the shares in a folder into its sweep.csv, and say what they lack.
    Merge {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Print the result as JSON.
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    subcommand: Option<Subcommand>,
    /// The sweep to write. If it exists, the runs that it lacks are added.
    #[arg(long, value_name = "FILE", default_value = "sweep.csv")]
    out: PathBuf,
    /// Do the Kth of N shares, as a task of a job array. --out then names the folder of them all.
    #[arg(long, value_name = "K/N", requires = "out")]
    share: Option<Share>,
    /// A shell command to measure. Name variants of one program GROUP/VARIANT. May be repeated.
    #[arg(long = "workload", value_name = "NAME=COMMAND", value_parser = workload)]
    workloads: Vec<Workload>,
    /// Built-in kernels to measure [default: all of them, unless there is another workload].
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true, value_parser = kernel())]
    kernels: Vec<Kernel>,
    /// The length of each kernel, in rounds of a few milliseconds [default: 250 for each CPU].
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    rounds: Option<u64>,
    /// A shell command to run, unmeasured, before each run.
    #[arg(long, value_name = "COMMAND")]
    prepare: Option<String>,
    /// The knobs to sweep [default: all that are on offer].
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true, value_parser = knob())]
    knobs: Vec<Knob>,
    /// Runs of each workload at each setting.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1000))]
    repeats: u16,
    /// Stop after this long, with a sample of the settings: 90s, 30m or 2h.
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,
    /// Watts that the meter leaves out, such as fans and disks.
    #[arg(long, value_name = "W", default_value_t = 0.0, value_parser = parse_watts)]
    base_power: f64,
    #[arg(long)]
    json: bool,
    /// Be one kernel. This is how a sweep starts them.
    #[arg(long, hide = true, requires = "rounds", value_parser = kernel())]
    be_kernel: Option<Kernel>,
    /// A command to measure, named after its program.
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    match &args.subcommand {
        Some(Subcommand::Import(args)) => return sweep_import::run(args),
        Some(Subcommand::Merge { folder, json }) => return output::result(&sweep::merge(folder)?, *json),
        None => {}
    }
    if let Some((kernel, rounds)) = args.be_kernel.zip(args.rounds) {
        kernel.run(rounds);
        return Ok(ExitCode::SUCCESS);
    }
    let plan = Plan {
        workloads: workloads(args)?,
        prepare: args.prepare.clone(),
        knobs: args.knobs.clone(),
        repeats: args.repeats.into(),
        budget: args.budget,
        base_watts: args.base_power,
        out: args.out.clone(),
        share: args.share,
    };
    let bar =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:24} {pos}/{len} {wide_msg}")?);
    let swept = sweep::run(&plan, &mut |progress| match progress {
        Progress::Note(note) => bar.suspend(|| output::note(note)),
        Progress::Starting { done, total, workload, setting } if io::stderr().is_terminal() => {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.set_message(format!("{workload} at {setting}"));
        }
        Progress::Starting { done, total, workload, setting } => {
            output::note(format_args!("[{}/{total}] {workload} at {setting}", done + 1));
        }
    });
    bar.finish_and_clear();
    let swept = swept?;
    let status = output::result(&swept, args.json)?;
    Ok(swept.interrupted.map_or(status, |signal| ExitCode::from(128 + signal as u8)))
}

fn workloads(args: &Args) -> Result<Vec<Workload>> {
    let mut workloads = args.workloads.clone();
    if let Some((program, arguments)) = args.command.split_first() {
        let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy().into_owned();
        workloads.push(Workload { name, program: program.clone(), arguments: arguments.to_vec() });
    }
    let kernels =
        if workloads.is_empty() && args.kernels.is_empty() { &Kernel::ALL[..] } else { &args.kernels };
    let cpus = std::thread::available_parallelism().map_or(1, usize::from) as u64;
    let rounds = args.rounds.unwrap_or(ROUNDS_PER_CPU * cpus).to_string();
    for kernel in kernels {
        workloads.push(Workload {
            name: kernel.name().to_owned(),
            program: std::env::current_exe().context("cannot find trimtab's own program")?.into(),
            arguments: ["sweep", "--be-kernel", kernel.name(), "--rounds", &rounds]
                .map(OsString::from)
                .into(),
        });
    }
    for (at, Workload { name, .. }) in workloads.iter().enumerate() {
        if workloads[..at].iter().any(|other| other.name.to_lowercase() == name.to_lowercase()) {
            bail!("two workloads are named {name:?}");
        }
    }
    Ok(workloads)
}

fn workload(text: &str) -> Result<Workload, &'static str> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_./+".contains(c));
    match text.split_once('=') {
        Some((name, command)) if is_name(name) && !command.trim().is_empty() => Ok(Workload {
            name: name.to_owned(),
            program: "sh".into(),
            arguments: vec!["-c".into(), command.into()],
        }),
        _ => {
            Err("give a name of letters, digits and -_./+, then = and a command, as in 'pack=xz -k big.tar'")
        }
    }
}

fn kernel() -> impl TypedValueParser<Value = Kernel> {
    PossibleValuesParser::new(Kernel::ALL.map(Kernel::name))
        .try_map(|name| Kernel::named(&name).ok_or("no such kernel"))
}

fn knob() -> impl TypedValueParser<Value = Knob> {
    PossibleValuesParser::new(Knob::ALL.map(Knob::name))
        .try_map(|name| Knob::named(&name).ok_or("no such knob"))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let in_unit = |(suffix, seconds)| Some(text.strip_suffix(suffix)?.trim().parse::<f64>().ok()? * seconds);
    let seconds = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)].into_iter().find_map(in_unit);
    let time = seconds
        .filter(|seconds| *seconds > 0.0)
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("give a time such as 90s, 30m or 2h")
}
