//! Simulates the planned operations of a program.

use std::num::NonZeroU32;

use super::{Error, Outcome, Settings, Step, Steps, Work, collectives, engine};
use crate::model::Model;
use crate::op::{Action, Message, Op, Task};

/// `tasks` holds each task's operations, which are drawn only as the simulation reaches them.
pub fn program<E: std::error::Error + Send + Sync + 'static>(
    model: &Model,
    tasks: impl IntoIterator<Item = impl Iterator<Item = Result<Op, E>>>,
    settings: Settings,
) -> Result<Outcome, Error> {
    let tasks = (0..).zip(tasks).map(|(task, mut ops)| {
        let mut rest = Vec::new();
        let steps: Steps = Box::new(std::iter::from_fn(move || {
            loop {
                if let Some(step) = rest.pop() {
                    return Some(Ok(step));
                }
                match ops.next()? {
                    Ok(op) => expand(task, op, &mut rest),
                    Err(error) => return Some(Err(Error::Program(Box::new(error)))),
                }
            }
        }));
        (format!("task {task}"), steps)
    });
    engine::run(model, tasks.collect(), settings)
}

/// Pushes an operation's steps, the last first.
fn expand(task: Task, Op { line, action }: Op, steps: &mut Vec<Step>) {
    let mut push = |label, works: &[Work]| {
        steps.extend(works.iter().rev().map(|&work| Step { work, label, line: NonZeroU32::new(line) }));
    };
    let send =
        |it: Message, blocks| [Work::Send { to: it.peer, tag: it.tag.into(), bytes: it.bytes, blocks }];
    let recv = |it: Message, blocks| [Work::Recv { from: it.peer, tag: it.tag.into(), blocks }];
    match action {
        Action::Send(message) => push("send", &send(message, true)),
        Action::Isend(message) => push("isend", &send(message, false)),
        Action::Recv(message) => push("recv", &recv(message, true)),
        Action::Irecv(message) => push("irecv", &recv(message, false)),
        Action::Wait => push("wait", &[Work::Wait]),
        Action::Barrier(group) => push("barrier", &collectives::exchange(task, &group, 0)),
        Action::Multicast { root, group, bytes, .. } => {
            push("multicast", &collectives::multicast(task, root, &group, bytes));
        }
        Action::Reduce { senders, receivers, bytes, .. } => {
            push("reduce", &collectives::reduce(task, &senders, &receivers, bytes));
        }
        Action::Compute(time) => push("compute", &[Work::Busy { seconds: time.as_secs_f64() }]),
        Action::Sleep(time) => push("sleep", &[Work::Busy { seconds: time.as_secs_f64() }]),
    }
}
