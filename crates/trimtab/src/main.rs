//! The command line: parse, call, print.
#![forbid(unsafe_code)]

mod commands;
mod output;

use std::process::ExitCode;

use clap::Parser;

/// A self-tuning runtime for Linux compute nodes.
#[derive(Parser)]
#[command(name = "trimtab", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| output::failure(&error))
}
