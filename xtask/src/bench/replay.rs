//! The verified policy on the public sweeps, and the time that one decision takes.

use std::fmt::Write;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testkit::shared_data;
use trimtab_control::{Goal, Options, Sample, Space, Steering};
use trimtab_learn::sweep::{Sweep, SweepModel};
use trimtab_learn::table::Table;

use super::Args;
use super::stats::{median, verdict};

const SWEEPS: [&str; 3] = ["cortex-a15", "xeon-24core", "parsec-a15"];
const SEEDS: u32 = 5;

/// Every workload's outcome, for every seed.
struct Outcomes(Vec<Value>);

impl Outcomes {
    fn of(args: &Args, sweep: &str, flags: &str, seeds: u32) -> Result<Outcomes> {
        let mut outcomes = Vec::new();
        for seed in 1..=seeds {
            let output = Command::new(&args.trimtab)
                .arg("replay")
                .arg(shared_data().join(format!("sweeps/{sweep}.csv")))
                .args(format!("--goal energy --json --seed {seed} {flags}").split_whitespace())
                .output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let result: Value = serde_json::from_slice(&output.stdout)?;
            outcomes.extend(result["workloads"].as_array().context("no workloads")?.iter().cloned());
        }
        Ok(Outcomes(outcomes))
    }

    /// A figure that is absent becomes NaN, which meets no target.
    fn all(&self, pointer: &str) -> Vec<f64> {
        self.0
            .iter()
            .map(|outcome| outcome.pointer(pointer).and_then(Value::as_f64).unwrap_or(f64::NAN))
            .collect()
    }

    fn mean(&self, pointer: &str) -> f64 {
        self.all(pointer).iter().sum::<f64>() / self.0.len() as f64
    }

    fn worst(&self, pointer: &str) -> f64 {
        self.all(pointer).into_iter().max_by(f64::total_cmp).unwrap_or(f64::NAN)
    }

    fn over_oracle(&self) -> f64 {
        let pairs = self.all(ENERGY).into_iter().zip(self.all(ORACLE));
        pairs.map(|(energy, oracle)| energy / oracle).sum::<f64>() / self.0.len() as f64
    }
}

const ENERGY: &str = "/energy_ratio";
const TIME: &str = "/time_ratio";
const ORACLE: &str = "/oracle/energy_ratio";
const FIXED: &str = "/best_fixed/energy_ratio";

pub fn measure(args: &Args) -> Result<String> {
    let mut rows: Vec<(&str, &str, Vec<String>)> = Vec::new();
    for sweep in SWEEPS {
        for (at, (figure, target, cell)) in column(args, sweep)?.into_iter().enumerate() {
            if at == rows.len() {
                rows.push((figure, target, Vec::new()));
            }
            rows[at].2.push(cell);
        }
    }
    let mut text = format!("| Replayed | Target | {} |\n|---|---|---|---|---|\n", SWEEPS.join(" | "));
    for (figure, target, cells) in rows {
        writeln!(text, "| {figure} | {target} | {} |", cells.join(" | "))?;
    }
    let (settings, steps) = step_milliseconds()?;
    let slowest = steps.iter().copied().fold(0.0, f64::max);
    writeln!(
        text,
        "\nMeasured: with {settings} settings (160 CPUs, frequency and uncore frequency), a model of 64 workloads and \
         a budget, a decision takes {:.3} ms in the median and {slowest:.3} ms at most, over {} periods. \
         The target is under 1 ms: {}.",
        median(&steps),
        steps.len(),
        verdict(slowest < 1.0)
    )?;
    Ok(text)
}

fn column(args: &Args, sweep: &str) -> Result<Vec<(&'static str, &'static str, String)>> {
    let replay = |flags: &str| Outcomes::of(args, sweep, flags, SEEDS);
    let at_most = |value: f64, limit: f64| format!("{value:.3}, {}", verdict(value <= limit));
    let shown = |value: f64| format!("{value:.3}");
    let (plain, bounded) = (replay("")?, replay("--max-slowdown 5%")?);
    let (saved, possible) = (1.0 - bounded.mean(ENERGY), 1.0 - bounded.mean(ORACLE));
    let share = if possible > 1e-9 {
        format!("{:.0}%, {}", 100.0 * saved / possible, verdict(saved >= 0.6 * possible))
    } else {
        format!("the oracle saves nothing, {}", verdict(saved >= 0.0))
    };
    let has_counters = !Sweep::read(shared_data().join(format!("sweeps/{sweep}.csv")))?.counters.is_empty();
    let classifier =
        match has_counters.then(|| Outcomes::of(args, sweep, "--policy classifier", 1)).transpose()? {
            Some(outcomes) => format!("{:.3}, worst {:.3}", outcomes.mean(ENERGY), outcomes.worst(ENERGY)),
            None => "no counters".to_owned(),
        };
    Ok(vec![
        ("Energy / race: oracle", "", shown(plain.mean(ORACLE))),
        ("Energy / race: best fixed setting", "", shown(plain.mean(FIXED))),
        ("Energy / race: `classifier`, seed 1", "", classifier),
        ("Energy / race: `verified`", "", shown(plain.mean(ENERGY))),
        ("Energy / oracle", "≤ 1.03", at_most(plain.over_oracle(), 1.03)),
        ("Energy / race, worst workload", "≤ 1.02", at_most(plain.worst(ENERGY), 1.02)),
        ("Energy / best fixed setting", "≤ 1.005", at_most(plain.mean(ENERGY) / plain.mean(FIXED), 1.005)),
        ("`--max-slowdown 5%`: energy / race", "", shown(bounded.mean(ENERGY))),
        ("`--max-slowdown 5%`: worst time / race", "≤ 1.06", at_most(bounded.worst(TIME), 1.06)),
        ("`--max-slowdown 5%`: share of the oracle's saving", "≥ 60%", share),
        ("`--phases 5`: energy / oracle", "≤ 1.08", at_most(replay("--phases 5")?.over_oracle(), 1.08)),
        ("`--cold`: energy / oracle", "≤ 1.08", at_most(replay("--cold")?.over_oracle(), 1.08)),
        ("`--switch-cost 0.1`: energy / oracle", "", shown(replay("--switch-cost 0.1")?.over_oracle())),
        ("`--noise 8%`: energy / oracle", "", shown(replay("--noise 8%")?.over_oracle())),
    ])
}

/// The rate and the power of an invented job, which waits for memory in the given share of its time.
fn invented(memory: f64, values: &[f64]) -> (f64, f64) {
    let [cores, clock, uncore] = [values[0] / 160.0, values[1] / 3000.0, values[2] / 2400.0];
    let rate = cores.powf(1.0 - memory) / (memory / uncore.sqrt() + (1.0 - memory) / clock);
    (rate, 150.0 + 400.0 * cores * clock.powi(3) + 80.0 * uncore)
}

fn grid(steps: [usize; 3]) -> Vec<Vec<f64>> {
    let mut settings = Vec::new();
    for cores in (1..=160).rev().step_by(steps[0]) {
        for clock in (800..=3000).rev().step_by(steps[1]) {
            let uncores = (1200..=2400).rev().step_by(steps[2]);
            settings.extend(uncores.map(|uncore| [cores, clock, uncore].map(f64::from).to_vec()));
        }
    }
    settings
}

/// The same run is made three times and each step's least time counts, which leaves out interruptions.
fn step_milliseconds() -> Result<(usize, Vec<f64>)> {
    let mut csv = String::from("workload,set.cores,set.freq_mhz,set.uncore_mhz,time_s,energy_j\n");
    for workload in 0..64 {
        for values in grid([40, 700, 600]) {
            let (rate, watts) = invented(f64::from(workload) / 64.0, &values);
            writeln!(
                csv,
                "w{workload},{},{},{},{},{}",
                values[0],
                values[1],
                values[2],
                1.0 / rate,
                watts / rate
            )?;
        }
    }
    let model = SweepModel::new(&Sweep::from_tables(&[Table::parse("sweep", csv.as_bytes())?], &[])?, None);
    let settings = grid([1, 100, 100]);
    let space = Space::new(model.knobs().to_vec(), settings.clone())?;
    let options = Options { goal: Goal::Energy, max_slowdown: Some(0.1), ..Options::default() };
    let mut least = vec![f64::MAX; 3000];
    for _ in 0..3 {
        let mut steering = Steering::new(space.clone(), options, Some(&model), &[])?;
        let mut rng = fastrand::Rng::with_seed(1);
        for (period, least) in least.iter_mut().enumerate() {
            let (rate, watts) = invented([0.2, 0.9, 0.5][period / 500 % 3], space.values(steering.setting()));
            let [work, joules] = [rate, watts].map(|value| value * (0.965 + 0.07 * rng.f64()));
            let start = Instant::now();
            steering.observe(&Sample { seconds: 1.0, work, joules: Some(joules) }, &[]);
            *least = least.min(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    Ok((settings.len(), least))
}
