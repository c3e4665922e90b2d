//! Draws a simulation like a recorded trace: a lane per task, a state per step and an arrow per message.

use foldhash::HashMap;
use trimtab_timeline::{Builder, ContainerId, Endpoint, Extra, Field, Link, Seconds, State, Trace, TrackId};

use super::wire::Message;
use super::{Error, Step, Work};
use crate::op::Task;

const MAX_STEPS: usize = 20_000_000;

/// A message that has been paired with a receive. Its arrow ends where the step that completes it does.
struct Arrow {
    from: Task,
    bytes: u64,
    sent_s: f64,
    arrives_s: f64,
}

struct Lane {
    container: ContainerId,
    states: TrackId<State>,
    /// For receives that do not block, and for the one that does.
    arrows: [Vec<Arrow>; 2],
}

pub struct Picture {
    builder: Builder,
    lanes: Vec<Lane>,
    links: TrackId<Link>,
    sizes: HashMap<u64, Extra>,
    steps: usize,
}

impl Picture {
    pub fn new(names: &[String]) -> Picture {
        let mut builder = Builder::new();
        let lane = |name: &String| {
            let container = builder.container(ContainerId::ROOT, "Task", name, Seconds(0.0));
            Lane { container, states: builder.states(container, "Predicted"), arrows: Default::default() }
        };
        let lanes = names.iter().map(lane).collect();
        let links = builder.links(ContainerId::ROOT, "Message");
        Picture { builder, lanes, links, sizes: HashMap::default(), steps: 0 }
    }

    pub fn message(
        &mut self,
        &Message { from, to, bytes, sent_s, .. }: &Message,
        arrives_s: f64,
        blocks: bool,
    ) {
        self.lanes[to as usize].arrows[usize::from(blocks)].push(Arrow { from, bytes, sent_s, arrives_s });
    }

    pub fn step(&mut self, task: Task, step: Step, start_s: f64, end_s: f64) -> Result<(), Error> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(Error::TooLarge { limit: MAX_STEPS, what: "steps are too many for a timeline" });
        }
        let lane = &mut self.lanes[task as usize];
        if end_s > start_s {
            self.builder.state(lane.states, Seconds(start_s), Seconds(end_s), step.label, Extra::NONE);
        }
        let arrows = std::mem::take(&mut lane.arrows[usize::from(step.work != Work::Wait)]);
        arrows.iter().for_each(|arrow| self.arrow(arrow, task, end_s));
        Ok(())
    }

    fn arrow(&mut self, arrow: &Arrow, to: Task, end_s: f64) {
        let end = |task: Task, time_s| Endpoint {
            container: self.lanes[task as usize].container,
            time: Seconds(time_s),
        };
        let size = || self.builder.extra([("Size", Field::Int(arrow.bytes.try_into().unwrap_or(i64::MAX)))]);
        let extra = *self.sizes.entry(arrow.bytes).or_insert_with(size);
        self.builder.link(self.links, end(arrow.from, arrow.sent_s), end(to, end_s), "message", extra);
    }

    pub fn finish(mut self) -> Trace {
        for task in 0..self.lanes.len() {
            let never_awaited = std::mem::take(&mut self.lanes[task].arrows[0]);
            never_awaited.iter().for_each(|arrow| self.arrow(arrow, task as Task, arrow.arrives_s));
        }
        self.builder.finish()
    }
}
