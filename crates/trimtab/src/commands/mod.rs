//! One module per subcommand.

mod model;
mod replay;
mod sweep;
mod trace;
mod train;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Run workloads at every setting of this machine, and record their time and energy.
    Sweep(sweep::Args),
    /// Rank classifiers on a sweep or a labelled table, and save the best as a model.
    Train(train::Args),
    /// Judge a policy on a recorded sweep, against race, the oracle and the best fixed setting.
    Replay(replay::Args),
    /// Inspect, sign and verify models.
    Model(model::Args),
    /// Record, print, convert and view timelines.
    #[command(subcommand)]
    Trace(trace::Command),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Sweep(args) => sweep::run(&args),
            Command::Train(args) => train::run(&args),
            Command::Replay(args) => replay::run(&args),
            Command::Model(args) => model::run(&args),
            Command::Trace(command) => command.run(),
        }
    }
}
