//! Runs every task's steps in the order of time.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::costs::Costs;
use super::picture::Picture;
use super::queue::Queue;
use super::wire::{MessageId, Wire};
use super::{Error, Outcome, Settings, Step, Steps, Tag, Work};
use crate::model::Model;
use crate::op::Task;

const MAX_OPEN: usize = 10_000_000;
const MOST_NAMED_IN_DEADLOCK: usize = 8;

/// What one channel and tag hold that has no partner yet.
enum Unmatched {
    Messages {
        first: MessageId,
        last: MessageId,
    },
    /// Receives are served in order, and only the last can be one that blocks.
    Receives {
        unblocking: u64,
        blocking: bool,
    },
}

/// Operations that a task waits for, or will.
#[derive(Clone, Copy, Default)]
struct Awaited {
    open: u64,
    latest_s: f64,
    /// What receiving the messages costs, once the task attends to them.
    overhead_s: f64,
}

struct Runner<'a> {
    steps: Steps<'a>,
    /// The step that it is in, since when, and when its own part of it is over.
    current: Option<(Step, f64, f64)>,
    unblocking: Awaited,
    blocking: Awaited,
    is_blocked: bool,
    end_s: f64,
}

struct Engine<'a> {
    runners: Vec<Runner<'a>>,
    ready: Queue<Task>,
    wire: Wire<'a>,
    unmatched: HashMap<(Task, Task, Tag), Unmatched>,
    picture: Option<Picture>,
    messages: u64,
    bytes: u64,
}

pub fn run<'a>(
    model: &'a Model,
    tasks: Vec<(String, Steps<'a>)>,
    settings: Settings,
) -> Result<Outcome, Error> {
    let (names, steps): (Vec<String>, Vec<Steps>) = tasks.into_iter().unzip();
    let count = names.len() as u32;
    let hosts = settings.hosts.map_or(count, |hosts| hosts.get().min(count));
    let runner = |steps| {
        let (unblocking, blocking) = Default::default();
        Runner { steps, current: None, unblocking, blocking, is_blocked: false, end_s: 0.0 }
    };
    let mut engine = Engine {
        runners: steps.into_iter().map(runner).collect(),
        ready: Queue::new(),
        wire: Wire::new(Costs::new(model, settings.noise_seed)?, hosts),
        unmatched: HashMap::default(),
        picture: settings.draw_timeline.then(|| Picture::new(&names)),
        messages: 0,
        bytes: 0,
    };
    (0..count).for_each(|task| engine.ready.push(0.0, task));
    engine.run_to_end()?;
    engine.outcome(&names)
}

impl Engine<'_> {
    fn run_to_end(&mut self) -> Result<(), Error> {
        let mut now_s = 0.0;
        loop {
            let task_s = self.ready.peek().map_or(f64::INFINITY, |(due_s, _)| due_s);
            let mut flow_s = self.wire.flows.next_end_s();
            if task_s > now_s && flow_s.is_some_and(|flow_s| flow_s > now_s) {
                self.wire.flows.settle(now_s);
                flow_s = self.wire.flows.next_end_s();
            }
            if let Some(flow_s) = flow_s.filter(|&flow_s| flow_s <= task_s) {
                now_s = flow_s;
                self.end_flow(now_s);
            } else if let Some((due_s, task)) = self.ready.pop() {
                now_s = due_s;
                self.step(now_s, task)?;
            } else {
                return Ok(());
            }
        }
    }

    fn step(&mut self, now_s: f64, task: Task) -> Result<(), Error> {
        let runner = &mut self.runners[task as usize];
        if let (Some((step, since_s, _)), Some(picture)) = (runner.current.take(), &mut self.picture) {
            picture.step(task, step, since_s, now_s)?;
        }
        runner.end_s = now_s;
        let Some(step) = runner.steps.next().transpose()? else { return Ok(()) };
        let own_s = match step.work {
            Work::Send { to: peer, .. } | Work::Recv { from: peer, .. }
                if peer as usize >= self.runners.len() =>
            {
                return Err(Error::NoSuchTask(peer));
            }
            Work::Send { to, tag, bytes, blocks } => self.send(now_s, (task, to, tag), bytes, blocks),
            Work::Recv { from, tag, blocks } => {
                self.recv((from, task, tag), blocks);
                0.0
            }
            Work::Wait => 0.0,
            Work::Busy { seconds } => seconds,
        };
        if self.wire.messages.len().max(self.unmatched.len()) > MAX_OPEN {
            return Err(Error::TooLarge { limit: MAX_OPEN, what: "messages are under way at once" });
        }
        let runner = &mut self.runners[task as usize];
        (runner.current, runner.is_blocked) = (Some((step, now_s, now_s + own_s)), true);
        self.resume(task);
        Ok(())
    }

    /// Schedules a blocked task's next step, if all that it waits for has a known end.
    fn resume(&mut self, task: Task) {
        let runner = &mut self.runners[task as usize];
        let Some((step, _, free_s)) = runner.current.filter(|_| runner.is_blocked) else { return };
        let awaited = if step.work == Work::Wait { &mut runner.unblocking } else { &mut runner.blocking };
        if awaited.open == 0 {
            let Awaited { latest_s, overhead_s, .. } = std::mem::take(awaited);
            runner.is_blocked = false;
            self.ready.push(latest_s.max(free_s + overhead_s), task);
        }
    }

    fn awaited(&mut self, task: Task, blocks: bool) -> &mut Awaited {
        let runner = &mut self.runners[task as usize];
        if blocks { &mut runner.blocking } else { &mut runner.unblocking }
    }

    fn complete(&mut self, task: Task, blocks: bool, at_s: f64, overhead_s: f64) {
        let awaited = self.awaited(task, blocks);
        awaited.open -= 1;
        awaited.latest_s = awaited.latest_s.max(at_s);
        awaited.overhead_s += overhead_s;
        self.resume(task);
    }

    fn send(&mut self, now_s: f64, key @ (from, to, _): (Task, Task, Tag), bytes: u64, blocks: bool) -> f64 {
        (self.messages, self.bytes) = (self.messages + 1, self.bytes.saturating_add(bytes));
        let (id, call_s) = self.wire.send(now_s, from, to, bytes, blocks);
        if self.wire.messages.items[id as usize].sender.is_some() {
            self.awaited(from, blocks).open += 1;
        }
        match self.unmatched.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert(Unmatched::Messages { first: id, last: id })),
            Entry::Occupied(mut entry) => match entry.get_mut() {
                Unmatched::Messages { last, .. } => {
                    self.wire.messages.items[std::mem::replace(last, id) as usize].next_unmatched = Some(id);
                }
                Unmatched::Receives { unblocking, blocking } => {
                    let receive_blocks = *unblocking == 0;
                    *unblocking = unblocking.saturating_sub(1);
                    if receive_blocks || (*unblocking == 0 && !*blocking) {
                        entry.remove();
                    }
                    self.pair(id, receive_blocks);
                }
            },
        }
        call_s
    }

    fn recv(&mut self, key @ (_, to, _): (Task, Task, Tag), blocks: bool) {
        self.awaited(to, blocks).open += 1;
        match self.unmatched.entry(key).or_insert(Unmatched::Receives { unblocking: 0, blocking: false }) {
            Unmatched::Receives { blocking, .. } if blocks => *blocking = true,
            Unmatched::Receives { unblocking, .. } => *unblocking += 1,
            Unmatched::Messages { first, .. } => {
                let id = *first;
                match self.wire.messages.items[id as usize].next_unmatched {
                    Some(next) => *first = next,
                    None => drop(self.unmatched.remove(&key)),
                }
                self.pair(id, blocks);
            }
        }
    }

    fn pair(&mut self, id: MessageId, receive_blocks: bool) {
        self.wire.messages.items[id as usize].receiver = Some(receive_blocks);
        self.deliver(id);
    }

    /// Completes a message's receive, once it has one and its arrival is known.
    fn deliver(&mut self, id: MessageId) {
        let message = &self.wire.messages.items[id as usize];
        let (Some(arrives_s), Some(blocks)) = (message.arrives_s, message.receiver) else { return };
        if let Some(picture) = &mut self.picture {
            picture.message(message, arrives_s, blocks);
        }
        // A large message goes straight into a buffer that was posted for it.
        let overhead_s = if message.is_large && !blocks { 0.0 } else { message.recv_s };
        self.complete(message.to, blocks, arrives_s, overhead_s);
        self.wire.messages.release(id);
    }

    fn end_flow(&mut self, now_s: f64) {
        let Some(ended) = self.wire.end_flow(now_s) else { return };
        for id in std::iter::once(ended.arrived).chain(ended.buffered) {
            let message = &mut self.wire.messages.items[id as usize];
            if let (from, Some(blocks)) = (message.from, message.sender.take()) {
                self.complete(from, blocks, now_s, 0.0);
            }
        }
        self.deliver(ended.arrived);
    }

    fn deadlock(&self, names: &[String]) -> Option<Error> {
        let blocked: Vec<_> = (0..).zip(&self.runners).filter(|(_, runner)| runner.is_blocked).collect();
        let describe = |&(task, runner): &(Task, &Runner)| {
            let (step, ..) = runner.current?;
            let open = self
                .unmatched
                .iter()
                .filter(|(key, it)| key.1 == task && matches!(it, Unmatched::Receives { .. }));
            let peer = if let Work::Recv { from, .. } = step.work {
                from
            } else {
                open.map(|(key, _)| key.0).min()?
            };
            let line = step.line.map(|line| format!(" on line {line}")).unwrap_or_default();
            Some(format!("{} waits for {}{line}", names[task as usize], names[peer as usize]))
        };
        let mut waits: Vec<String> =
            blocked.iter().take(MOST_NAMED_IN_DEADLOCK).filter_map(describe).collect();
        if blocked.len() > waits.len() {
            waits.push(format!("{} more wait", blocked.len() - waits.len()));
        }
        (!blocked.is_empty()).then(|| Error::Deadlock(waits.join("; ")))
    }

    fn outcome(self, names: &[String]) -> Result<Outcome, Error> {
        if let Some(deadlock) = self.deadlock(names) {
            return Err(deadlock);
        }
        let mut warnings = Vec::new();
        if self.wire.messages.len() > 0 {
            warnings.push(format!("messages that are never received: {}", self.wire.messages.len()));
        }
        if self.wire.flows.was_approximate {
            warnings.push(
                "so many flows compete that their shares were updated in groups, not at each change".into(),
            );
        }
        let task_end_s: Vec<f64> = self.runners.iter().map(|runner| runner.end_s).collect();
        Ok(Outcome {
            predicted_s: task_end_s.iter().copied().fold(0.0, f64::max),
            recorded_s: None,
            tasks: names.len(),
            messages: self.messages,
            bytes: self.bytes,
            task_end_s,
            warnings,
            timeline: self.picture.map(Picture::finish),
        })
    }
}
