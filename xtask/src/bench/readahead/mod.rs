//! Readahead's figures: alternated pairs of cold runs, their number and length fixed here beforehand.

pub mod models;
pub mod overhead;

use anyhow::{Context, Result};
use trimtab_control::Ratio;
use trimtab_host::storage::KiB;

use super::Args;
use super::stats::{median, verdict};
use crate::bed::workload::*;
use crate::bed::{Arm, Bed, DEFAULT, Profile, each_case};

pub const PAIRS: usize = 3;
pub const CAPPED_S: f64 = 15.0;
const UNCAPPED_S: f64 = 10.0;
const SWEEP_KIB: [u32; 9] = [4, 8, 16, 32, 64, 128, 512, 2048, 4096];

const MIXED_READ: Workload = Workload::Reader("a read() scan beside random mapped reads", "mixed-read:%");
const MIXED_MAP: Workload = Workload::Reader("a mapped scan beside random mapped reads", "mixed-map:%");
const RANDOM: Workload = Workload::Reader("random mapped reads", "random:%");

pub struct Paired {
    pub baseline: f64,
    pub tuned: f64,
    pub ratio: Ratio,
}

/// Each arm goes first in every other pair.
pub fn paired(bed: &Bed, workload: Workload, seconds: f64, pairs: usize, arms: [&Arm; 2]) -> Result<Paired> {
    let mut rates = [Vec::new(), Vec::new()];
    for side in (0..pairs).flat_map(|pair| [pair % 2, 1 - pair % 2]) {
        rates[side].push(bed.rate(workload, seconds, arms[side])?);
    }
    let ratio = Ratio::of_pairs(&rates[1], &rates[0]).context("a run did no work")?;
    Ok(Paired { baseline: median(&rates[0]), tuned: median(&rates[1]), ratio })
}

fn row(work: &str, against: &str, measured: &Paired, target: f64) -> String {
    let Paired { baseline, tuned, ratio } = measured;
    format!(
        "| {work} | {against} | {baseline:.0} | {tuned:.0} | {ratio} | {target}x | {} |\n",
        verdict(ratio.ratio >= target)
    )
}

fn table(rows: Vec<String>, method: &str) -> String {
    let header =
        "| Work | Against | Its ops/s | Tuned ops/s | Ratio | Target | |\n|---|---|--:|--:|---|--:|---|\n";
    format!("{header}{}\nMeasured: {method}.", rows.concat())
}

fn tuned(args: &Args, from: KiB) -> Result<Arm> {
    Ok(Arm::tuned(&args.trimtab.canonicalize()?, from, &[]))
}

pub fn headline(args: &Args) -> Result<String> {
    let cases = [
        (READRANDOM, 128, 2.3),
        (READWRITE, 128, 2.3),
        (READRANDOM, 2048, 35.0),
        (READWRITE, 2048, 35.0),
        (Workload::Lmdb, 128, 2.0),
        (RANDOM, 128, 0.98),
    ];
    let rows = each_case(Profile::Capped, &cases, |bed, &(workload, kib, target)| {
        let mut arms = [Arm::fixed(KiB(kib)), tuned(args, KiB(kib))?];
        let mut name = workload.name();
        if workload == RANDOM {
            name += ", without root";
            // The checkout may be closed to other users.
            trimtab_host::scratch::tool(
                std::process::Command::new("cp").arg(&args.trimtab).arg(bed.disk.file("trimtab")),
            )?;
            arms[1] = Arm::tuned(&bed.disk.file("trimtab"), DEFAULT, &[]);
            arms.iter_mut().for_each(|arm| arm.unprivileged = true);
        }
        Ok(row(
            &name,
            &format!("a default of {kib} KiB"),
            &paired(bed, workload, CAPPED_S, PAIRS, [&arms[0], &arms[1]])?,
            target,
        ))
    })?;
    Ok(table(rows, &format!("capped disk, {PAIRS} pairs of {CAPPED_S} s")))
}

/// Picks the best fixed value by short runs, which are then discarded, so that its luck does not count.
fn against_best(args: &Args, profile: Profile, cases: &[(Workload, f64)]) -> Result<String> {
    let (seconds, sweep_s) = if profile == Profile::Capped { (CAPPED_S, 3.0) } else { (UNCAPPED_S, 1.0) };
    let rows = each_case(profile, cases, |bed, &(workload, target)| {
        let values = SWEEP_KIB.into_iter().filter(|kib| *kib >= 64 || !workload.has_fixed_work());
        let rate = |kib| bed.rate(workload, sweep_s, &Arm::fixed(kib));
        let mut rates = values.map(|kib| Ok((KiB(kib), rate(KiB(kib))?))).collect::<Result<Vec<_>>>()?;
        // A hiccup only ever slows a run, so each value is judged by the faster of two.
        for (kib, fastest) in &mut rates {
            *fastest = fastest.max(rate(*kib)?);
        }
        let (best, _) = rates.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("no value was tried")?;
        let measured = paired(bed, workload, seconds, PAIRS, [&Arm::fixed(best), &tuned(args, DEFAULT)?])?;
        Ok(row(&workload.name(), &format!("the best fixed value, {best}"), &measured, target))
    })?;
    Ok(table(
        rows,
        &format!("{} disk, {PAIRS} pairs of {seconds} s, tuned runs starting from 128 KiB", profile.name()),
    ))
}

const BOTH_DISKS: [Workload; 8] =
    [READRANDOM, READWRITE, READSEQ, READREVERSE, MIXGRAPH, MAPPED_RANDOM, MAPPED_SCAN, READ_SCAN];

pub fn capped(args: &Args) -> Result<String> {
    let all = BOTH_DISKS.into_iter().chain([MAPPED_RECORDS, PREAD_RANDOM, PREAD_STRIDED]);
    against_best(args, Profile::Capped, &all.map(|workload| (workload, 0.95)).collect::<Vec<_>>())
}

pub fn uncapped(args: &Args) -> Result<String> {
    against_best(args, Profile::Uncapped, &BOTH_DISKS.map(|workload| (workload, 0.9)))
}

pub fn two_files(args: &Args) -> Result<String> {
    against_best(args, Profile::Uncapped, &[(MIXED_READ, 1.15), (MIXED_MAP, 1.8)])
}

pub fn harmless(args: &Args) -> Result<String> {
    const SHORT_PAIRS: usize = 5;
    const SHORT_S: f64 = 2.0;
    let cases = [Workload::Cached, PREAD_RANDOM, Workload::DbAdvised, Workload::Cpu];
    let measure = |bed: &Bed, &workload: &Workload| {
        let measured =
            paired(bed, workload, SHORT_S, SHORT_PAIRS, [&Arm::fixed(DEFAULT), &tuned(args, DEFAULT)?])?;
        Ok(row(&format!("{}, {}", workload.name(), bed.profile.name()), "untuned", &measured, 0.98))
    };
    let mut rows = each_case(Profile::Uncapped, &cases, measure)?;
    // An uncapped virtual disk varies too much to show 2%, so those that read it run on the capped one too.
    rows.extend(each_case(Profile::Capped, &[PREAD_RANDOM, Workload::DbAdvised], measure)?);
    Ok(table(rows, &format!("{SHORT_PAIRS} pairs of {SHORT_S} s")))
}
