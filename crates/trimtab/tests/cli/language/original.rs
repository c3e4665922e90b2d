//! Comparisons with the original: its recorded sends, and its own programs where `NCPTL_SOURCE` names them.

use std::path::Path;

use testkit::language::{Case, SELF_CHECKS, SOURCE, examples_planned, planned_sends, self_checks};
use testkit::{Need, Trial, trial};

use super::Folder;

fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_trimtab"))
}

pub fn trials() -> Vec<Trial> {
    let need = Need::Variable(SOURCE);
    vec![
        trial("language::original::examples_plan", &[need], || {
            let examples = examples_planned(binary());
            assert!(examples.len() == 31 && examples.iter().all(|(_, plans)| *plans), "{examples:?}");
        }),
        trial("language::original::self_checks_pass", &[need], || {
            for (tasks, passes) in SELF_CHECKS {
                assert_eq!(self_checks(binary(), tasks), (passes, 0));
            }
        }),
        trial("language::original::sends_match_the_reference", &[need, Need::SharedData], || {
            for case in Case::all() {
                assert_eq!(
                    case.planned(binary()),
                    case.true_sends(),
                    "{}, {} tasks",
                    case.program,
                    case.tasks
                );
            }
        }),
        trial("language::original::like_patterns_send_alike", &[Need::SharedData], like_patterns_send_alike),
    ]
}

/// Our own programs for the patterns of the reference, each with its first size if `SIZE` varies.
const PATTERNS: [(&str, &str, &str); 12] = [
    (
        "all-alignments",
        "",
        "for each i in {0, 4, ..., 16} for each j in {0, 4, ..., 16} for 2 repetitions plus 1 warmup repetition
           for each t in {0, 1} task t sends a 1M byte i byte misaligned message to task 1 - t",
    ),
    (
        "butterfly",
        "",
        "for each stage in {0, ..., bits(num_tasks) - 2} {
           all tasks t asynchronously send 2 1K byte messages to task t xor 2**stage then all tasks await completion }",
    ),
    (
        "contention",
        "",
        "for each pairs in {1, ..., num_tasks/2}
           tasks t such that t < pairs send 2 1 megabyte messages to task t + num_tasks/2",
    ),
    (
        "fixedvol",
        "64",
        "for each size in {64, 32, 16, ..., 8} {
           for 20 repetitions task 0 sends 64/size SIZE byte messages to task 1 then
           task 1 sends 5*64/size SIZE byte messages to task 0 then task 1 sends 3 messages to task 0 }",
    ),
    (
        "hotpotato",
        "",
        "for each ring in {2, ..., num_tasks} for 2 repetitions plus 5 warmup repetitions
           for each t in {1, ..., ring} task t - 1 sends a message to task t mod ring",
    ),
    (
        "latency",
        "0",
        "for each size in {0}, {1, 2, 4, ..., 64} for each t in {0, 1} task t sends 2 SIZE byte messages to task 1 - t",
    ),
    (
        "latency-all",
        "0",
        "for each size in {0}, {1, 2, 4, ..., 64} for each side in {0, 1}
           tasks t such that t mod 2 = side send 2 SIZE byte messages to task t xor 1",
    ),
    (
        "osu_latency",
        "0",
        "for each size in {0}, {1, 2, 4, ..., 4M} for each t in {0, 1} task t sends 3 SIZE byte messages to task 1 - t",
    ),
    (
        "pipeline",
        "",
        "for 2 repetitions { all tasks t send 3 1K byte messages to task t + 1 then
           task num_tasks - 1 sends a message to task 0 }",
    ),
    (
        "ringtest",
        "",
        "all tasks t send 5 messages to unsuspecting task t xor 1 then all tasks t receive 5 messages from task t xor 1",
    ),
    (
        "sync-vs-async",
        "",
        "for each last in {1, ..., num_tasks - 1} task 0 sends 4 1M byte messages to tasks t such that t is in [1, last]",
    ),
    (
        "throughput",
        "1",
        "for each size in {1, 2, 4, ..., 64} for 2 repetitions {
           task 0 sends 2 SIZE byte messages to task 1 then task 1 sends a word sized message to task 0 }",
    ),
];

/// Also shows why the reference has other bytes: they are what a program sends if it keeps its first size.
fn like_patterns_send_alike() {
    let cases = Case::all();
    for (name, first_size, text) in PATTERNS {
        let cases: Vec<&Case> = cases.iter().filter(|case| case.program == name).collect();
        assert!(!cases.is_empty(), "{name}");
        for case in cases {
            let planned = |size| {
                let folder = Folder::with(text.replace("SIZE", size));
                planned_sends(binary(), &folder.0.path().join("p.ncptl"), case.tasks, &[])
            };
            assert_eq!(planned("size"), case.true_sends(), "{name}, {} tasks", case.tasks);
            assert_eq!(planned(first_size), case.sends, "{name}, {} tasks", case.tasks);
        }
    }
}
