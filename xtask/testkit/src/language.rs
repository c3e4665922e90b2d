//! Comparisons with the original coNCePTuaL that both the tests and the benchmark make.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{run, shared_data};

/// Names a checkout of the original.
pub const SOURCE: &str = "NCPTL_SOURCE";
/// Tasks, and the checks that the original's regression program makes with so many.
pub const SELF_CHECKS: [(u32, usize); 2] = [(4, 182), (8, 194)];

/// From, to, messages and bytes, in order.
pub type Sends = Vec<[u64; 4]>;

/// What the original's interpreter sent in one of its examples.
pub struct Case {
    pub program: String,
    pub tasks: u32,
    pub args: Vec<String>,
    pub sends: Sends,
}

fn source(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(SOURCE).expect(SOURCE)).join(path)
}

fn net(trimtab: &Path, command: &str, program: &Path, tasks: u32) -> Command {
    let mut net = Command::new(trimtab);
    net.args(["net", command, "--tasks", &tasks.to_string()]).arg(program);
    net
}

impl Case {
    pub fn all() -> Vec<Case> {
        let case = |line| {
            let case: Value = serde_json::from_str(line)?;
            let fields = ["program", "tasks", "args", "sends"].map(|key| case[key].clone());
            let (program, tasks, args, sends) = serde_json::from_value(fields.as_slice().into())?;
            serde_json::Result::Ok(Case { program, tasks, args, sends })
        };
        let text = fs::read_to_string(shared_data().join("ncptl/reference-sends.jsonl")).expect("the cases");
        text.lines().map(|line| case(line).expect("a case")).collect()
    }

    /// What `net plan` makes of the original's program.
    pub fn planned(&self, trimtab: &Path) -> Sends {
        planned_sends(trimtab, &source(&format!("examples/{}.ncptl", self.program)), self.tasks, &self.args)
    }

    /// The sends with the bytes that follow from the program's text.
    ///
    /// The original's interpreter keeps the first value of a size such as `n byte` for all later values of `n`.
    pub fn true_sends(&self) -> Sends {
        let true_bytes = |from, recorded| match (self.program.as_str(), from) {
            ("latency" | "latency-all", _) => 2 * 127,
            ("osu_latency", _) => 3 * ((8 << 20) - 1),
            ("throughput", 0) => 4 * 127,
            // Four sizes, five repetitions, 64 bytes each time: four times out and once back.
            ("fixedvol", 0) => 4 * 5 * 64 * 4,
            ("fixedvol", 1) => 4 * 5 * 64,
            _ => recorded,
        };
        self.sends
            .iter()
            .map(|&[from, to, count, bytes]| [from, to, count, true_bytes(from, bytes)])
            .collect()
    }
}

/// Adds up the sends among the events of `net plan --json`.
pub fn planned_sends(trimtab: &Path, program: &Path, tasks: u32, args: &[String]) -> Sends {
    let printed = run(net(trimtab, "plan", program, tasks).args(["--json", "--"]).args(args)).succeeded();
    let plan: Value = serde_json::from_str(&printed.stdout).expect("JSON");
    let mut totals = BTreeMap::new();
    for event in plan["events"].as_array().expect("events").iter().filter(|event| event["op"] == "send") {
        let [from, to, bytes] = ["task", "peer", "bytes"].map(|key| event[key].as_u64().expect(key));
        let total = totals.entry((from, to)).or_insert([from, to, 0, 0]);
        (total[2], total[3]) = (total[2] + 1, total[3] + bytes);
    }
    totals.into_values().collect()
}

/// Each of the original's examples, and whether it plans. They keep their defaults unless they assert otherwise.
pub fn examples_planned(trimtab: &Path) -> Vec<(String, bool)> {
    let files =
        fs::read_dir(source("examples")).expect("examples").map(|entry| entry.expect("a file").path());
    let plan = |path: PathBuf| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (tasks, args): (u32, &[&str]) = match name.as_str() {
            "hycom" => (2, &[]),
            "syncpipe" => (8, &[]),
            "red-blue-2Dmesh" => (4, &["--width=2", "--height=2"]),
            "verifyradix" => (4, &["--radix=2"]),
            _ => (4, &[]),
        };
        (name, run(net(trimtab, "plan", &path, tasks).arg("--").args(args)).status.success())
    };
    files.filter(|path| path.extension().is_some_and(|it| it == "ncptl")).map(plan).collect()
}

/// How many checks of the original's regression program pass, and how many fail.
pub fn self_checks(trimtab: &Path, tasks: u32) -> (usize, usize) {
    let (folder, program) = (tempfile::tempdir().expect("a folder"), source("tests/regresstest.ncptl"));
    let program = program.canonicalize().expect("the regression program");
    let output = run(net(trimtab, "run", &program, tasks).current_dir(&folder)).succeeded().stdout;
    (output.matches("PASS").count(), output.matches("FAIL").count())
}
