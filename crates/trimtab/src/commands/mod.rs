//! One module per subcommand.

mod agent;
mod attach;
mod compare;
mod cpu_flags;
mod demo;
mod doctor;
mod manual;
mod memory;
mod model;
mod net;
mod replay;
mod report;
mod restore;
mod run;
mod sweep;
mod sweep_import;
mod trace;
mod train;
mod train_recordings;
mod tuning;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Show the main job on a scratch disk: untuned, tuned, and the report.
    Demo(demo::Args),
    /// Say what this machine can sense and set, and how to unlock the rest.
    Doctor(doctor::Args),
    /// Run a job, tune it while it runs, and restore every setting.
    Run(run::Args),
    /// Tune a running process tree, service or container.
    Attach(attach::Args),
    /// Alternate untuned and tuned runs, and give the ratio with its confidence interval.
    Compare(compare::Args),
    /// Show a run; by default, the last.
    Report(report::Args),
    /// List or clear what earlier runs learned of each job.
    Memory(memory::Args),
    /// Undo what a dead run left.
    Restore(restore::Args),
    #[command(hide = true)]
    DemoJob(demo::job::Args),
    /// Run workloads at every setting of this machine, and record their time and energy.
    Sweep(sweep::Args),
    /// Rank classifiers on a sweep or a labelled table, and save the best as a model.
    Train(train::Args),
    /// Judge a policy on a recorded sweep, against race, the oracle and the best fixed setting.
    Replay(replay::Args),
    /// Inspect, sign and verify models.
    Model(model::Args),
    /// Tune for users without root, for Slurm and for services: the node's service.
    Agent(agent::Args),
    /// Benchmark a network and model what its messages cost.
    #[command(subcommand)]
    Net(net::Command),
    /// Record, print, convert and view timelines.
    #[command(subcommand)]
    Trace(trace::Command),
    /// Print the script with which a shell completes trimtab's commands.
    Completions(manual::CompletionsArgs),
    /// Write a man page for every command.
    Man(manual::ManArgs),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Demo(args) => demo::run(&args),
            Command::Doctor(args) => doctor::run(&args),
            Command::Run(args) => run::run(&args),
            Command::Attach(args) => attach::run(&args),
            Command::Compare(args) => compare::run(&args),
            Command::Report(args) => report::run(&args),
            Command::Memory(args) => memory::run(&args),
            Command::Restore(args) => restore::run(&args),
            Command::DemoJob(args) => demo::job::run(&args),
            Command::Sweep(args) => sweep::run(&args),
            Command::Train(args) => train::run(&args),
            Command::Replay(args) => replay::run(&args),
            Command::Model(args) => model::run(&args),
            Command::Agent(args) => agent::run(&args),
            Command::Net(command) => command.run(),
            Command::Trace(command) => command.run(),
            Command::Completions(args) => manual::completions(&args),
            Command::Man(args) => manual::man(&args),
        }
    }
}
