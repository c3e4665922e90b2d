//! Steps: what is left of statements once every expression that can be is worked out.

use std::sync::Arc;
use std::time::Duration;

use crate::language::ast::{CounterChange, Expr, LogItem, Piece, Touching};
use crate::language::eval::Scope;
use crate::language::source::Span;
use crate::op::{Action, Group, Message, Tag, Task};

/// Programs' tags are mapped below this, which is the highest tag that every MPI allows.
pub(crate) const INTERNAL_TAG: Tag = 32767;

#[derive(Clone, Debug)]
pub(crate) struct Step<'a> {
    pub span: Span,
    pub kind: StepKind<'a>,
}

#[derive(Clone, Debug)]
pub(crate) enum StepKind<'a> {
    Transfer(Transfer),
    Wait,
    Barrier(Group),
    Multicast { root: Task, group: Group, payload: Payload },
    Reduce(Box<Reduction>),
    Compute(Duration),
    Sleep(Duration),
    Repeat(u64, Arc<[Step<'a>]>),
    Timed { length: Duration, is_warmup: bool, body: Arc<[Step<'a>]> },
    BeginWarmup,
    EndWarmup,
    Counters(CounterChange),
    Sweep(Sweep),
    TouchBuffers(Option<Home>),
    Output(&'a [Piece], Box<Scope>),
    Log(&'a [LogItem], Box<Scope>),
    Assert(&'a str, &'a Expr, Box<Scope>),
    ComputeAggregates,
    EndTable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub direction: Direction,
    pub is_async: bool,
    pub peer: Task,
    pub payload: Payload,
}

/// Which buffer a message uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    Recycled,
    Unique,
    Numbered(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Payload {
    pub bytes: u64,
    pub tag: Tag,
    pub home: Home,
    pub touching: Touching,
    pub is_counted: bool,
    /// The message starts `offset` bytes past a multiple of this.
    pub alignment: u64,
    pub offset: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Reduction {
    pub senders: Group,
    pub receivers: Group,
    pub element: Element,
    pub sent: Payload,
    pub received: Payload,
}

pub(crate) use trimtab_mpi::library::Element;

/// A walk over memory that stands for computation. Without a stride it is random.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sweep {
    pub region_bytes: u64,
    pub access_bytes: u64,
    pub stride_bytes: Option<u64>,
    pub accesses: u64,
}

impl StepKind<'_> {
    /// What a model of the network sees of this step.
    pub fn action(&self) -> Option<Action> {
        Some(match self {
            &StepKind::Transfer(Transfer { direction, is_async, peer, payload }) => {
                let message = Message { peer, bytes: payload.bytes, tag: payload.tag };
                match (direction, is_async) {
                    (Direction::Send, false) => Action::Send(message),
                    (Direction::Send, true) => Action::Isend(message),
                    (Direction::Receive, false) => Action::Recv(message),
                    (Direction::Receive, true) => Action::Irecv(message),
                }
            }
            StepKind::Wait => Action::Wait,
            StepKind::Barrier(group) => Action::Barrier(group.clone()),
            StepKind::Multicast { root, group, payload } => Action::Multicast {
                root: *root,
                group: group.clone(),
                bytes: payload.bytes,
                tag: payload.tag,
            },
            StepKind::Reduce(it) => Action::Reduce {
                senders: it.senders.clone(),
                receivers: it.receivers.clone(),
                bytes: it.sent.bytes,
                tag: it.sent.tag,
            },
            StepKind::Compute(length) => Action::Compute(*length),
            StepKind::Sleep(length) => Action::Sleep(*length),
            _ => return None,
        })
    }
}
