//! `trimtab net`: one file per subcommand.

mod calibrate;
mod fit;
mod placement;
mod plan;
mod predict;
mod program;
mod run;
mod simulate;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Run a coNCePTuaL program, over TCP or under mpirun.
    Run(run::Args),
    /// List what a program would do, and find its deadlocks.
    Plan(plan::Args),
    /// Measure what messages cost on this network.
    Calibrate(calibrate::Args),
    /// Fit a cost model to measurements or to a trace.
    Fit(fit::Args),
    /// Ask a model what messages of given sizes cost.
    Predict(predict::Args),
    /// Predict the time of a program or a recorded trace from a model.
    Simulate(simulate::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Command::Run(args) => run::run(&args),
            Command::Plan(args) => plan::run(&args),
            Command::Calibrate(args) => calibrate::run(&args),
            Command::Fit(args) => fit::run(&args),
            Command::Predict(args) => predict::run(&args),
            Command::Simulate(args) => simulate::run(&args),
        }
    }
}
