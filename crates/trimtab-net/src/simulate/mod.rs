//! Predicts how long a program or a recorded trace takes on a fitted network.
//!
//! `program` and `replay` turn their input into steps, `engine` runs the steps in the order of time, `costs`
//! asks the model what each message takes, and `flows` shares the links among the large ones.

mod collectives;
mod costs;
mod engine;
mod flows;
mod picture;
mod program;
mod queue;
mod replay;
mod wire;

use std::num::NonZeroU32;

use serde::Serialize;
use trimtab_timeline::Trace;

pub use program::program;
pub use replay::replay;

use crate::op::Task;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Tasks are dealt out to this many hosts in turn. By default each has its own.
    pub hosts: Option<NonZeroU32>,
    /// Draws each message's cost from the fitted noise. Without a seed every cost is its median.
    pub noise_seed: Option<u64>,
    pub draw_timeline: bool,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub predicted_s: f64,
    /// How long a replayed trace really took, from the end of `MPI_Init` to the start of `MPI_Finalize`.
    pub recorded_s: Option<f64>,
    pub tasks: usize,
    /// The messages of collective operations count too.
    pub messages: u64,
    pub bytes: u64,
    /// When each task ends.
    pub task_end_s: Vec<f64>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub timeline: Option<Trace>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] crate::model::Error),
    #[error(transparent)]
    Program(Box<dyn std::error::Error + Send + Sync>),
    #[error("deadlock: {0}")]
    Deadlock(String),
    #[error("a message names task {0}, which does not exist")]
    NoSuchTask(Task),
    #[error("the trace has no messages or collective operations")]
    NothingToReplay,
    #[error("more than {limit} {what}; simulate fewer repetitions")]
    TooLarge { limit: usize, what: &'static str },
}

/// The program's tags, and beyond them those that the simulation makes up.
type Tag = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Send {
        to: Task,
        tag: Tag,
        bytes: u64,
        blocks: bool,
    },
    Recv {
        from: Task,
        tag: Tag,
        blocks: bool,
    },
    /// For all that did not block.
    Wait,
    Busy {
        seconds: f64,
    },
}

#[derive(Clone, Copy, Debug)]
struct Step {
    work: Work,
    /// Its state on the timeline.
    label: &'static str,
    line: Option<NonZeroU32>,
}

/// One task's steps.
type Steps<'a> = Box<dyn Iterator<Item = Result<Step, Error>> + 'a>;

#[cfg(test)]
mod tests;
