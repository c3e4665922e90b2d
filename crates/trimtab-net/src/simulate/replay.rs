//! Simulates a recorded trace: the time between calls is kept, and the communication is priced anew.

use std::collections::BTreeMap;

use trimtab_timeline::Trace;

use super::{Error, Outcome, Settings, Step, Steps, Work, collectives, engine};
use crate::calls::{Call, Calls, Kind, Message};
use crate::model::Model;
use crate::op::Task;

/// The tasks that use a communicator, and the number of collective calls that all of them made.
type Communicators = BTreeMap<i64, (Vec<Task>, usize)>;

pub fn replay(model: &Model, trace: &Trace, settings: Settings) -> Result<Outcome, Error> {
    let Calls { tasks, messages } = Calls::of(trace);
    let communicators = communicators(&tasks);
    if messages.is_empty() && communicators.is_empty() {
        return Err(Error::NothingToReplay);
    }
    let begins_s = |call: &Call| if call.kind == Kind::Init { call.end_s } else { call.start_s };
    let ends_s = |call: &Call| if call.kind == Kind::Finalize { call.start_s } else { call.end_s };
    let start_s =
        tasks.iter().filter_map(|(_, calls)| calls.first().map(begins_s)).fold(f64::INFINITY, f64::min);
    let end_s = tasks.iter().filter_map(|(_, calls)| calls.last().map(ends_s)).fold(start_s, f64::max);

    let (messages, communicators) = (&messages[..], &communicators);
    let lanes = (0..).zip(&tasks).map(|(task, (name, calls))| {
        let mut lane = Lane { task, messages, communicators, collectives: BTreeMap::new(), clock_s: start_s };
        let steps: Steps = Box::new(calls.iter().flat_map(move |call| lane.steps(call)).map(Ok));
        (name.clone(), steps)
    });
    let mut outcome = engine::run(model, lanes.collect(), settings)?;
    outcome.recorded_s = Some(end_s - start_s);
    let unsized_count = messages.iter().filter(|message| message.bytes.is_none()).count();
    if unsized_count > 0 {
        outcome
            .warnings
            .push(format!("messages without a size in the trace, taken as empty: {unsized_count}"));
    }
    Ok(outcome)
}

fn communicators(tasks: &[(String, Vec<Call>)]) -> Communicators {
    let mut communicators = Communicators::new();
    for (task, (_, calls)) in (0..).zip(tasks) {
        let mut counts = BTreeMap::new();
        for call in calls {
            if let Kind::Collective { communicator, .. } = call.kind {
                *counts.entry(communicator).or_insert(0) += 1;
            }
        }
        for (communicator, count) in counts {
            let (members, common) = communicators.entry(communicator).or_insert((Vec::new(), count));
            members.push(task);
            *common = count.min(*common);
        }
    }
    communicators
}

struct Lane<'a> {
    task: Task,
    messages: &'a [Message],
    communicators: &'a Communicators,
    /// How many it has made on each communicator.
    collectives: BTreeMap<i64, usize>,
    /// How far into the recording it has come.
    clock_s: f64,
}

impl Lane<'_> {
    fn steps(&mut self, call: &Call) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut push = |label, work| steps.push(Step { work, label, line: None });
        let seconds = if call.kind == Kind::Init { call.end_s } else { call.start_s } - self.clock_s;
        if seconds > 0.0 {
            push("compute", Work::Busy { seconds });
        }
        self.clock_s = self.clock_s.max(call.end_s);

        // The trace has paired the messages already, so each gets a tag of its own.
        let blocks = call.kind == Kind::Send;
        for &index in &call.sent {
            let Message { to, bytes, .. } = self.messages[index];
            let work = Work::Send { to: to as Task, tag: index as u64, bytes: bytes.unwrap_or(0), blocks };
            push(if blocks { "send" } else { "isend" }, work);
        }
        let blocks = call.kind != Kind::Wait;
        for &index in &call.received {
            push("recv", Work::Recv { from: self.messages[index].from as Task, tag: index as u64, blocks });
        }
        match call.kind {
            Kind::Wait => push("wait", Work::Wait),
            Kind::Collective { communicator, bytes } => {
                let (members, common) = &self.communicators[&communicator];
                let made = self.collectives.entry(communicator).or_insert(0);
                *made += 1;
                if *made <= *common {
                    collectives::exchange(self.task, members, bytes)
                        .into_iter()
                        .for_each(|it| push("collective", it));
                }
            }
            _ => {}
        }
        steps
    }
}
