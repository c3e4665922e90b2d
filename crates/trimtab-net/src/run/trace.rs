//! Records a run, and draws it as the MPI tracer draws a program, so that the same tools read both.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use trimtab_timeline::{Builder, ContainerId, Endpoint, Field, Seconds, Trace};

use super::counters::now_ns;
use crate::language::schedule::step::{Direction, INTERNAL_TAG, Step, StepKind, Transfer};
use crate::op::{Tag, Task};
use crate::transport::{Error, Transport};

const MAX_RECORDS: usize = 1_000_000;
const CLOCK_TRIPS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Call {
    Send,
    Isend,
    Recv,
    Irecv,
    Waitall,
    Barrier,
    Bcast,
    Reduce,
    Compute,
    Sleep,
}

const CALL_NAMES: [&str; 10] = [
    "MPI_Send",
    "MPI_Isend",
    "MPI_Recv",
    "MPI_Irecv",
    "MPI_Waitall",
    "MPI_Barrier",
    "MPI_Bcast",
    "MPI_Reduce",
    "compute",
    "sleep",
];

/// The call, its start and end in nanoseconds, its line, and a message's peer, tag and bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Record(Call, [i64; 2], u32, Option<(Task, Tag, u64)>);

#[derive(Default, Serialize, Deserialize)]
pub struct Recording {
    /// How far this task's clock is ahead of that of task 0.
    offset_ns: i64,
    records: Vec<Record>,
    is_cut_short: bool,
}

impl Recording {
    /// Compares each task's clock with that of task 0, by the quickest of some round trips.
    pub fn start(transport: &mut dyn Transport) -> Result<Recording, Error> {
        let mut best = (i64::MAX, 0);
        if transport.task() == 0 {
            for task in (1..transport.tasks()).flat_map(|task| [task; CLOCK_TRIPS]) {
                transport.recv(task, INTERNAL_TAG, &mut [])?;
                transport.send(task, INTERNAL_TAG, &now_ns().to_le_bytes())?;
            }
        } else {
            for _ in 0..CLOCK_TRIPS {
                let (asked, mut reference) = (now_ns(), [0; 8]);
                transport.send(0, INTERNAL_TAG, &[])?;
                transport.recv(0, INTERNAL_TAG, &mut reference)?;
                let answered = now_ns();
                best = best.min((answered - asked, asked.midpoint(answered) - i64::from_le_bytes(reference)));
            }
        }
        // An offset within the error is most likely none: the tasks share a host.
        let offset_ns = if best.1.abs() <= best.0 / 2 + 1 { 0 } else { best.1 };
        Ok(Recording { offset_ns, records: Vec::with_capacity(MAX_RECORDS), is_cut_short: false })
    }

    pub fn add(&mut self, step: &Step, start_ns: i64) {
        let (call, message) = match step.kind {
            StepKind::Transfer(Transfer { direction, is_async, peer, payload }) => {
                let calls = if direction == Direction::Send {
                    [Call::Send, Call::Isend]
                } else {
                    [Call::Recv, Call::Irecv]
                };
                (calls[usize::from(is_async)], Some((peer, payload.tag, payload.bytes)))
            }
            StepKind::Wait => (Call::Waitall, None),
            StepKind::Barrier(_) => (Call::Barrier, None),
            StepKind::Multicast { .. } => (Call::Bcast, None),
            StepKind::Reduce(_) => (Call::Reduce, None),
            StepKind::Compute(_) | StepKind::Sweep(_) => (Call::Compute, None),
            StepKind::Sleep(_) => (Call::Sleep, None),
            _ => return,
        };
        self.is_cut_short = self.records.len() == MAX_RECORDS;
        if !self.is_cut_short {
            self.records.push(Record(
                call,
                [start_ns, now_ns()].map(|it| it - self.offset_ns),
                step.span.line,
                message,
            ));
        }
    }
}

pub fn draw(recordings: &[Recording]) -> Trace {
    let origin_ns =
        recordings.iter().filter_map(|it| it.records.first()).map(|it| it.1[0]).min().unwrap_or(0);
    let time = |nanos: i64| Seconds::from_nanos(nanos - origin_ns);
    let (mut builder, mut extras) = (Builder::new(), HashMap::default());
    let (mut sends, mut arrivals) = (Vec::new(), HashMap::<_, VecDeque<Endpoint>>::default());
    for (task, recording) in (0..).zip(recordings) {
        if recording.is_cut_short {
            builder
                .warn(format!("the timeline holds only the first {MAX_RECORDS} operations of task {task}"));
        }
        let container = builder.container(ContainerId::ROOT, "Rank", &format!("rank {task}"), Seconds(0.0));
        let calls = builder.states(container, "MPI call");
        let mut waits =
            recording.records.iter().filter(|it| it.0 == Call::Waitall).map(|it| it.1[1]).peekable();
        for &Record(call, [start, end], line, message) in &recording.records {
            let details = (line, message.map(|(_, tag, bytes)| (tag, bytes)));
            let extra = *extras.entry(details).or_insert_with(|| {
                let fields = message
                    .into_iter()
                    .flat_map(|(_, tag, bytes)| [("Size", bytes as i64), ("Tag", tag.into())]);
                builder.extra(
                    fields.chain([("Line", line.into())]).map(|(name, value)| (name, Field::Int(value))),
                )
            });
            builder.state(calls, time(start), time(end), CALL_NAMES[call as usize], extra);
            match (call, message) {
                (Call::Waitall, _) => drop(waits.next()),
                (Call::Send | Call::Isend, Some((peer, tag, _))) => {
                    sends.push(((task, peer, tag), Endpoint { container, time: time(start) }, extra));
                }
                (_, Some((peer, tag, _))) => {
                    let end = if call == Call::Irecv { waits.peek().copied().unwrap_or(end) } else { end };
                    arrivals
                        .entry((peer, task, tag))
                        .or_default()
                        .push_back(Endpoint { container, time: time(end) });
                }
                _ => {}
            }
        }
    }
    let links = builder.links(ContainerId::ROOT, "Message");
    for (channel, from, extra) in sends {
        if let Some(to) = arrivals.get_mut(&channel).and_then(VecDeque::pop_front) {
            builder.link(links, from, Endpoint { time: to.time.max(from.time), ..to }, "message", extra);
        }
    }
    builder.finish()
}
