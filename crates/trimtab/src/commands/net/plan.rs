//! `trimtab net plan`

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use trimtab_net::language::Job;
use trimtab_net::plan::{Event, Plan, ensure_unrollable};

use super::program::ProgramArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The number of tasks
    #[arg(long, value_name = "N", default_value_t = 2)]
    tasks: u32,
    /// Print every operation, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: ProgramArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let Some(job) = args.program.job(args.tasks)? else { return Ok(ExitCode::SUCCESS) };
    if args.json {
        ensure_unrollable(&job)?;
    }
    let plan = Plan::of(&job)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        write_json(&job, &plan, &mut out)?
    } else {
        write!(out, "{plan}")?
    }
    out.flush()?;
    match plan.problems() {
        Some(problems) => bail!("{}: {problems}", args.program.path.display()),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// Writes the events one at a time, since there may be more than the memory holds.
fn write_json(job: &Job, plan: &Plan, out: &mut impl Write) -> Result<()> {
    let (deadlock, unmatched) =
        (serde_json::to_string(&plan.deadlock)?, serde_json::to_string(&plan.unmatched)?);
    write!(out, r#"{{"tasks":{},"deadlock":{deadlock},"unmatched":{unmatched},"events":["#, plan.tasks)?;
    let mut separator = "\n";
    for task in 0..plan.tasks {
        for op in job.ops(task) {
            write!(out, "{separator}{}", serde_json::to_string(&Event::new(task, &op?))?)?;
            separator = ",\n";
        }
    }
    Ok(writeln!(out, "\n]}}")?)
}
