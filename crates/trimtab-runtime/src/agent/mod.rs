//! The node's agent, which does the privileged work for users without root.
//!
//! Its own process only listens and keeps the roster. Each job gets a forked worker, which runs the same live
//! loop as a tuner does, so that no job can stall or crash the tuning of another, and what a job cost in memory
//! ends with it.

mod admit;
pub(crate) mod allotment;
pub mod client;
mod duty;
mod exchange;
mod metrics;
mod muster;
pub mod policy;
pub mod protocol;
mod restoring;
mod results;
mod roster;
mod server;
pub mod slurm;
pub mod status;
mod watch;
mod worker;

use std::fmt::Display;
use std::io::Write;

pub use server::serve;

/// What every process of the agent's keeps open.
const STANDARD_STREAMS: [i32; 3] = [0, 1, 2];

/// One line for the journal. Callers' words are part of it, so it can hold no control character.
fn log(message: impl Display) {
    const LONGEST_LINE: usize = 600;
    let line: String =
        message.to_string().replace(char::is_control, "?").chars().take(LONGEST_LINE).collect();
    let _ = std::io::stderr().write_all(format!("trimtab agent: {line}\n").as_bytes());
}
