//! `trimtab memory`: list and clear what earlier runs learned.

use std::process::ExitCode;

use anyhow::Result;
use trimtab_host::job::User;
use trimtab_runtime::memory;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the result as JSON.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the remembered jobs, the latest first. This is the default.
    List,
    /// Forget some jobs, or all of them.
    Clear {
        /// Ids or programs, as the list shows them.
        #[arg(value_name = "JOB")]
        jobs: Vec<String>,
    },
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let user = User::invoking()?;
    match &args.action {
        None | Some(Action::List) => output::result(&memory::list(user.as_ref())?, args.json),
        Some(Action::Clear { jobs }) => output::result(&memory::clear(user.as_ref(), jobs)?, args.json),
    }
}
