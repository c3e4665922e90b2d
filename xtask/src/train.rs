//! Records db_bench and fio over a sweep of readahead values, and trains the built-in model on the rows.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use trimtab_host::storage::KiB;

use crate::bed::workload::*;
use crate::bed::{Arm, Bed, Profile, each_case};

/// LMDB, the two-file job and fio's 64 KiB records are left out, so that figures on them are a fair test.
const WORKLOADS: [Workload; 8] =
    [READRANDOM, READWRITE, READSEQ, READREVERSE, MIXGRAPH, MAPPED_RANDOM, MAPPED_SCAN, READ_SCAN];
const SWEEP_KIB: [u32; 6] = [4, 16, 32, 128, 512, 2048];

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    trimtab: PathBuf,
    /// Record afresh, which takes about five minutes.
    #[arg(long)]
    record: bool,
}

pub fn recordings() -> PathBuf {
    testkit::repository().join("crates/trimtab-runtime/models/readahead.csv")
}

pub fn run(args: &Args) -> Result<()> {
    let trimtab = args.trimtab.canonicalize()?;
    if args.record {
        let mut lines = Vec::new();
        for profile in [Profile::Capped, Profile::Uncapped] {
            lines.extend(each_case(profile, &WORKLOADS, |bed, workload| record(&trimtab, bed, *workload))?);
        }
        let header = lines[0].lines().next().unwrap_or_default();
        let rows: Vec<&str> = lines.iter().flat_map(|text| text.lines().skip(1)).collect();
        std::fs::write(recordings(), format!("{header}\n{}\n", rows.join("\n")))?;
    }
    let trained = Command::new(trimtab)
        .arg("train")
        .arg(recordings())
        .arg("--out")
        .arg(recordings().with_extension("model"))
        .status()?;
    ensure!(trained.success(), "training failed");
    Ok(())
}

fn record(trimtab: &Path, bed: &Bed, workload: Workload) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    let (path, name) = (file.path().display().to_string(), workload.name());
    for kib in SWEEP_KIB {
        let mut arm = Arm::tuned(trimtab, KiB(kib), &["--record", &path, "--workload", &name]);
        // Some workloads have no time limit of their own.
        let limit = if bed.profile == Profile::Capped { "5" } else { "2.5" };
        arm.trimtab.splice(0..0, ["timeout", limit].map(Into::into));
        eprintln!("  recording {} {name} at {kib} KiB", bed.profile.name());
        bed.prepare(workload, 10.0, &arm)?.command.output()?;
    }
    // Loop devices swap names from run to run.
    Ok(std::fs::read_to_string(file.path())?
        .replace(&format!(",{},", bed.disk.disk()), &format!(",{},", bed.profile.name())))
}
