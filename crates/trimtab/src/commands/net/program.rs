//! The program that a command works on, and its arguments.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use trimtab_net::language::{Job, Program};
use trimtab_net::transport::Placement;

use crate::output;

#[derive(clap::Args)]
pub struct ProgramArgs {
    /// A coNCePTuaL file, or one of latency, bandwidth, burst, burst-32k, alternating, contention, all-to-all
    #[arg(value_name = "FILE")]
    pub path: PathBuf,
    /// The program's own options; `-- --help` lists them
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
}

impl ProgramArgs {
    /// The job, unless the program was asked for its help.
    pub fn job(&self, tasks: u32) -> Result<Option<Job>> {
        let program = Program::load(&self.path)?;
        let help = program.help(tasks, &self.arguments)?;
        if Placement::is_first_process() {
            program.warnings().iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
            write!(io::stdout(), "{}", help.as_deref().unwrap_or_default())?;
        }
        Ok(help.is_none().then(|| program.job(tasks, &self.arguments)).transpose()?)
    }
}
