//! The rsize models: a sweep in the guest, its labels, and the training.

pub mod rows;
mod sweep;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use testkit::guest::{Guest, Kernel, into_memory};
use testkit::{c_program, repository};
use trimtab_runtime::nfs::{COUNTED_FEATURES, FEATURES};

/// Each model's sensor, and how many features it sees.
pub const SENSORS: [(&str, usize); 2] = [("tracepoints", FEATURES.len()), ("mountstats", COUNTED_FEATURES)];

#[derive(clap::Subcommand)]
pub enum Task {
    /// Sweep rsize in the guest, rewrite the recorded rows, and train.
    Record,
    /// Train the models on the recorded rows.
    Train,
    /// The part of `record` that runs in the guest.
    #[command(hide = true)]
    Sweep { reader: PathBuf },
}

fn models() -> PathBuf {
    repository().join("crates/trimtab-runtime/models")
}

pub fn run(task: &Task) -> Result<()> {
    match task {
        Task::Record => record().and_then(|()| train()),
        Task::Train => train(),
        Task::Sweep { reader } => sweep::run(reader),
    }
}

fn record() -> Result<()> {
    let script =
        into_memory(&[&std::env::current_exe()?, &c_program("reader", &[])]) + "xtask nfs-model sweep reader";
    let ran = Guest::new(Kernel::V6_12).icount().nfs_server().try_run(&script)?;
    ensure!(ran.status.success(), "the sweep failed:\n{}\n{}", ran.stdout, ran.stderr);
    Ok(fs::write(rows::path(), ran.stdout)?)
}

fn train() -> Result<()> {
    let runs = rows::read()?;
    for (sensor, features) in SENSORS {
        let path = models().join(format!("rsize-{sensor}.model"));
        rows::train(&runs, features, |_| true)?.save(&path)?;
        println!("saved {}", path.display());
    }
    Ok(())
}
