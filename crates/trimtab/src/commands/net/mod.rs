//! `trimtab net`: one file per subcommand.

mod placement;
mod plan;
mod program;
mod run;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Run a coNCePTuaL program, over TCP or under mpirun.
    Run(run::Args),
    /// List what a program would do, and find its deadlocks.
    Plan(plan::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Run(args) => run::run(&args),
            Command::Plan(args) => plan::run(&args),
        }
    }
}
