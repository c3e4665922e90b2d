//! `trimtab replay`: judge a policy on a recorded sweep.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use trimtab_control::replay::{Comparison, Outcome, Ratios, Replay};
use trimtab_control::{Goal, Options, Policy, parse_slowdown};
use trimtab_learn::sweep::Sweep;
use trimtab_learn::{Algorithm, printable};
use trimtab_pool::prelude::*;

use crate::output;

/// Intervals at race in a job, shared among its phases.
const INTERVALS: u32 = 300;

#[derive(clap::Args)]
pub struct Args {
    /// One row per workload and setting.
    #[arg(value_name = "SWEEP.csv")]
    sweep: PathBuf,
    /// What to spend least of; edp is energy times delay.
    #[arg(long, default_value = "energy", value_parser = PossibleValuesParser::new(["time", "energy", "edp"]).map(goal))]
    goal: Goal,
    /// How settings are chosen.
    #[arg(long, default_value = "verified", value_parser = PossibleValuesParser::new(Policy::NAMES).try_map(|name| name.parse::<Policy>()))]
    policy: Policy,
    /// How much longer than at race a whole job may take, such as 5%. By default there is no bound.
    #[arg(long, value_name = "SHARE", value_parser = parse_slowdown)]
    max_slowdown: Option<f64>,
    /// Chain this many workloads into each job.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    phases: u32,
    /// How long each phase takes at race. By default the phases share 300 intervals.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    intervals: Option<u32>,
    /// The intervals that are lost to each change of setting, such as 0.1.
    #[arg(long, value_name = "INTERVALS", default_value_t = 0.0, value_parser = |text: &str| within(text.parse().ok(), 0.0..=100.0))]
    switch_cost: f64,
    /// Give the policy no training data.
    #[arg(long)]
    cold: bool,
    /// The deviation of every measurement.
    #[arg(long, value_name = "SHARE", default_value = "2%", value_parser = |text: &str| within(parse_slowdown(text).ok(), 0.0..=1.0))]
    noise: f64,
    /// Seeds the noise and the chains.
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The classifier behind --policy classifier; knn by default.
    #[arg(long, value_name = "NAME")]
    classifier: Option<Algorithm>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Replayed {
    source: &'static str,
    goal: Goal,
    policy: Policy,
    max_slowdown: Option<f64>,
    workloads: Vec<Outcome>,
    mean: Comparison,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let &Args { goal, policy, max_slowdown, noise, seed, cold, .. } = args;
    ensure!(
        args.classifier.is_none() || policy == Policy::Classifier,
        "--classifier needs --policy classifier"
    );
    let sweep = Sweep::read(&args.sweep)?;
    sweep.notes.iter().for_each(|note| output::note(printable(note)));
    let replay = Replay {
        options: Options { goal, max_slowdown, policy, switch_seconds: args.switch_cost },
        intervals: args.intervals.unwrap_or(INTERVALS / args.phases) as usize,
        phases: args.phases as usize,
        algorithm: args.classifier.unwrap_or(Algorithm::Knn),
        noise,
        seed,
        cold,
    };
    let file = || args.sweep.display().to_string();
    let jobs = replay.jobs(&sweep).with_context(file)?;
    for name in &jobs.without_race {
        output::note(format_args!(
            "{} was not measured at race, and serves only for training",
            printable(name)
        ));
    }
    if policy == Policy::Classifier && max_slowdown.is_some() {
        output::note("the classifier policy is as published, and does not heed --max-slowdown");
    }
    let outcomes = jobs.chains.par_iter().map(|chain| replay.run(&sweep, chain));
    let workloads: Vec<Outcome> = outcomes.collect::<Result<_, _>>().with_context(file)?;
    let mean = Comparison::mean(&workloads);
    output::result(&Replayed { source: "replayed", goal, policy, max_slowdown, workloads, mean }, args.json)
}

fn goal(name: String) -> Goal {
    match name.as_str() {
        "time" => Goal::Time,
        "edp" => Goal::Edp,
        _ => Goal::Energy,
    }
}

fn within(value: Option<f64>, range: RangeInclusive<f64>) -> Result<f64, String> {
    let wanted = || format!("give a number from {} to {}", range.start(), range.end());
    value.filter(|value| range.contains(value)).ok_or_else(wanted)
}

impl fmt::Display for Replayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> =
            self.workloads.iter().map(|outcome| printable(&outcome.name).to_string()).collect();
        let width = names.iter().map(|name| name.chars().count()).fold(8, usize::max).min(60);
        let pair = |Ratios { energy_ratio, time_ratio }| {
            let energy = energy_ratio.map_or("-".to_owned(), |ratio| format!("{ratio:.3}"));
            format!("{energy:>9}{time_ratio:>7.3}")
        };
        let figures = |all: &Comparison| [all.policy, all.oracle, all.best_fixed].map(pair).concat();
        writeln!(f, "Replayed, against race. The best fixed setting is chosen from the other groups.\n")?;
        writeln!(f, "{:width$}{:>16}{:>16}{:>16}", "", self.policy, "oracle", "best fixed")?;
        writeln!(f, "{:width$}{}  last setting", "Workload", "   energy   time".repeat(3))?;
        for (name, outcome) in names.iter().zip(&self.workloads) {
            writeln!(f, "{name:width$}{}  {}", figures(&outcome.ratios), printable(&outcome.setting))?;
        }
        writeln!(f, "{:width$}{}", "Mean", figures(&self.mean))
    }
}
