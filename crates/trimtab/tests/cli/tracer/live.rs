//! The waiting time that ranks publish while they run.

use std::fs;
use std::process::Stdio;

use testkit::{Ran, Trial};
use trimtab_mpi::waiting::Monitor;

use super::{Bed, under_both, until};

pub fn trials() -> Vec<Trial> {
    under_both("a_wait_counts_while_it_lasts", &[], wait_in_progress)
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
