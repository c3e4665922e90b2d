//! The agent, serving users without root.

mod killing;
mod metrics;
mod refusing;
mod serving;
mod sharing;
mod top;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use testkit::Trial;
use testkit::agent::{Agent, NOBODY};

use crate::bed::*;

pub fn trials() -> Vec<Trial> {
    [
        serving::trials(),
        refusing::trials(),
        sharing::trials(),
        killing::trials(),
        metrics::trials(),
        top::trials(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn named(module: &str, tests: &[(&str, fn())]) -> Vec<Trial> {
    tests
        .iter()
        .map(|(name, body)| disk_trial(&format!("agent::{module}::{name}"), &["setpriv"], *body))
        .collect()
}

pub fn agent_on(bed: &Bed, policy: &str) -> Agent {
    Agent::new(TRIMTAB.as_ref(), bed.disk.path(), policy).started()
}

/// `trimtab SUBCOMMAND --only` the bed's disk, as a user.
fn call(agent: &Agent, bed: &Bed, uid: u32, subcommand: &str, flags: &str) -> Command {
    let mut command = agent.caller(uid);
    command.args([subcommand, "--only"]).arg(bed.disk.path()).args(flags.split_whitespace());
    command
}

/// `trimtab run` as nobody, inside the bed's cgroup.
fn run_command(agent: &Agent, bed: &Bed, flags: &str) -> Command {
    let mut command = agent.caller_under(&bed.limits.around([""; 0]), NOBODY);
    command.args(["run", "--only"]).arg(bed.disk.path()).args(flags.split_whitespace());
    command
}

/// A reader that any user can run.
pub fn reader(bed: &Bed, phases: &str, file: &Path) -> Vec<OsString> {
    let copy = bed.home.path().join("reader");
    if !copy.exists() {
        bed.shared_copy(&testkit::c_program("reader", &[]));
    }
    [copy.into()]
        .into_iter()
        .chain(phases.split(' ').chain(["--"]).map(OsString::from))
        .chain([file.into()])
        .collect()
}

fn run_reader(agent: &Agent, bed: &Bed, flags: &str, phases: &str) -> Started {
    Started::run(run_command(agent, bed, flags), &reader(bed, phases, &bed.data()))
}
