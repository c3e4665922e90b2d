//! Records db_bench's four workloads with `--raw`, and keeps their rows.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
use trimtab_host::scratch::{Cap, Limits, ScratchDisk, evict, tool};
use trimtab_host::storage::KiB;
use trimtab_runtime::raw::{Run, feature_names};

const WORKLOADS: [&str; 4] = ["readrandom", "readseq", "readreverse", "readrandomwriterandom"];
const DISKS: [(&str, Option<Cap>); 3] = [
    ("750 IOPS", Some(Cap::CLOUD)),
    ("3000 IOPS", Some(Cap { per_second: 3000, bytes_per_second: 125 << 20 })),
    ("uncapped", None),
];
const READAHEADS: [KiB; 3] = [KiB(16), KiB(128), KiB(512)];
const SECONDS: &str = "9";
const MEMORY_MIB: u64 = 96;
const DATABASE: [&str; 6] = [
    "--num=300000",
    "--value_size=1000",
    "--compression_type=none",
    "--target_file_size_base=33554432",
    "--write_buffer_size=33554432",
    "--seed=1",
];

/// The rows of every run, as CSV.
pub fn record(trimtab: &Path) -> Result<String> {
    let mut table = format!("workload,disk,run,{}\n", feature_names().join(","));
    std::thread::scope(|scope| {
        for disk in DISKS.map(|(name, cap)| scope.spawn(move || record_disk(trimtab, name, cap))) {
            table += &disk.join().map_err(|_| anyhow!("a recording panicked"))??;
        }
        Ok(table)
    })
}

fn record_disk(trimtab: &Path, name: &str, cap: Option<Cap>) -> Result<String> {
    let (disk, folder, mut table) = (ScratchDisk::new(1500)?, tempfile::tempdir()?, String::new());
    let database = format!("--db={}", disk.file("db").display());
    tool(
        Command::new("db_bench").args([&database, "--benchmarks=fillseq", "--disable_wal=1"]).args(DATABASE),
    )?;
    let runs = WORKLOADS.into_iter().flat_map(|workload| READAHEADS.map(|size| (workload, size)));
    for (seed, (workload, readahead)) in runs.enumerate() {
        disk.set_readahead(readahead)?;
        evict(disk.path())?;
        let limits = Limits::new(MEMORY_MIB, cap.map(|cap| (disk.disk(), cap)))?;
        let raw = folder.path().join(format!("{workload}-{}", readahead.0));
        // A scan ignores --duration, so each is repeated until it is ended.
        let (benchmark, seed) = (format!("--benchmarks={workload}[X10000]"), format!("--seed={}", seed + 2));
        let job = ["timeout", SECONDS, "db_bench", &database, &benchmark, "--use_existing_db=1"];
        let flags = ["--mmap_read=1", "--advise_random_on_open=0", &seed];
        let ran = Command::new(trimtab)
            .env("TRIMTAB_RUN_DIR", folder.path().join("run"))
            .env_remove("SUDO_UID")
            .args(["run", "--observe", "--workload", workload, "--only"])
            .arg(disk.path())
            .arg("--raw")
            .arg(&raw)
            .arg("--out")
            .arg(raw.with_extension("out"))
            .arg("--")
            .args(limits.around(job.into_iter().chain(DATABASE).chain(flags)))
            .output()?;
        ensure!(ran.status.code() == Some(124), "{workload}: {}", String::from_utf8_lossy(&ran.stderr));
        for row in Run::read(&raw)?.rows {
            let values: Vec<String> = row.iter().map(|value| format!("{value:.4}")).collect();
            writeln!(table, "{workload},{name},{workload} {name} {readahead},{}", values.join(","))?;
        }
        std::fs::remove_file(raw)?;
    }
    Ok(table)
}
