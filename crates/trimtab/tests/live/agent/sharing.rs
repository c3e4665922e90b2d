//! Jobs that share a disk, or the CPUs behind one frequency.

use std::os::unix::fs::MetadataExt;

use testkit::{run, until};
use trimtab_host::job::signals;

use super::*;

fn jobs_on_one_disk_take_turns_and_none_raises() {
    let bed = Bed::new();
    let agent = agent_on(&bed, "");
    let mut jobs = [("a", "random:900"), ("b", "random:900"), ("c", "scan:900")]
        .map(|(name, phases)| {
            write_data(&bed.disk.file(name), 160);
            (name, phases)
        })
        .map(|(name, phases)| {
            Started::run(run_command(&agent, &bed, ""), &reader(&bed, phases, &bed.disk.file(name)))
        });
    let readers = jobs.each_mut().map(Started::reader);
    settles("both random readers are tuned, and the scan takes no more than its share", || {
        let values = readers.map(|reader| value(reader, FIRST));
        values[0] < DEFAULT && values[1] < DEFAULT && values[2] <= DEFAULT
    });
    // Each trial, from its start to its verdict, on the wall clock.
    let trials = jobs.each_mut().map(|job| {
        let summary = job.stop().summary;
        let paje = std::fs::read_to_string(job.out.path().join("timeline.paje")).unwrap();
        let origin: f64 =
            paje.lines().find_map(|line| line.strip_prefix("# origin_unix_ns ")).unwrap().parse().unwrap();
        let is_trial = |pair: &&[serde_json::Value]| {
            pair[0]["action"] == "try" && (pair[1]["action"] == "keep" || pair[1]["action"] == "undo")
        };
        let time = |made: &serde_json::Value| origin / 1e9 + made["time_s"].as_f64().unwrap();
        let pairs = summary["decisions"].as_array().unwrap().windows(2).filter(is_trial);
        pairs.map(|pair| (time(&pair[0]), time(&pair[1]))).collect::<Vec<_>>()
    });
    assert!(!trials[0].is_empty() && !trials[1].is_empty());
    let mut all = trials.concat();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    assert!(all.windows(2).all(|pair| pair[1].0 > pair[0].1 - 0.01), "{trials:?}");
}

fn a_job_that_has_stopped_reading_holds_no_scan_back() {
    let bed = Bed::new();
    let agent = agent_on(&bed, "");
    // With this many, some are away from the sensor when they stop.
    let mut idlers = [1, 2, 3, 4, 5]
        .map(|seed| run_reader(&agent, &bed, "--observe", &format!("seed={seed} rate=40 random:900")));
    let readers = idlers.each_mut().map(Started::reader);
    let board = std::fs::metadata(agent.path("journals/board")).unwrap().ino();
    let reader_marks = || {
        let is_mark = |line: &&str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            words[5].ends_with(&format!(":{board}"))
                && words[6].parse::<u64>().is_ok_and(|place| place >> 40 == 3)
        };
        std::fs::read_to_string("/proc/locks").unwrap().lines().filter(is_mark).count()
    };
    until("all are marked as readers", || reader_marks() == readers.len());
    readers.iter().for_each(|reader| signals::send(reader.pid, signals::SIGSTOP));
    until("no mark is left", || reader_marks() == 0);
}

fn a_frequency_is_lowered_only_while_no_other_job_shares_it() {
    let bed = Bed::empty(24);
    let (machine, agent, models) = frugal_node(&bed, "");
    let limit = || machine.read(&machine.policy_file("scaling_max_freq"));
    let start = |flags: &str| {
        let mut started =
            Started::run(call(&agent, &bed, NOBODY, "run", flags), &["sleep".into(), "900".into()]);
        started.process("sleep");
        started
    };
    let mut forbidden = start(FRUGAL);
    assert_eq!(limit(), "3000000");
    forbidden.stop().says("policy keeps freq_mhz, cap_w out of play");

    agent.write_policy(&format!("{models}\ncpu.knobs = [\"freq_mhz\"]"));
    run(agent.caller(0).args(["agent", "reload"])).succeeded();
    let mut frugal = start(FRUGAL);
    assert_eq!(limit(), "1600000");
    let mut neighbour = start("");
    until("the limit is lifted", || limit() == "3000000");
    neighbour.stop();
    until("the limit is back", || limit() == "1600000");
    frugal.stop();
    assert_eq!(limit(), "3000000");
}

pub fn trials() -> Vec<Trial> {
    named(
        "sharing",
        &[
            (
                "a_job_that_has_stopped_reading_holds_no_scan_back",
                a_job_that_has_stopped_reading_holds_no_scan_back,
            ),
            ("jobs_on_one_disk_take_turns_and_none_raises", jobs_on_one_disk_take_turns_and_none_raises),
            (
                "a_frequency_is_lowered_only_while_no_other_job_shares_it",
                a_frequency_is_lowered_only_while_no_other_job_shares_it,
            ),
        ],
    )
}
