//! Readahead on real disks, cgroups and kernels. Every test makes its own loop device.
#![allow(clippy::unwrap_used)]

mod agent;
mod bed;
mod guests;
mod leaving_alone;
mod memory;
mod nfs;
mod restoring;
mod sensing;
mod systemd;
mod tuning;

/// The tests spend their time waiting on throttled disks.
const AT_ONCE: usize = 5;

fn main() -> std::process::ExitCode {
    let trials = [
        guests::trials(),
        systemd::trials(),
        agent::trials(),
        nfs::trials(),
        memory::trials(),
        tuning::trials(),
        sensing::trials(),
        leaving_alone::trials(),
        restoring::trials(),
    ];
    testkit::run_suite_on(AT_ONCE, trials.into_iter().flatten().collect())
}
