//! `trimtab doctor`: what this machine can sense and set.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use trimtab_runtime::doctor::{self, AgentDiagnosis, CpuDiagnosis, ReadaheadDiagnosis, SignatureDiagnosis};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Describe the CPUs of another machine, from a folder with a copy of its sys and proc.
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    agent: Option<AgentDiagnosis>,
    readahead: Option<ReadaheadDiagnosis>,
    signatures: Option<SignatureDiagnosis>,
    #[serde(flatten)]
    cpu: CpuDiagnosis,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.agent.iter().try_for_each(|agent| write!(out, "{agent}"))?;
        self.readahead.iter().try_for_each(|readahead| write!(out, "{readahead}"))?;
        self.signatures.iter().try_for_each(|signatures| write!(out, "{signatures}"))?;
        write!(out, "{}", self.cpu)
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let readahead = args.sysroot.is_none().then(doctor::readahead).transpose()?;
    let agent = args.sysroot.is_none().then(doctor::agent);
    let signatures = args.sysroot.is_none().then(doctor::signatures);
    output::result(
        &Diagnosis { agent, readahead, signatures, cpu: doctor::cpu(args.sysroot.as_deref())? },
        args.json,
    )
}
