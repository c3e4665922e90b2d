//! The command line, used as a person would use it. One module per topic.
#![allow(clippy::unwrap_used)]

mod learning;
mod memory;
mod running;
mod timeline;
mod tracer;

use std::process::{Command, ExitCode};

use testkit::{run, run_suite, trial};

fn trimtab() -> Command {
    Command::new(env!("CARGO_BIN_EXE_trimtab"))
}

fn main() -> ExitCode {
    let trials = [
        vec![trial("an_unknown_command_is_refused", &[], || {
            run(trimtab().arg("frobnicate")).refused("frobnicate");
        })],
        learning::trials(),
        memory::trials(),
        running::trials(),
        timeline::trials(),
        tracer::trials(),
    ];
    run_suite(trials.into_iter().flatten().collect())
}
