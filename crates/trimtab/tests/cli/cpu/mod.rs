//! CPU tuning, on made-up machines and in guests.

mod doctor;
mod guest;
pub mod job;
mod live;
mod progress;

use std::fs;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use testkit::sysroot::Sysroot;
use testkit::{Ran, Trial, run, until};
use trimtab_host::{Process, Target, Tree};

pub fn trials() -> Vec<Trial> {
    [doctor::trials(), guest::trials(), live::trials(), progress::trials()].into_iter().flatten().collect()
}

/// trimtab, confined to a made-up machine.
fn trimtab_on(machine: &Sysroot) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", &machine.cpu_list(), env!("CARGO_BIN_EXE_trimtab")]);
    command.envs(machine.variables()).env_remove("SUDO_UID").current_dir(machine.path());
    command
}

fn run_on(machine: &Sysroot, flags: &[&str], script: &str) -> Command {
    let mut command = trimtab_on(machine);
    command.args(["run", "--tune", "cpu", "--out", "out"]).args(flags).args(["--", "sh", "-c", script]);
    command
}

fn summary(machine: &Sysroot) -> Value {
    serde_json::from_str(&machine.read("out/summary.json")).unwrap()
}

/// Trains `model` on a sweep in which the first of the `settings` is best, and the last is race.
fn train(machine: &Sysroot, knobs: &str, settings: &[&str]) {
    let mut sweep = format!("workload,set.{},time_s,energy_j\n", knobs.replace(',', ",set."));
    for workload in ["a", "b", "c"] {
        for (rank, setting) in settings.iter().enumerate() {
            sweep += &format!("{workload},{setting},1,{}\n", 1 + 9 * rank);
        }
    }
    machine.write("sweep.csv", sweep);
    run(trimtab_on(machine).args(["train", "sweep.csv", "--out", "model"])).succeeded();
}

/// A run in the background. Its job ends at the latest when the machine is dropped.
struct Running<'a> {
    machine: &'a Sysroot,
    child: Child,
}

impl<'a> Running<'a> {
    fn start(machine: &'a Sysroot, command: &mut Command) -> Self {
        Running { machine, child: command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap() }
    }

    /// The process that writes its id to the file `name`.
    fn process(&self, name: &str) -> Process {
        until("the job has started", || self.machine.path().join(name).exists());
        Process::find(self.machine.read(name).parse().unwrap()).unwrap()
    }

    fn tuner(&self) -> Process {
        let mut tree = Tree::new(Target::Process(Process::find(self.child.id()).unwrap()));
        let is_tuner =
            |process: &&Process| fs::read(process.path("comm")).is_ok_and(|name| name == b"trimtab-tuner\n");
        *tree.processes().iter().find(is_tuner).unwrap()
    }

    fn finish(self) -> Ran {
        self.machine.write("stop", "");
        self.child.wait_with_output().unwrap().into()
    }
}
