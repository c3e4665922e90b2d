//! The agent under a real Slurm. Every test has a cluster of its own.

mod array;
mod failing;
mod frequency;
mod reading;
mod tasks;

use std::fs;

use serde_json::Value;
use testkit::agent::NOBODY;
use testkit::slurm::{self, Cluster};
use testkit::{Need, Ran, Trial, eventually, run, trial, until};

use crate::bed::*;

pub fn trials() -> Vec<Trial> {
    [failing::trials(), reading::trials(), frequency::trials(), tasks::trials(), array::trials()]
        .into_iter()
        .flatten()
        .collect()
}

fn named(needs: &[Need], tests: &[(&str, fn())]) -> Vec<Trial> {
    let disks = [Need::Device("/dev/loop-control"), Need::Device("/sys/kernel/btf/vmlinux")];
    let needs = [slurm::NEEDS, &disks, needs].concat();
    tests.iter().map(|(name, body)| trial(&format!("slurm::{name}"), &needs, *body)).collect()
}

/// A cluster whose nodes have a capped disk each.
struct Site {
    cluster: Cluster,
    beds: [Bed; 2],
}

impl Site {
    fn new(policy: &str) -> Site {
        // Room for Slurm's own processes too.
        let beds = [Bed::empty(56), Bed::empty(56)];
        let cluster = Cluster::start(TRIMTAB.as_ref(), beds.each_ref().map(|bed| bed.disk.path()), policy);
        Site { cluster, beds }
    }

    /// Runs a shell script through srun, as an ordinary user.
    fn srun(&self, words: &str, script: &str) -> Ran {
        run(self.cluster.command(NOBODY, &format!("srun --quiet {words} sh -c")).arg(script))
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.cluster.path("home").join(name)).unwrap_or_default()
    }

    /// Lets a script go past its [`gate`].
    fn open(&self, gate: &str) {
        fs::write(self.cluster.path("home").join(gate), "").unwrap();
    }

    #[track_caller]
    fn reaches(&self, gate: &str) {
        until(&format!("the job reaches {gate}"), || self.cluster.path(&format!("home/at-{gate}")).exists());
    }

    /// What node1's agent is tuning.
    fn tuned(&self) -> Vec<Value> {
        self.cluster.nodes[0].agent.status()["jobs"].as_array().unwrap().clone()
    }

    /// What the job's user is shown.
    fn reports(&self, job: u32) -> Vec<Value> {
        eventually("the job has a report", || {
            let ran = run(&mut self.cluster.command(NOBODY, &format!("trimtab report --json --job {job}")));
            serde_json::from_str(&ran.stdout).ok()
        })
    }

    #[track_caller]
    fn ends_well(&self, job: u32) {
        self.cluster.is_idle();
        let shown = self.cluster.ask(&format!("scontrol show job {job}"));
        assert!(shown.contains("JobState=COMPLETED"), "{shown}");
    }
}

/// Shell commands that wait until the test opens this gate.
fn gate(name: &str) -> String {
    format!("touch at-{name}; until [ -e {name} ]; do sleep 0.2; done")
}
