//! `trace record` and `trace stats` on real MPI programs. Only what holds under any load is asserted.

mod hardship;
mod live;
mod programs;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use testkit::mpi::{Mpi, confine};
use testkit::{Need, Ran, Trial, run, trial};

use crate::trimtab;

pub fn trials() -> Vec<Trial> {
    [programs::trials(), hardship::trials(), live::trials()].into_iter().flatten().collect()
}

/// A test under one MPI.
fn under(mpi: Mpi, name: &str, needs: &[Need], body: fn(&Bed)) -> Trial {
    let needs = [needs, &[mpi.need()]].concat();
    trial(&format!("tracer::{}::{name}", mpi.suffix()), &needs, move || body(&Bed::new(mpi)))
}

fn under_both(name: &str, needs: &[Need], body: fn(&Bed)) -> Vec<Trial> {
    Mpi::BOTH.map(|mpi| under(mpi, name, needs, body)).into()
}

/// A folder to run jobs in. There is one at a time, since ranks spin.
struct Bed {
    mpi: Mpi,
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Bed {
    fn new(mpi: Mpi) -> Bed {
        static TURN: Mutex<()> = Mutex::new(());
        Bed {
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
            mpi,
            folder: TempDir::new().unwrap(),
        }
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }

    fn out(&self) -> PathBuf {
        self.path().join("trace")
    }

    fn compile(&self, file: &str) -> String {
        self.mpi.compile(file, &["-pthread"], self.path()).display().to_string()
    }

    /// The launcher's command line, with `rest` after its own options.
    fn job(&self, rest: &[&str]) -> Vec<String> {
        self.mpi.launcher().into_iter().chain(rest.iter().map(|&word| word.to_owned())).collect()
    }

    fn untraced(&self, job: &[String]) -> Command {
        let mut command = Command::new(&job[0]);
        confine(&mut command, self.path()).args(&job[1..]);
        command
    }

    fn traced(&self, options: &[&str], job: &[String]) -> Command {
        let mut command = trimtab();
        confine(&mut command, self.path())
            .args(["trace", "record", "--out", "trace"])
            .args(options)
            .arg("--")
            .args(job);
        command
    }

    fn record(&self, rest: &[&str]) -> Ran {
        run(&mut self.traced(&[], &self.job(rest))).succeeded()
    }

    /// The statistics of the trace, once it is checked to have no arrow that points back.
    fn stats(&self) -> Value {
        let ran = run(trimtab().args(["trace", "stats", "--json"]).arg(self.out())).succeeded();
        let stats: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert!(
            list(&stats["pairs"]).iter().all(|pair| pair["fastest_s"].as_f64().unwrap() >= 0.0),
            "{stats}"
        );
        stats
    }

    /// Asserts that the trace holds exactly the messages and bytes that the program says it sent.
    #[track_caller]
    fn assert_complete(&self, ran: &Ran) -> Value {
        let stats = self.stats();
        let claimed: Vec<u64> = ran.stdout.split_whitespace().map(|word| word.parse().unwrap()).collect();
        let job = &stats["jobs"][0];
        let counts = ["matched_messages", "unmatched_sends", "unmatched_receives", "with_untraced_ranks"];
        assert_eq!(
            counts.map(|key| job[key].as_u64().unwrap()),
            [claimed[0], 0, 0, 0],
            "{job}\n{}",
            ran.stderr
        );
        assert_eq!(
            list(&stats["pairs"]).iter().map(|pair| pair["bytes"].as_u64().unwrap()).sum::<u64>(),
            claimed[1]
        );
        stats
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// One field of each of the first job's ranks.
fn of_ranks<'a>(stats: &'a Value, key: &str) -> Vec<&'a str> {
    list(&stats["jobs"][0]["ranks"]).iter().map(|rank| rank[key].as_str().unwrap()).collect()
}

fn calls(stats: &Value, name: &str) -> u64 {
    list(&stats["calls"])
        .iter()
        .find(|call| call["name"] == name)
        .map_or(0, |call| call["count"].as_u64().unwrap())
}

#[track_caller]
fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(300), "the condition never held");
        thread::sleep(Duration::from_millis(5));
    }
}
