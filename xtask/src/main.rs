//! Test beds and benchmarks. `./dev` installs what they need and then calls this program.
#![forbid(unsafe_code)]

mod bed;
mod bench;
mod guest;
mod nfs;
mod slurm;
mod train;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Measure, and rewrite the figures in the docs.
    Bench(bench::Args),
    /// Train the built-in readahead model.
    Train(train::Args),
    /// Run a command under a stock Debian kernel in QEMU.
    Guest(guest::Args),
    /// Run a command on a throw-away Slurm cluster.
    Slurm(slurm::Args),
    /// The job of the `cores` benchmark.
    #[command(hide = true)]
    PhasedJob(bench::cores::Job),
    /// Record and train the built-in rsize models.
    #[command(subcommand)]
    NfsModel(nfs::Task),
}

fn main() -> Result<()> {
    let task = Task::parse();
    if trimtab_host::is_root() {
        // Scratch disks then vanish with this process, even if it is interrupted.
        trimtab_host::scratch::own_mount_namespace()?;
    }
    match task {
        Task::Bench(args) => bench::run(&args),
        Task::Train(args) => train::run(&args),
        Task::Guest(args) => guest::run(&args),
        Task::Slurm(args) => slurm::run(&args),
        Task::PhasedJob(job) => bench::cores::job(&job),
        Task::NfsModel(task) => nfs::run(&task),
    }
}
