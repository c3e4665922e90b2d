//! Test beds and benchmarks. `./dev` installs what they need and then calls this program.
#![forbid(unsafe_code)]

mod bench;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Measure, and rewrite the figures in the docs.
    Bench(bench::Args),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench(args) => bench::run(&args),
    }
}
