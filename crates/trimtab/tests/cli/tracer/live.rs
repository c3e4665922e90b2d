//! The waiting time that ranks publish while they run.

use std::fs;
use std::process::Stdio;

use testkit::mpi::Mpi;
use testkit::{Ran, Trial};
use trimtab_mpi::waiting::Monitor;

use super::{Bed, under, under_both, until};

pub fn trials() -> Vec<Trial> {
    let mut trials = under_both("a_wait_counts_while_it_lasts", &[], wait_in_progress);
    trials.extend(under_both("run_reports_the_ranks_waiting", &[], waiting_under_run));
    trials.push(under(Mpi::Mpich, "a_run_is_traced_too", &[], traced_under_run));
    trials
}

fn traced_under_run(bed: &Bed) {
    let trimtab = env!("CARGO_BIN_EXE_trimtab");
    let tune = [trimtab, "run", "--mpi", "--only", "/proc", "--out", "run", "--"];
    let record = [trimtab, "trace", "record", "--out", "trace", "--"];
    let job = bed.job(&["-n", "2", &bed.compile("patterns.c"), "ring"]);
    for outer in [[&tune[..], &record], [&record, &tune]] {
        let words: Vec<String> = outer.concat().into_iter().map(String::from).chain(job.clone()).collect();
        let ran = testkit::run(bed.untraced(&words).env_remove("SUDO_UID")).succeeded();
        assert!(!ran.stderr.contains("untraced") && ran.stderr.contains("waited in MPI"), "{ran:?}");
        bed.assert_complete(&ran);
        let view = [trimtab, "trace", "view", "run", "trace"].map(String::from);
        assert_eq!(testkit::run(&mut bed.untraced(&view)).succeeded().stderr, "", "both know the wall clock");
        ["run", "trace"].iter().for_each(|folder| fs::remove_dir_all(bed.path().join(folder)).unwrap());
    }
}

fn waiting_under_run(bed: &Bed) {
    fs::write(bed.path().join("go"), "").unwrap();
    let run = [env!("CARGO_BIN_EXE_trimtab"), "run", "--mpi", "--only", "/proc", "--out", "run", "--"];
    let job =
        [run.map(String::from).to_vec(), bed.job(&["-n", "2", &bed.compile("patterns.c"), "held"])].concat();
    let ran = testkit::run(bed.untraced(&job).env_remove("SUDO_UID")).succeeded();
    let summary: serde_json::Value =
        serde_json::from_slice(&fs::read(bed.path().join("run/summary.json")).unwrap()).unwrap();
    assert!(
        summary["mpi"]["waited_s"].as_f64() > Some(0.0) && ran.stderr.contains("waited in MPI"),
        "{ran:?}"
    );
}

fn wait_in_progress(bed: &Bed) {
    let preload = trimtab_mpi::launch::for_waiting(&bed.out()).unwrap();
    let mut monitor = Monitor::new(&bed.out());
    let mut command = bed.untraced(&bed.job(&["-n", "2", &bed.compile("patterns.c"), "held"]));
    let child = command.envs(preload.variables).stdout(Stdio::piped()).spawn().unwrap();
    let first = until(|| monitor.sample().ok().filter(|waits| (waits.ranks, waits.waiting_now) == (2, 1)));

    let before = std::time::Instant::now();
    let earlier = monitor.sample().unwrap();
    let later = until(|| monitor.sample().ok().filter(|waits| waits.waited > earlier.waited));
    let elapsed = before.elapsed();
    fs::write(bed.path().join("go"), "").unwrap();
    Ran::from(child.wait_with_output().unwrap()).succeeded();
    assert!(
        first.waited <= earlier.waited && later.waited - earlier.waited <= elapsed,
        "one rank waits, not two"
    );

    let last = until(|| monitor.sample().ok().filter(|waits| waits.ranks == 0));
    assert!(last.waiting_now == 0 && last.waited >= later.waited, "{last:?}");
    assert!(!trimtab_timeline::mpi::is_recording(&bed.out()));
}
