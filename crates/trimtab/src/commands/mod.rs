//! One module per subcommand.

mod model;
mod train;
mod trace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Rank classifiers on a labelled table, and save the best as a model.
    Train(train::Args),
    /// Inspect, sign and verify models.
    Model(model::Args),
    /// Record, print, convert and view timelines.
    #[command(subcommand)]
    Trace(trace::Command),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Train(args) => train::run(&args),
            Command::Model(args) => model::run(&args),
            Command::Trace(command) => command.run(),
        }
    }
}
