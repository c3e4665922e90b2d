//! The programs that readahead is trained and measured on, and their data.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use testkit::c_program;
use trimtab_host::scratch::tool;

use super::{Bed, Profile};

const KEYS: u64 = 2_000_000;
const DB_FLAGS: &str = "--value_size=400 --compression_type=none --mmap_read=1 --seed=1";
const MIXGRAPH_FLAGS: &str = "--mix_get_ratio=0.83 --mix_put_ratio=0.14 --mix_seek_ratio=0.03 --key_dist_a=0.002312 \
    --key_dist_b=0.3467 --keyrange_dist_a=14.18 --keyrange_dist_b=-2.917 --keyrange_dist_c=0.0164 \
    --keyrange_dist_d=-0.08082 --keyrange_num=30 --value_k=0.2615 --value_sigma=25.45 --iter_k=2.517 --iter_sigma=14.236";
const LMDB_KEYS: &str = "800000";
const FILE_MIB: u64 = 800;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// A db_bench benchmark through mappings, with RocksDB's own advice off.
    Db(&'static str),
    /// db_bench readrandom with that advice on, as it is by default.
    DbAdvised,
    /// A name, and fio's flags.
    Fio(&'static str, &'static str),
    /// A name, and the words for testkit's reader, in which `%` stands for the seconds.
    Reader(&'static str, &'static str),
    Lmdb,
    Cached,
    Cpu,
}

pub const READRANDOM: Workload = Workload::Db("readrandom");
pub const READWRITE: Workload = Workload::Db("readrandomwriterandom");
pub const READSEQ: Workload = Workload::Db("readseq");
pub const READREVERSE: Workload = Workload::Db("readreverse");
pub const MIXGRAPH: Workload = Workload::Db("mixgraph");
pub const MAPPED_RANDOM: Workload = Workload::Fio("fio mmap random", "--ioengine=mmap --rw=randread --bs=4k");
pub const MAPPED_RECORDS: Workload =
    Workload::Fio("fio mmap random 64 KiB", "--ioengine=mmap --rw=randread --bs=64k");
pub const MAPPED_SCAN: Workload = Workload::Fio("fio mmap sequential", "--ioengine=mmap --rw=read --bs=4k");
pub const READ_SCAN: Workload = Workload::Fio("fio read() sequential", "--ioengine=sync --rw=read --bs=16k");
pub const PREAD_RANDOM: Workload =
    Workload::Fio("fio pread random", "--ioengine=psync --rw=randread --bs=4k");
/// With a longer stride a run would reach the end of the file, and go round again in the cache.
pub const PREAD_STRIDED: Workload =
    Workload::Fio("fio pread strided", "--ioengine=psync --rw=read:60k --bs=4k");

fn words(text: &str) -> Vec<OsString> {
    text.split_whitespace().map(OsString::from).collect()
}

impl Workload {
    pub fn name(self) -> String {
        match self {
            Workload::Db(benchmark) => format!("db_bench {benchmark}"),
            Workload::DbAdvised => "db_bench readrandom with its own advice".into(),
            Workload::Fio(name, _) | Workload::Reader(name, _) => name.into(),
            Workload::Lmdb => "LMDB random gets".into(),
            Workload::Cached => "cached pread".into(),
            Workload::Cpu => "pure CPU".into(),
        }
    }

    /// Whether it stops after an amount of work rather than a time, and so crawls at small values.
    pub fn has_fixed_work(self) -> bool {
        [READSEQ, READREVERSE].contains(&self)
    }

    /// Makes its data if need be.
    pub fn command(self, bed: &Bed, seconds: f64) -> Result<Vec<OsString>> {
        let reader = |phases: &str, files: &[PathBuf]| {
            let files = files.iter().map(OsString::from).collect();
            Ok([
                vec![installed(bed, "reader", &[])?.into()],
                words(&phases.replace('%', &seconds.to_string())),
                words("--"),
                files,
            ]
            .concat())
        };
        match self {
            Workload::Db(benchmark) => db_bench(bed, seconds, benchmark, "--advise_random_on_open=0"),
            Workload::DbAdvised => db_bench(bed, seconds, "readrandom", ""),
            Workload::Fio(_, flags) => {
                let file = data_file(bed, "data", FILE_MIB)?;
                let common = "fio --name=job --fadvise_hint=0 --invalidate=0 --time_based --norandommap --output-format=json";
                Ok(words(&format!(
                    "{common} {flags} --runtime={}ms --filename={}",
                    seconds * 1e3,
                    file.display()
                )))
            }
            Workload::Reader(_, phases) if phases.contains("mixed") => {
                reader(phases, &[data_file(bed, "data", FILE_MIB)?, data_file(bed, "scanned", FILE_MIB)?])
            }
            Workload::Reader(_, phases) => reader(phases, &[data_file(bed, "data", FILE_MIB)?]),
            Workload::Cached => reader("pread:%", &[data_file(bed, "small", 32)?]),
            Workload::Cpu => reader("spin:%", &[data_file(bed, "small", 32)?]),
            Workload::Lmdb => {
                let (program, folder) = (installed(bed, "lmdb", &["-llmdb"])?, bed.disk.file("lmdb-data"));
                if fs::create_dir(&folder).is_ok() {
                    tool(Command::new(&program).arg("fill").arg(&folder).arg(LMDB_KEYS))?;
                }
                Ok(vec![
                    program.into(),
                    "get".into(),
                    folder.into(),
                    LMDB_KEYS.into(),
                    seconds.to_string().into(),
                ])
            }
        }
    }

    /// Brings back into the cache what the workload is meant to find there.
    pub fn warm(self, bed: &Bed) -> Result<()> {
        if self == Workload::Cached {
            fs::read(bed.disk.file("small"))?;
        }
        Ok(())
    }
}

/// On the scratch disk, where any user can run it.
fn installed(bed: &Bed, name: &str, libraries: &[&str]) -> Result<PathBuf> {
    let copy = bed.disk.file(name);
    if !copy.exists() {
        tool(Command::new("cp").arg(c_program(name, libraries)).arg(&copy))?;
    }
    Ok(copy)
}

fn data_file(bed: &Bed, name: &str, mebibytes: u64) -> Result<PathBuf> {
    let path = bed.disk.file(name);
    if let Ok(mut file) = File::create_new(&path) {
        let mut block = vec![0; 1 << 20];
        fastrand::Rng::with_seed(1).fill(&mut block);
        (0..mebibytes).try_for_each(|_| file.write_all(&block))?;
    }
    Ok(path)
}

fn db_bench(bed: &Bed, seconds: f64, benchmark: &str, advice: &str) -> Result<Vec<OsString>> {
    let (template, db) = (bed.disk.file("template"), bed.disk.file("db"));
    if !template.exists() {
        let fill = format!(
            "{DB_FLAGS} --num={KEYS} --benchmarks=fillseq,flush,waitforcompaction --disable_wal=1 --db={}",
            template.display()
        );
        tool(Command::new("db_bench").args(words(&fill)))?;
    }
    fresh_copy(&template, &db)?;
    // The scans take no duration, so they get about that many seconds of work.
    let work = match (benchmark, bed.profile) {
        ("readseq" | "readreverse", Profile::Capped) => {
            format!("--benchmarks={benchmark} --reads={:.0}", seconds * 75_000.0)
        }
        ("readseq" | "readreverse", _) => {
            format!(
                "--benchmarks={}",
                vec![benchmark; (seconds * if benchmark == "readseq" { 0.9 } else { 0.3 }).ceil() as usize]
                    .join(",")
            )
        }
        ("mixgraph", _) => format!(
            "--benchmarks=mixgraph {MIXGRAPH_FLAGS} --duration={seconds:.0} --ops_between_duration_checks=1"
        ),
        _ => format!("--benchmarks={benchmark} --duration={seconds:.0} --ops_between_duration_checks=1"),
    };
    Ok(words(&format!(
        "db_bench {DB_FLAGS} {advice} --num={KEYS} --use_existing_db=1 {work} --db={}",
        db.display()
    )))
}

/// Tables never change, so links to them give each run the same database at no cost.
fn fresh_copy(template: &Path, db: &Path) -> Result<()> {
    let _ = fs::remove_dir_all(db);
    fs::create_dir(db)?;
    // Even a reader takes the lock and writes a log, and it may be an ordinary user.
    let open_to_all = |path: &Path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode));
    open_to_all(db, 0o777)?;
    for entry in fs::read_dir(template)? {
        let entry = entry?;
        let (from, to) = (entry.path(), db.join(entry.file_name()));
        if from.extension().is_some_and(|extension| extension == "sst") {
            fs::hard_link(from, to)?
        } else {
            fs::copy(from, &to).and_then(|_| open_to_all(&to, 0o666))?
        }
    }
    Ok(())
}

/// From fio's JSON, or from each `N ops/sec`. Several are equal amounts of work, so their harmonic mean is taken.
pub fn parse_rate(stdout: &str) -> Option<f64> {
    if let Ok(fio) = serde_json::from_str::<serde_json::Value>(stdout) {
        return fio["jobs"][0]["read"]["iops"].as_f64();
    }
    let in_line = |line: &str| {
        let before = |unit| line.split_once(unit)?.0.split_whitespace().next_back()?.parse::<f64>().ok();
        // db_bench rounds its rate to a whole number, but not its latency.
        before(" micros/op").map(|micros| 1e6 / micros).or_else(|| before(" ops/sec"))
    };
    let rates: Vec<f64> =
        stdout.lines().filter(|line| !line.contains("ops/second")).filter_map(in_line).collect();
    (!rates.is_empty()).then(|| rates.len() as f64 / rates.iter().map(|rate| rate.recip()).sum::<f64>())
}

#[cfg(test)]
mod tests {
    use super::parse_rate;

    #[test]
    fn each_programs_rate_is_read() {
        assert_eq!(
            parse_rate("readseq : 2.000 micros/op 499999 ops/sec\nreadseq : 6.000 micros/op 166666 ops/sec")
                .map(f64::round),
            Some(250_000.0)
        );
        assert_eq!(parse_rate("Read rate: 0 ops/second\n8.0 ops/sec\n"), Some(8.0));
        assert_eq!(parse_rate(r#"{"jobs": [{"read": {"iops": 750.5}}]}"#), Some(750.5));
        assert_eq!(parse_rate("Segmentation fault"), None);
    }
}
