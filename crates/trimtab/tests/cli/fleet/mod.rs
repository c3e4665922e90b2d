//! Results and power plans across nodes.

mod plan;
mod report;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use testkit::fleet::MadeUp;
use testkit::{Ran, Trial, run};

use crate::trimtab;

pub fn trials() -> Vec<Trial> {
    plan::trials().into_iter().chain(report::trials()).collect()
}

struct Results(tempfile::TempDir);

impl Results {
    fn new() -> Results {
        Results(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn add(&self, folder: &str, run: MadeUp) {
        run.write(&self.path(folder)).unwrap();
    }

    fn put(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), contents).unwrap();
    }

    /// A real run of `sh -c SCRIPT` as one node of a job on several, with modelled joules.
    fn run_on(&self, node: &str, script: &str) {
        let mut command = trimtab();
        command
            .args("run --observe --only . --goal energy --power-model 50,0 --out real -- sh -c".split(' '));
        command.envs([("SLURMD_NODENAME", node), ("SLURM_JOB_ID", "77"), ("SLURM_STEP_NUM_NODES", "2")]);
        command.env("TRIMTAB_AGENT", "off").env_remove("SUDO_UID");
        let machine = testkit::sysroot::Sysroot::of_own_cpus(1);
        run(command.arg(script).envs(machine.variables()).current_dir(&self.0));
    }

    fn fleet(&self, args: &str) -> Ran {
        run(trimtab().arg("fleet").args(args.split(' ')).current_dir(&self.0))
    }

    fn text(&self, args: &str) -> String {
        self.fleet(args).succeeded().stdout
    }

    fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{args} --json"))).unwrap()
    }
}

#[track_caller]
fn assert_near(found: &Value, wanted: f64) {
    assert!(
        found.as_f64().is_some_and(|found| (found / wanted - 1.0).abs() < 1e-6),
        "{found} is not {wanted}"
    );
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in:\n{text}"));
}

/// One key of each entry of a list.
fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}
