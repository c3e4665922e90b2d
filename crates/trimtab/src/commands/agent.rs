//! `trimtab agent`: the node's service, and what an operator or Slurm says to it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use trimtab_host::journal::{Store, recover};
use trimtab_runtime::agent::policy::{self, Policy};
use trimtab_runtime::agent::protocol::{Request, SOCKET};
use trimtab_runtime::agent::slurm::Allocation;
use trimtab_runtime::agent::{self, client};

use crate::output;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The limits that the agent keeps.
    #[arg(long, value_name = "FILE", default_value = policy::FILE)]
    policy: PathBuf,
    /// Where to listen [default: $TRIMTAB_AGENT, or /run/trimtab-agent/socket].
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check a policy file without putting it in force.
    Check {
        #[arg(value_name = "FILE", default_value = policy::FILE)]
        policy: PathBuf,
    },
    /// Have the running agent read its policy again. A mistake leaves the old one in force.
    Reload,
    /// Show what the agent is tuning.
    Status {
        /// Print the result as JSON.
        #[arg(long)]
        json: bool,
    },
    /// For Slurm's Prolog: have the agent tune the job. It always succeeds.
    Prolog,
    /// For Slurm's Epilog: wait until the job's settings are restored. It always succeeds.
    Epilog,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    match &args.command {
        None => {
            let socket = args.socket.clone().or_else(client::socket).unwrap_or_else(|| SOCKET.into());
            agent::serve(&args.policy, &std::path::absolute(socket)?)?;
        }
        Some(Command::Check { policy }) => {
            Policy::load(policy)?.doubts().iter().for_each(output::note);
            let state = if policy.exists() { "is sound" } else { "is absent, so the defaults hold" };
            return output::result(&format!("{} {state}.", policy.display()), false);
        }
        Some(Command::Reload) => drop(client::ask(Request::Reload)?),
        Some(Command::Status { json }) => return output::result(&client::status()?, *json),
        Some(Command::Prolog) => announce(Request::Prolog),
        Some(Command::Epilog) => {
            announce(|allocation| Request::Epilog { job: allocation.job });
            // Slurm kills a run that tunes for itself together with its guardian, and the agent may be down.
            let problems = recover(&Store::of_this_node()).map(|recovery| recovery.problems);
            problems.unwrap_or_else(|error| vec![error.to_string()]).iter().for_each(output::note);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Slurm drains a node whose prolog or epilog fails, so a failure is only said.
fn announce(request: impl FnOnce(Allocation) -> Request) {
    let allocation =
        Allocation::from_environment().context("this is for slurmd to run; it sets SLURM_JOB_ID");
    if let Err(error) = allocation.and_then(|allocation| Ok(client::ask(request(allocation))?)) {
        output::note(error);
    }
}
