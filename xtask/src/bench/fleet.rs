//! `fleet report` on a large cluster, and `fleet plan` on the published ratios and the public sweeps.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::fleet::{MadeUp, PUBLISHED_SWEEP};
use testkit::shared_data;

use super::Args;
use super::stats::{median, verdict};

const NODES: u32 = 10_000;
const NODES_IN_A_JOB: u32 = 16;
const DECISIONS: usize = 100;
const REPEATS: usize = 5;
const SWEEPS: [&str; 3] = ["cortex-a15", "xeon-24core", "parsec-a15"];

pub fn measure(args: &Args) -> Result<String> {
    let folder = tempfile::tempdir()?;
    Ok([report(args, folder.path())?, published(args, folder.path())?, public(args)?].join("\n"))
}

fn fleet(args: &Args, command: &str, input: &Path, flags: &str) -> Result<Vec<u8>> {
    let mut trimtab = Command::new(fs::canonicalize(&args.trimtab)?);
    trimtab.args(["fleet", command]).arg(input).args(flags.split_whitespace());
    let output = trimtab.current_dir(input.parent().context("no folder")?).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

fn report(args: &Args, folder: &Path) -> Result<String> {
    let results = folder.join("results");
    let text =
        "Kept freq_mhz=2000: 1.18x the work per joule of the control (95%: 1.12 to 1.25), over 8 periods.";
    let decision = json!({"time_s": 12.5, "subject": "CPUs", "action": "keep", "text": text});
    let (mut rng, mut bytes) = (fastrand::Rng::with_seed(1), 0);
    for index in 0..NODES {
        let (node, job) = (format!("node{index:05}"), index / NODES_IN_A_JOB);
        let place = results.join(&node).join(format!("20260131T000000.000Z-1-job{job}"));
        let run =
            MadeUp::run(&node, Some(job), 600.0 + 60.0 * rng.f64()).starting(job).drawing(300.0, "measured");
        let run = run.tuned(2000, Some([1.05, 0.85])).reading(16, 2.0 + rng.f64());
        run.with("decisions", vec![decision.clone(); DECISIONS].into()).write(&place)?;
        bytes += fs::metadata(place.join("summary.json"))?.len();
    }
    let seen: Value = serde_json::from_slice(&fleet(args, "report", &results, "--json")?)?;
    ensure!(seen["totals"]["nodes"] == NODES, "the report has {} nodes", seen["totals"]["nodes"]);
    let mut table =
        format!("| `fleet report` on {NODES} nodes | Median | Slowest | Target | |\n|---|--:|--:|--:|---|\n");
    for (name, flags) in [("Text", ""), ("JSON", "--json"), ("Text and a page", "--out page.html")] {
        let timed = |_| -> Result<f64> {
            let start = Instant::now();
            fleet(args, "report", &results, flags).map(|_| start.elapsed().as_secs_f64())
        };
        let seconds = (0..REPEATS).map(timed).collect::<Result<Vec<f64>>>()?;
        let slowest = seconds.iter().copied().fold(0.0, f64::max);
        writeln!(
            table,
            "| {name} | {:.2} s | {slowest:.2} s | < 5 s | {} |",
            median(&seconds),
            verdict(slowest < 5.0)
        )?;
    }
    writeln!(
        table,
        "\nMeasured, {REPEATS} times each, on made-up summaries of {DECISIONS} decisions ({} MB in all) in the page cache.",
        bytes / 1_000_000
    )?;
    Ok(table)
}

fn plan(args: &Args, sweep: &Path, flags: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&fleet(args, "plan", sweep, &format!("--json {flags}"))?)?)
}

fn figure(plan: &Value, pointer: &str) -> Result<f64> {
    plan.pointer(pointer).and_then(Value::as_f64).with_context(|| format!("the plan has no {pointer}"))
}

fn published(args: &Args, folder: &Path) -> Result<String> {
    let sweep = folder.join("published.csv");
    fs::write(&sweep, PUBLISHED_SWEEP)?;
    let mut table = String::from(
        "| Budget | Nodes at race | Nodes planned | In whole nodes | `throughput_ratio` | Target | |\n|--:|--:|--:|--:|--:|--:|---|\n",
    );
    for budget in ["1kW", "10kW", "1MW"] {
        let plan = plan(args, &sweep, &format!("--budget {budget}"))?;
        let (ratio, whole) =
            (figure(&plan, "/throughput_ratio")?, figure(&plan, "/whole_node_throughput_ratio")?);
        let (at_race, met) = (figure(&plan, "/workloads/0/race/nodes")?, (100.0 * ratio).round() == 124.0);
        writeln!(
            table,
            "| {budget} | {at_race} | {} | {whole:.3} | {ratio:.3} | +24% | {} |",
            plan["nodes"],
            verdict(met)
        )?;
    }
    Ok(table + "\nReplayed: the published 0.615 of race's power and 1.313 of its time, with race at 200 W.\n")
}

fn public(args: &Args) -> Result<String> {
    let mut table = String::from(
        "| Sweep | Even mix | Least and most | One setting for all | `--max-slowdown 10%` | Base power as much again |\n\
         |---|--:|--:|--:|--:|--:|\n",
    );
    for name in SWEEPS {
        let sweep = shared_data().join(format!("sweeps/{name}.csv"));
        let with = |flags: &str| plan(args, &sweep, &format!("--budget 1MW {flags}"));
        let free = with("")?;
        let each = |pointer: &str| -> Result<Vec<f64>> {
            free["workloads"].as_array().into_iter().flatten().map(|plan| figure(plan, pointer)).collect()
        };
        let (ratios, base_w) = (each("/throughput_ratio")?, median(&each("/race/node_w")?));
        writeln!(
            table,
            "| {name} | {:.3} | {:.3} to {:.3} | {:.3} | {:.3} | {:.3} ({base_w:.1} W) |",
            figure(&free, "/throughput_ratio")?,
            ratios.iter().copied().fold(f64::MAX, f64::min),
            ratios.iter().copied().fold(0.0, f64::max),
            figure(&free, "/one_setting/throughput_ratio")?,
            figure(&with("--max-slowdown 10%")?, "/throughput_ratio")?,
            figure(&with(&format!("--base-power {base_w}"))?, "/throughput_ratio")?,
        )?;
    }
    Ok(table
        + "\nReplayed: throughput against race within 1 MW, with any number of nodes. The last column adds the median \
           watts at race as `--base-power`.\n")
}
