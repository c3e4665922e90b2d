//! NFS in a guest whose clock counts instructions, and the rsize models on recordings that they have not seen.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use testkit::c_program;
use testkit::guest::{Guest, Kernel, into_memory};
use trimtab_runtime::nfs::rsize_by;

use super::Args;
use super::stats::verdict;
use crate::nfs::SENSORS;
use crate::nfs::rows::{self, Run};

/// The name, the reader's phase, the mount's readahead in KiB, the tuned run's seconds, and the target.
const CASES: [(&str, &str, u32, u32, f64); 3] = [
    ("sequential read()", "read", 128, 12, 1.5),
    ("random mmap", "random", 128, 30, 1.4),
    ("random mmap", "random", 4096, 20, 12.0),
];
/// The untuned rate is steady from the start.
const UNTUNED_S: u32 = 1;

pub fn live(args: &Args) -> Result<String> {
    let mut script = into_memory(&[&args.trimtab.canonicalize()?, &c_program("reader", &[])]);
    script += "cd /run\nlink delay 1ms rate 1gbit\n";
    for (number, (_, phase, readahead, seconds, _)) in CASES.into_iter().enumerate() {
        for (prefix, seconds) in [
            (String::new(), UNTUNED_S),
            (format!("XDG_STATE_HOME=/run/{number} trimtab run --only m --"), seconds),
        ] {
            writeln!(
                script,
                "nfs_mount 4.1 1024 {readahead} m\n{prefix} reader {phase}:{seconds} -- m/data\numount m"
            )?;
        }
    }
    let ran = Guest::new(Kernel::V6_12).icount().nfs_server().try_run(&script)?;
    eprintln!("{}", ran.stderr);
    let rates: Vec<f64> =
        ran.stdout.lines().filter_map(|line| line.strip_suffix(" ops/sec")?.parse().ok()).collect();
    ensure!(ran.status.success() && rates.len() == 2 * CASES.len(), "the guest failed:\n{}", ran.stdout);

    let mut table = "| Job | Mount's readahead | Untuned, ops/s | Tuned, ops/s | Tuned run | Gain (measured) | Target | Verdict |\n\
                     |---|---|---|---|---|---|---|---|\n"
        .to_owned();
    for ((name, _, readahead, seconds, target), rates) in CASES.into_iter().zip(rates.chunks(2)) {
        let (untuned, tuned, gain) = (rates[0], rates[1], rates[1] / rates[0]);
        let met = verdict(gain >= target);
        writeln!(
            table,
            "| {name} | {readahead} KiB | {untuned:.0} | {tuned:.0} | {seconds} s | {gain:.2}x | {target}x | {met} |"
        )?;
    }
    Ok(table)
}

pub fn model(_: &Args) -> Result<String> {
    let runs = rows::read()?;
    let mut table =
        "| rsize chosen by | Mean share of the best speed (replayed) | Worst |\n|---|---|---|\n".to_owned();
    let mut add = |name: &str, shares: Vec<f64>| {
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        let worst = shares.into_iter().fold(1.0, f64::min);
        writeln!(table, "| {name} | {:.1}% | {:.0}% |", mean * 100.0, worst * 100.0)
    };
    let workload: fn(&Run) -> &str = |run| &run.workload;
    for (sensor, features) in SENSORS {
        for (unseen, group_of) in [("workload", workload), ("network", |run| &run.network)] {
            let mut shares = Vec::new();
            for group in runs.iter().map(group_of).collect::<BTreeSet<_>>() {
                let model = rows::train(&runs, features, |run| group_of(run) != group)?;
                for run in runs.iter().filter(|run| group_of(run) == group) {
                    let size = rsize_by(&model, &run.features).context("the model gave no size")?;
                    shares.push(run.shares[&size.0]);
                }
            }
            add(&format!("the {sensor} model, on a {unseen} left out"), shares)?;
        }
    }
    for kib in runs.iter().map(|run| run.rsize_kib).collect::<BTreeSet<_>>() {
        add(&format!("always {kib} KiB"), runs.iter().map(|run| run.shares[&kib]).collect())?;
    }
    Ok(table)
}
