//! One module per subcommand.

mod model;
mod replay;
mod sweep_import;
mod train;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Rank classifiers on a sweep or a labelled table, and save the best as a model.
    Train(train::Args),
    /// Judge a policy on a recorded sweep, against race, the oracle and the best fixed setting.
    Replay(replay::Args),
    #[command(hide = true)]
    SweepImport(sweep_import::Args),
    /// Inspect, sign and verify models.
    Model(model::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Train(args) => train::run(&args),
            Command::Replay(args) => replay::run(&args),
            Command::SweepImport(args) => sweep_import::run(&args),
            Command::Model(args) => model::run(&args),
        }
    }
}
