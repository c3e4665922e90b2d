//! `trimtab doctor`: what this machine can sense and set.

use std::fmt;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use trimtab_runtime::doctor::{self, ReadaheadDiagnosis};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    readahead: Option<ReadaheadDiagnosis>,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.readahead.iter().try_for_each(|readahead| write!(out, "{readahead}"))
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    output::result(&Diagnosis { readahead: Some(doctor::readahead()?) }, args.json)
}
