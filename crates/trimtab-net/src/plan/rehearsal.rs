//! Plays all tasks' operations against each other, with no time and no data, to see who gets stuck.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;

use super::{Event, Stuck, Unmatched};
use crate::language::schedule::Schedule;
use crate::language::schedule::step::{Direction, INTERNAL_TAG};
use crate::language::{Error, Job, Ops};
use crate::op::{Action, Message, Op, Tag, Task};

/// Tasks take turns, so that no sender gets far ahead of its receiver.
const TURN_OPS: usize = 1024;

/// Whether a send can complete before its receive is posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffering {
    Unlimited,
    /// As in MPI, only short ones can.
    UpTo(u64),
}

/// What a posted end of a message holds up until it is matched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    Nothing,
    Task,
    NextWait,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct End {
    direction: Direction,
    bytes: u64,
    line: u32,
    holds: Holds,
}

struct Player<'a> {
    ops: Ops<'a>,
    current: Option<Op>,
    /// What remains of a collective operation, as blocking messages.
    parts: VecDeque<(Direction, Task)>,
    is_held: bool,
    is_queued: bool,
    outstanding: u64,
    started: u64,
}

impl Player<'_> {
    fn is_blocked(&self) -> bool {
        self.is_held
            || (self.outstanding > 0 && matches!(self.current, Some(Op { action: Action::Wait, .. })))
    }
}

pub(crate) struct Rehearsal<'a> {
    buffering: Buffering,
    players: Vec<Player<'a>>,
    queue: VecDeque<Task>,
    /// The unmatched ends by sender, receiver and tag, with equal neighbours counted together.
    channels: HashMap<(Task, Task, Tag), VecDeque<(End, u64)>>,
    too_long: BTreeMap<Unmatched, u64>,
}

/// A collective operation as messages to and from one of its tasks.
fn through_hub(me: Task, hub: Task, senders: &[Task], receivers: &[Task]) -> VecDeque<(Direction, Task)> {
    let sides =
        [(senders, Direction::Receive, Direction::Send), (receivers, Direction::Send, Direction::Receive)];
    let mut parts = VecDeque::new();
    for (group, at_hub, elsewhere) in sides {
        if me == hub {
            parts.extend(group.iter().filter(|&&task| task != hub).map(|&task| (at_hub, task)));
        } else if group.binary_search(&me).is_ok() {
            parts.push_back((elsewhere, hub));
        }
    }
    parts
}

impl<'a> Rehearsal<'a> {
    pub fn new(job: &'a Job, buffering: Buffering) -> Self {
        Rehearsal::of(job, buffering, Schedule::for_plan)
    }

    /// Plays only the first of repetitions that are alike.
    pub fn abridged(job: &'a Job) -> Self {
        Rehearsal::of(job, Buffering::Unlimited, Schedule::abridged)
    }

    fn of(job: &'a Job, buffering: Buffering, schedule: fn(&'a Job, Task) -> Schedule<'a>) -> Self {
        let player = |task| Player {
            ops: Ops::new(schedule(job, task)),
            current: None,
            parts: VecDeque::new(),
            is_held: false,
            is_queued: true,
            outstanding: 0,
            started: 0,
        };
        let (players, queue) = ((0..job.tasks()).map(player).collect(), (0..job.tasks()).collect());
        Rehearsal { buffering, players, queue, channels: HashMap::default(), too_long: BTreeMap::new() }
    }

    /// How many operations a task has begun.
    pub fn started(&self, task: Task) -> u64 {
        self.players[task as usize].started
    }

    pub fn play_out(mut self) -> Result<Self, Error> {
        while self.advance()? {}
        Ok(self)
    }

    /// Gives one task a turn, and says whether any had one.
    pub fn advance(&mut self) -> Result<bool, Error> {
        let Some(task) = self.queue.pop_front() else { return Ok(false) };
        for _ in 0..TURN_OPS {
            let player = &mut self.players[task as usize];
            if player.is_blocked() {
                player.is_queued = false;
                return Ok(true);
            }
            if let Some((direction, peer)) = player.parts.pop_front() {
                self.post(task, direction, Message { peer, bytes: 0, tag: INTERNAL_TAG }, Holds::Task);
                continue;
            }
            // A task ends by completing what it never awaited.
            let last = player.current.take().filter(|_| player.outstanding > 0);
            player.current =
                player.ops.next().transpose()?.or(last.map(|op| Op { action: Action::Wait, ..op }));
            let Some(op) = player.current.clone() else { return Ok(true) };
            player.started += 1;
            match op.action {
                Action::Send(message) => self.post(task, Direction::Send, message, Holds::Task),
                Action::Isend(message) => self.post(task, Direction::Send, message, Holds::NextWait),
                Action::Recv(message) => self.post(task, Direction::Receive, message, Holds::Task),
                Action::Irecv(message) => self.post(task, Direction::Receive, message, Holds::NextWait),
                Action::Barrier(group) => player.parts = through_hub(task, group[0], &group, &group),
                Action::Multicast { root, group, .. } => player.parts = through_hub(task, root, &[], &group),
                Action::Reduce { senders, receivers, .. } => {
                    player.parts = through_hub(task, receivers[0], &senders, &receivers);
                }
                Action::Wait | Action::Compute(_) | Action::Sleep(_) => {}
            }
        }
        self.queue.push_back(task);
        Ok(true)
    }

    fn post(
        &mut self,
        task: Task,
        direction: Direction,
        Message { peer, bytes, tag }: Message,
        holds: Holds,
    ) {
        let is_send = direction == Direction::Send;
        let is_buffered = is_send && !matches!(self.buffering, Buffering::UpTo(limit) if bytes > limit);
        let player = &mut self.players[task as usize];
        let line = player.current.as_ref().map_or(0, |op| op.line);
        let end = End { direction, bytes, line, holds: if is_buffered { Holds::Nothing } else { holds } };
        let (from, to) = if is_send { (task, peer) } else { (peer, task) };
        let channel = self.channels.entry((from, to, tag)).or_default();
        let Some((other, count)) = channel.front_mut().filter(|(other, _)| other.direction != direction)
        else {
            match channel.back_mut() {
                Some((last, count)) if *last == end => *count += 1,
                _ => channel.push_back((end, 1)),
            }
            player.is_held = end.holds == Holds::Task;
            player.outstanding += u64::from(end.holds == Holds::NextWait);
            return;
        };
        let other = *other;
        *count -= 1;
        if *count == 0 && channel.pop_front().is_some() && channel.is_empty() {
            self.channels.remove(&(from, to, tag));
        }
        let (send, receive) = if is_send { (end, other) } else { (other, end) };
        if send.bytes > receive.bytes {
            let short_receive_line = Some(receive.line);
            *self
                .too_long
                .entry(Unmatched { short_receive_line, ..send.unmatched(from, to) })
                .or_default() += 1;
        }
        let partner = &mut self.players[peer as usize];
        partner.is_held &= other.holds != Holds::Task;
        partner.outstanding -= u64::from(other.holds == Holds::NextWait);
        if !partner.is_queued && !partner.is_blocked() {
            partner.is_queued = true;
            self.queue.push_back(peer);
        }
    }

    fn leftovers(&self) -> impl Iterator<Item = (Unmatched, Tag, Holds, u64)> {
        self.channels.iter().flat_map(|(&(from, to, tag), ends)| {
            ends.iter().map(move |&(end, count)| (end.unmatched(from, to), tag, end.holds, count))
        })
    }

    /// The tasks that wait, once none can go on.
    pub fn stuck(&self) -> Vec<Stuck> {
        let mut awaited = BTreeMap::<Task, BTreeSet<Task>>::new();
        for (end, _, holds, _) in self.leftovers() {
            let player = &self.players[end.task as usize];
            if player.is_blocked() && holds == if player.is_held { Holds::Task } else { Holds::NextWait } {
                awaited.entry(end.task).or_default().insert(end.peer);
            }
        }
        let stuck = |(task, peers): (Task, BTreeSet<Task>)| {
            let Event { op, line, .. } = Event::new(task, self.players[task as usize].current.as_ref()?);
            Some(Stuck { task, op, line, waits_for: peers.into_iter().collect() })
        };
        awaited.into_iter().filter_map(stuck).collect()
    }

    pub fn unmatched(&self) -> Vec<Unmatched> {
        let mut counts = self.too_long.clone();
        for (end, _, _, count) in self.leftovers().filter(|(_, tag, ..)| *tag != INTERNAL_TAG) {
            *counts.entry(end).or_default() += count;
        }
        counts.into_iter().map(|(end, count)| Unmatched { count, ..end }).collect()
    }
}

impl End {
    fn unmatched(self, from: Task, to: Task) -> Unmatched {
        let (op, task, peer) =
            if self.direction == Direction::Send { ("send", from, to) } else { ("recv", to, from) };
        Unmatched { line: self.line, task, op, peer, bytes: self.bytes, short_receive_line: None, count: 0 }
    }
}
