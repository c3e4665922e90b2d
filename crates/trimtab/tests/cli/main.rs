//! The command line, used as a person would use it. One module per topic.
#![allow(clippy::unwrap_used)]

mod cost_model;
mod cpu;
mod kernel;
mod language;
mod learning;
mod memory;
mod packages;
mod replay;
mod running;
mod sweeping;
mod timeline;
mod tracer;

use std::process::{Command, ExitCode};

use testkit::{run, run_suite, trial};

fn trimtab() -> Command {
    Command::new(env!("CARGO_BIN_EXE_trimtab"))
}

fn main() -> ExitCode {
    cpu::job::be_it_if_asked();
    let trials = [
        vec![trial("an_unknown_command_is_refused", &[], || {
            run(trimtab().arg("frobnicate")).refused("frobnicate");
        })],
        cpu::trials(),
        kernel::trials(),
        learning::trials(),
        memory::trials(),
        packages::trials(),
        running::trials(),
        cost_model::trials(),
        language::trials(),
        timeline::trials(),
        tracer::trials(),
        replay::trials(),
        sweeping::trials(),
    ];
    run_suite(trials.into_iter().flatten().collect())
}
