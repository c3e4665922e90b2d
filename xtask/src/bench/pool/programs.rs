//! Builds and runs the programs in `crates/trimtab-pool-bench`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

/// One measurement's arguments.
#[derive(Clone, Copy)]
pub struct Case {
    pub runtime: &'static str,
    pub workload: &'static str,
    pub threads: u32,
    pub size: u32,
}

pub struct Programs {
    rust: PathBuf,
    scratch: TempDir,
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub fn number(report: &Value, key: &str) -> Result<f64> {
    report[key].as_f64().with_context(|| format!("{report} lacks {key}"))
}

impl Programs {
    pub fn build() -> Result<Self> {
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.args([
            "build",
            "--release",
            "-p",
            "trimtab-pool-bench",
            "--message-format=json-render-diagnostics",
        ]);
        let messages = output_of(cargo.current_dir(testkit::repository()))?;
        let executable =
            |line| Some(PathBuf::from(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?));
        let rust = messages.lines().find_map(executable).context("cargo built no program")?;

        let scratch = tempfile::tempdir()?;
        let source = testkit::repository().join("crates/trimtab-pool-bench/tbb/workloads.cpp");
        let mut compiler = Command::new("g++");
        compiler
            .args(["-std=c++17", "-O3", "-DNDEBUG"])
            .arg(source)
            .args(["-ltbb", "-o"])
            .arg(scratch.path().join("tbb"));
        output_of(&mut compiler).context("this needs g++ and libtbb-dev")?;
        Ok(Self { rust, scratch })
    }

    fn command_line(&self, case: Case, milliseconds: u32) -> (PathBuf, Vec<String>) {
        let program = if case.runtime == "tbb" { self.scratch.path().join("tbb") } else { self.rust.clone() };
        let numbers = [case.threads, case.size, milliseconds].map(|number| number.to_string());
        (program, [case.runtime, case.workload].map(String::from).into_iter().chain(numbers).collect())
    }

    /// Runs `idle` or `follow`.
    pub fn report(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_str(&output_of(Command::new(&self.rust).arg(name))?)?)
    }

    /// The median round's seconds, and the workload's result.
    pub fn time(&self, case: Case, milliseconds: u32) -> Result<(f64, f64)> {
        let (program, args) = self.command_line(case, milliseconds);
        let report = serde_json::from_str(&output_of(Command::new(program).args(args))?)?;
        Ok((number(&report, "seconds")?, number(&report, "result")?))
    }

    /// All threads' instructions in one round, and the workload's result.
    pub fn count(&self, case: Case) -> Result<(f64, f64)> {
        let (folder, (program, args)) = (tempfile::tempdir()?, self.command_line(case, 0));
        let mut valgrind = Command::new("valgrind");
        valgrind.args(["--tool=callgrind", "--fair-sched=yes", "--callgrind-out-file=counts"]);
        valgrind.args(["--zero-before=*rounds_begin*", "--dump-before=*rounds_end*"]);
        let report =
            serde_json::from_str(&output_of(valgrind.arg(program).args(args).current_dir(&folder))?)?;
        let counts = fs::read_to_string(folder.path().join("counts.1")).context("callgrind saw no rounds")?;
        let total = counts
            .lines()
            .find_map(|line| line.strip_prefix("totals: "))
            .context("callgrind gave no total")?;
        Ok((total.trim().parse()?, number(&report, "result")?))
    }
}
