//! `trimtab net simulate`.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde::Serialize;
use trimtab_net::model::units::{size, time};
use trimtab_net::model::{self, Model};
use trimtab_net::plan::limited_ops;
use trimtab_net::simulate::{self, Outcome, Settings};
use trimtab_timeline::paje;

use super::program::ProgramArgs;
use crate::commands::trace::files::{protect, save};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A model from `trimtab net fit`
    model: PathBuf,
    /// A coNCePTuaL program, the name of a built-in one, or a recorded trace
    #[arg(value_name = "PROGRAM|TRACE")]
    input: PathBuf,
    /// The number of tasks of a program [default: 2]
    #[arg(long, value_name = "N")]
    tasks: Option<u32>,
    /// Deal the tasks out to this many hosts in turn; a host's tasks share its link [default: a host each]
    #[arg(long, value_name = "N")]
    hosts: Option<NonZeroU32>,
    /// Draw each cost from the fitted noise, with this seed [default: use medians]
    #[arg(long, value_name = "SEED")]
    noise: Option<u64>,
    /// Write the predicted timeline, as Paje
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// The program's own options
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

#[derive(Serialize)]
struct Printed(Outcome);

impl fmt::Display for Printed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Outcome { predicted_s, recorded_s, tasks, messages, bytes, .. } = self.0;
        writeln!(
            out,
            "Predicted: {} for {tasks} tasks and {messages} messages ({})",
            time(predicted_s),
            size(bytes)
        )?;
        recorded_s.map_or(Ok(()), |seconds| writeln!(out, "Recorded:  {}", time(seconds)))
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.trace.iter().try_for_each(|out| protect([&args.model, &args.input], out))?;
    let model = Model::load(&args.model)?;
    let settings =
        Settings { hosts: args.hosts, noise_seed: args.noise, draw_timeline: args.trace.is_some() };
    let outcome = if model::is_trace(&args.input) {
        ensure!(
            args.tasks.is_none() && args.arguments.is_empty(),
            "a trace takes neither --tasks nor arguments"
        );
        let trace = trimtab_timeline::load(&args.input)?;
        let mut outcome = simulate::replay(&model, &trace, settings)?;
        outcome.warnings.extend_from_slice(trace.warnings());
        outcome
    } else {
        let program = ProgramArgs { path: args.input.clone(), arguments: args.arguments.clone() };
        let Some(job) = program.job(args.tasks.unwrap_or(2))? else { return Ok(ExitCode::SUCCESS) };
        simulate::program(&model, limited_ops(&job)?, settings)?
    };
    outcome.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    if let (Some(path), Some(timeline)) = (&args.trace, &outcome.timeline) {
        save(path, |out| paje::write(timeline, out))?;
    }
    output::result(&Printed(outcome), args.json)
}
