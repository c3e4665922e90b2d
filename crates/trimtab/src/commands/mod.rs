//! One module per subcommand.

mod trace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Record, print, convert and view timelines.
    #[command(subcommand)]
    Trace(trace::Command),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Trace(command) => command.run(),
        }
    }
}
