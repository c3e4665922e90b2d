//! What a job would do, found without running it.

mod census;
pub(crate) mod rehearsal;

use std::fmt;

use serde::Serialize;

pub use census::{ensure_unrollable, limited_ops};

use crate::language::{Error, Job};
use crate::op::{Action, Op, Task};
use rehearsal::{Buffering, Rehearsal};

/// The most items of one kind that are listed for people.
const MAX_LISTED: usize = 40;

/// An operation as `net plan --json` lists it.
#[derive(Debug, Serialize)]
pub struct Event {
    pub task: Task,
    pub op: &'static str,
    /// The other end of a message, or the root of a multicast.
    pub peer: Option<Task>,
    pub bytes: u64,
    pub line: u32,
    pub blocking: bool,
}

impl Event {
    pub fn new(task: Task, Op { line, action }: &Op) -> Event {
        let (op, peer, bytes) = match *action {
            Action::Send(message) | Action::Isend(message) => ("send", Some(message.peer), message.bytes),
            Action::Recv(message) | Action::Irecv(message) => ("recv", Some(message.peer), message.bytes),
            Action::Wait => ("wait", None, 0),
            Action::Barrier(_) => ("barrier", None, 0),
            Action::Multicast { root, bytes, .. } => ("multicast", Some(root), bytes),
            Action::Reduce { bytes, .. } => ("reduce", None, bytes),
            Action::Compute(_) => ("compute", None, 0),
            Action::Sleep(_) => ("sleep", None, 0),
        };
        let blocking = !matches!(action, Action::Isend(_) | Action::Irecv(_));
        Event { task, op, peer, bytes, line: *line, blocking }
    }
}

/// A task that waits for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stuck {
    pub task: Task,
    pub op: &'static str,
    pub line: u32,
    pub waits_for: Vec<Task>,
}

/// Sends that no receive takes, receives that no send fills, or sends longer than their receives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unmatched {
    pub line: u32,
    pub task: Task,
    pub op: &'static str,
    pub peer: Task,
    pub bytes: u64,
    /// The line of a receive that is too short.
    pub short_receive_line: Option<u32>,
    pub count: u64,
}

#[derive(Debug)]
pub struct Plan {
    pub tasks: u32,
    pub deadlock: Vec<Stuck>,
    pub unmatched: Vec<Unmatched>,
    pub traffic: census::Traffic,
}

impl Plan {
    pub fn of(job: &Job) -> Result<Plan, Error> {
        let (ops, traffic) = census::count(job)?;
        // Where each statement holds both ends of its messages, only a statement by itself can deadlock, and
        // it does so the first time. Who is then stuck where still depends on the repetitions.
        let abridged = (!job.program.findings.has_loose_ends)
            .then(|| Rehearsal::abridged(job).play_out())
            .transpose()?
            .filter(|rehearsal| ops > census::MAX_OPS || rehearsal.stuck().is_empty());
        let rehearsal = abridged.map_or_else(|| Rehearsal::new(job, Buffering::Unlimited).play_out(), Ok)?;
        Ok(Plan {
            tasks: job.tasks(),
            deadlock: rehearsal.stuck(),
            unmatched: rehearsal.unmatched(),
            traffic,
        })
    }

    /// The deadlock and the unmatched messages, if there are any.
    pub fn problems(&self) -> Option<String> {
        let mut sections = Vec::new();
        if !self.deadlock.is_empty() {
            sections.push(format!("deadlock:{}", listed(&self.deadlock)));
        }
        if !self.unmatched.is_empty() {
            sections.push(format!("unmatched messages:{}", listed(&self.unmatched)));
        }
        (!sections.is_empty()).then(|| sections.join("\n"))
    }
}

/// An indented line for each of the first items.
pub(crate) fn listed(items: &[impl fmt::Display]) -> String {
    let lines = items.iter().take(MAX_LISTED).map(|item| format!("\n  {item}"));
    let rest = (items.len() > MAX_LISTED).then(|| format!("\n  and {} more", items.len() - MAX_LISTED));
    lines.chain(rest).collect()
}

impl fmt::Display for Stuck {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let peers: Vec<String> =
            self.waits_for.iter().take(MAX_LISTED).map(|it| format!("task {it}")).collect();
        write!(out, "line {}: task {} waits for {} ({})", self.line, self.task, peers.join(", "), self.op)
    }
}

impl fmt::Display for Unmatched {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Unmatched { line, task, peer, bytes, count, .. } = self;
        let (verb, ending) = match (self.op, self.short_receive_line) {
            (_, Some(line)) => ("sends", format!("to task {peer}, which expects fewer on line {line}")),
            ("send", _) => ("sends", format!("that task {peer} never receives")),
            _ => ("expects", format!("that task {peer} never sends")),
        };
        let plural = if *count == 1 { "" } else { "s" };
        write!(out, "line {line}: task {task} {verb} {count} message{plural} of {bytes} bytes {ending}")
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:>6} {:>6} {:>12} {:>16}", "from", "to", "messages", "bytes")?;
        for ((from, to), (messages, bytes)) in &self.traffic {
            writeln!(out, "{from:>6} {to:>6} {messages:>12} {bytes:>16}")?;
        }
        if self.problems().is_none() {
            writeln!(out, "No deadlock, and every message is matched.")?;
        }
        Ok(())
    }
}
