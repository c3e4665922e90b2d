//! What an ordinary user gains through Slurm.

use std::path::Path;

use anyhow::{Context, Result};
use testkit::agent::NOBODY;
use testkit::slurm::Cluster;
use trimtab_control::Ratio;

use super::Args;
use super::readahead::{CAPPED_S, PAIRS};
use super::stats::{median, verdict};
use crate::bed::workload::{READRANDOM, parse_rate};
use crate::bed::{Arm, Bed, DEFAULT, Profile, each_case};

/// Each with the words before the job's, and whether it is tuned.
const WAYS: [(&str, &str, bool); 3] = [
    ("`srun trimtab run`", "trimtab run --quiet --", true),
    ("`srun` in a partition that the prolog tunes", "--partition=tuned", true),
    ("`srun`, untuned", "", false),
];

/// A cluster for each run, since each has a cgroup of its own and starts with no memory.
fn rate_under_slurm(trimtab: &Path, bed: &Bed, words: &str) -> Result<f64> {
    let cold = bed.prepare(READRANDOM, CAPPED_S, &Arm::fixed(DEFAULT))?;
    let cluster = Cluster::start(trimtab, [bed.disk.path(); 2], "");
    cluster.nodes[0].confine(cold.limits.folders());
    let mut srun = cluster.command(NOBODY, &format!("srun --nodelist=node1 --exclusive {words}"));
    let ran = testkit::run(srun.args(READRANDOM.command(bed, CAPPED_S)?));
    parse_rate(&ran.stdout).with_context(|| format!("no rate in {ran:?}"))
}

pub fn measure(args: &Args) -> Result<String> {
    let trimtab = args.trimtab.canonicalize()?;
    let as_root = |bed: &Bed| bed.rate(READRANDOM, CAPPED_S, &Arm::tuned(&trimtab, DEFAULT, &[]));
    let rows = each_case(Profile::Capped, &WAYS, |bed, &(name, words, is_tuned)| {
        let mut rates = [Vec::new(), Vec::new()];
        for side in (0..PAIRS).flat_map(|pair| [pair % 2, 1 - pair % 2]) {
            rates[side].push(if side == 0 { as_root(bed) } else { rate_under_slurm(&trimtab, bed, words) }?);
        }
        let ratio = Ratio::of_pairs(&rates[1], &rates[0]).context("a run did no work")?;
        let target = if is_tuned { format!("0.95x | {}", verdict(ratio.ratio >= 0.95)) } else { "|".into() };
        Ok(format!("| {name} | {:.0} | {:.0} | {ratio} | {target} |\n", median(&rates[1]), median(&rates[0])))
    })?;
    Ok(format!(
        "| An ordinary user's db_bench readrandom | Its ops/s | Root's tuned ops/s | Ratio | Target | |\n\
         |---|--:|--:|---|--:|---|\n{}\nMeasured: capped disk, {PAIRS} pairs of {CAPPED_S} s. Root's run is outside Slurm.",
        rows.concat()
    ))
}
