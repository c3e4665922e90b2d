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
use testkit::sysroot::Sysroot;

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

/// The flags with which a job on a [`frugal_node`] runs at 1600 MHz from its start.
const FRUGAL: &str = "--goal energy --policy static";

/// A made-up machine, an agent on it with a model of it, and the policy's line for that model.
fn frugal_node(bed: &Bed, policy: &str) -> (Sysroot, Agent, String) {
    let machine = Sysroot::of_own_cpus(1).cpufreq().rapl();
    let sweep: String = ["a", "b", "c"].map(|name| format!("{name},1600,1,1\n{name},3000,1,10\n")).concat();
    machine.write("sweep.csv", format!("workload,set.freq_mhz,time_s,energy_j\n{sweep}"));
    let mut train = bed.command([TRIMTAB, "train", "sweep.csv", "--out", "model"]);
    testkit::run(train.current_dir(machine.path())).succeeded();
    let models = format!("models = [{:?}]", machine.path().join("model"));
    let agent = Agent::new(TRIMTAB.as_ref(), bed.disk.path(), &format!("{models}\n{policy}"));
    let agent = agent.with("TRIMTAB_SYSROOT", machine.path()).started();
    (machine, agent, models)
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
