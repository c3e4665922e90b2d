//! The original's own programs, from the checkout that `NCPTL_SOURCE` names.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use tempfile::TempDir;
use testkit::{Need, Trial, run, shared_data, trial};
use trimtab_net::language::Program;
use trimtab_net::plan::Plan;

use crate::trimtab;

const SOURCE: &str = "NCPTL_SOURCE";

#[derive(Deserialize)]
struct Case {
    program: String,
    tasks: u32,
    args: Vec<String>,
    /// From, to, messages and bytes.
    sends: Vec<[u64; 4]>,
}

fn source(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(SOURCE).unwrap()).join(path)
}

pub fn trials() -> Vec<Trial> {
    let need = Need::Variable(SOURCE);
    vec![
        trial("language::original::examples_parse", &[need], || {
            let files = fs::read_dir(source("examples")).unwrap().map(|entry| entry.unwrap().path());
            let programs = files.filter(|path| path.extension().is_some_and(|it| it == "ncptl"));
            assert_eq!(programs.map(|path| Program::load(path).unwrap()).collect::<Vec<_>>().len(), 31);
        }),
        trial("language::original::self_checks_pass", &[need], || {
            for (tasks, passes) in [("4", 182), ("8", 194)] {
                let (folder, program) = (TempDir::new().unwrap(), source("tests/regresstest.ncptl"));
                let ran =
                    run(trimtab().current_dir(&folder).args(["net", "run", "--tasks", tasks]).arg(program));
                let output = ran.succeeded().stdout;
                assert_eq!((output.matches("PASS").count(), output.matches("FAIL").count()), (passes, 0));
            }
        }),
        trial("language::original::sends_match_the_reference", &[need, Need::SharedData], sends_match),
    ]
}

/// The bytes that a program sends, worked out from its text, where the reference has others.
///
/// The original's interpreter keeps the first value of a size such as `n byte` for all later values of `n`.
fn true_bytes(program: &str, from: u64) -> Option<u64> {
    match (program, from) {
        ("latency" | "latency-all", _) => Some(2 * 127),
        ("osu_latency", _) => Some(3 * ((8 << 20) - 1)),
        ("throughput", 0) => Some(4 * 127),
        // Four sizes, five repetitions, 64 bytes each time: four times out and once back.
        ("fixedvol", 0) => Some(4 * 5 * 64 * 4),
        ("fixedvol", 1) => Some(4 * 5 * 64),
        _ => None,
    }
}

fn sends_match() {
    let cases = fs::read_to_string(shared_data().join("ncptl/reference-sends.jsonl")).unwrap();
    for line in cases.lines() {
        let Case { program, tasks, args, mut sends } = serde_json::from_str(line).unwrap();
        let job =
            Program::load(source(&format!("examples/{program}.ncptl"))).unwrap().job(tasks, &args).unwrap();
        let plan = Plan::of(&job).unwrap();
        let planned =
            plan.traffic.iter().map(|(pair, sum)| [pair.0.into(), pair.1.into(), sum.0, sum.1 as u64]);
        sends
            .iter_mut()
            .for_each(|[from, _, _, bytes]| *bytes = true_bytes(&program, *from).unwrap_or(*bytes));
        assert_eq!((planned.collect::<Vec<_>>(), plan.problems()), (sends, None), "{program}, {tasks} tasks");
    }
}
