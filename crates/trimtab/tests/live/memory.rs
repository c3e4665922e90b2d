//! What one run leaves for the next.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use testkit::{Trial, run, until};

use crate::bed::*;

fn remembered(bed: &Bed) -> Value {
    let listed = run(&mut bed.command([TRIMTAB, "memory", "--json"])).succeeded();
    serde_json::from_str::<Value>(&listed.stdout).unwrap()["jobs"][0].clone()
}

fn file_of(bed: &Bed, job: &Value) -> PathBuf {
    bed.home.path().join(format!("trimtab/memory/{}.json", job["id"].as_str().unwrap()))
}

fn the_next_run_starts_from_the_last_and_still_verifies() {
    let bed = Bed::new();
    let job = bed.reader("password=hunter2 random:900");
    let mut first = bed.run("", &job);
    settles_low(first.reader(), FIRST);
    let kept = first.stop().stream("random")["kept_kib"].clone();
    let mut stored = remembered(&bed);
    let file = file_of(&bed, &stored);
    assert_eq!(stored["readahead"][0]["kib"], kept);
    assert!(!fs::read_to_string(&file).unwrap().contains("hunter2"));

    // A value that no longer suits the job, and that no model would propose.
    stored["readahead"][0]["kib"] = 512.into();
    fs::write(&file, stored.to_string()).unwrap();
    for flag in ["--observe", "--no-memory"] {
        let mut apart = bed.run(flag, &job);
        apart.let_tuner_look();
        assert_ne!(apart.stop().stream("random")["suggested_kib"], 512);
        assert_eq!(remembered(&bed), stored);
    }
    let mut next = bed.run("", &job);
    settles_low(next.reader(), FIRST);
    let ended = next.stop();
    ended.says("was 512 KiB, from an earlier run");
    let decisions = ended.summary["decisions"].as_array().unwrap();
    let tried = decisions.iter().find(|decision| decision["action"] == "try").unwrap();
    assert!(tried["text"].as_str().unwrap().contains("512 KiB"), "{tried}");
    assert_eq!(remembered(&bed)["readahead"][0]["kib"], ended.stream("random")["kept_kib"]);

    fs::write(&file, "{").unwrap();
    let mut damaged = bed.run("", &job);
    is_lowered(damaged.reader(), FIRST);
    damaged.stop().says("The memory of this job was not used").says("trimtab memory clear");
    assert_eq!(fs::read_to_string(&file).unwrap(), "{");
}

fn a_launch_value_is_remembered_and_set_only_when_asked() {
    let bed = Bed::new();
    let job = bed.reader("close=1 random:900");
    until("a run has seen the mapping", || {
        let mut given = bed.run("--readahead 12", &job);
        given.let_tuner_look();
        given.stop();
        remembered(&bed)["launch"]["kib"] == 12
    });
    for (flags, wanted) in [("", DEFAULT), ("--readahead remembered", 12)] {
        let mut started = bed.run(flags, &job);
        started.reader();
        assert_eq!(bed.disk_value(), wanted);
        started.stop();
        assert_eq!(bed.disk_value(), DEFAULT);
    }

    let other = Bed::empty(24);
    let mut command = other.trimtab("run", "--readahead remembered");
    command.env("XDG_STATE_HOME", bed.home.path());
    let mut elsewhere = Started::run(command, &job);
    elsewhere.reader();
    assert_eq!([bed.disk_value(), other.disk_value()], [DEFAULT; 2]);
    elsewhere.stop().says("left out by --only");
}

pub fn trials() -> Vec<Trial> {
    vec![
        disk_trial(
            "memory::the_next_run_starts_from_the_last_and_still_verifies",
            &[],
            the_next_run_starts_from_the_last_and_still_verifies,
        ),
        disk_trial(
            "memory::a_launch_value_is_remembered_and_set_only_when_asked",
            &[],
            a_launch_value_is_remembered_and_set_only_when_asked,
        ),
    ]
}
