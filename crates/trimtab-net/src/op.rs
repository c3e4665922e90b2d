//! What a task does, one operation at a time.
//!
//! `language::Program::load(path_or_library_name)?.job(tasks, &arguments)?` gives a `language::Job`, and
//! `job.ops(task)` is a lazy `Iterator<Item = Result<Op, language::Error>>`.

use std::sync::Arc;
use std::time::Duration;

/// A task's number, from 0.
pub type Task = u32;

/// Messages between two tasks match by tag, in order.
pub type Tag = u32;

/// One planned operation of one task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Op {
    /// The line of the program, from 1.
    pub line: u32,
    pub action: Action,
}

/// One end of a point-to-point message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub peer: Task,
    pub bytes: u64,
    pub tag: Tag,
}

/// The tasks of a collective operation, in ascending order. Each of them has the same operation in its stream.
pub type Group = Arc<[Task]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Send(Message),
    Isend(Message),
    Recv(Message),
    Irecv(Message),
    /// Waits for all of this task's asynchronous operations.
    Wait,
    Barrier(Group),
    /// `group` includes `root`.
    Multicast {
        root: Task,
        group: Group,
        bytes: u64,
        tag: Tag,
    },
    /// Sums the data of `senders` and gives the sum to `receivers`. The two may overlap.
    Reduce {
        senders: Group,
        receivers: Group,
        bytes: u64,
        tag: Tag,
    },
    Compute(Duration),
    Sleep(Duration),
}
