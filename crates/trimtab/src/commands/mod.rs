//! One module per subcommand.

mod net;
mod trace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Benchmark a network and model what its messages cost.
    #[command(subcommand)]
    Net(net::Command),
    /// Record, print, convert and view timelines.
    #[command(subcommand)]
    Trace(trace::Command),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Net(command) => command.run(),
            Command::Trace(command) => command.run(),
        }
    }
}
