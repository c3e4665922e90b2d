//! Closes what is open and puts every track in order.

use super::{Builder, Change, OPEN};
use crate::model::{ContainerId, Sample, Seconds, Trace};

impl Builder {
    /// Ends the trace at the latest time in it.
    pub fn finish(self) -> Trace {
        self.finish_at(Seconds(f64::NEG_INFINITY))
    }

    /// Ends the trace at `end`, or at the latest time in it if that is later.
    pub fn finish_at(self, end: Seconds) -> Trace {
        let Builder { mut trace, stacks, changes, .. } = self;
        for (track, changes) in trace.variables.iter_mut().zip(changes) {
            track.items = samples(changes);
        }
        trace.events.iter_mut().for_each(|track| sort_by_time(&mut track.items, |event| event.time));
        trace.links.iter_mut().for_each(|track| sort_by_time(&mut track.items, |link| link.start));

        let mut latest: Vec<Seconds> = trace.containers.iter().map(|container| container.start).collect();
        latest[0] = end;
        for (track, stack) in trace.states.iter().zip(&stacks) {
            latest[track.container.index()] = latest[track.container.index()].max(stack.latest());
        }
        instants(&trace, |container, time| latest[container.index()] = latest[container.index()].max(time));
        end_containers(&mut trace, latest);
        for (track, stack) in trace.states.iter_mut().zip(&stacks) {
            stack.finish(&mut track.items, trace.containers[track.container.index()].end);
        }

        let created = trace.containers.iter().skip(1).map(|container| container.start);
        let entered = trace.states.iter().filter_map(|track| Some(track.items.first()?.start));
        let mut start = created.chain(entered).fold(trace.end(), Seconds::min);
        instants(&trace, |_, time| start = start.min(time));
        trace.start = start;

        trace.states.retain(|track| !track.items.is_empty());
        trace.variables.retain(|track| !track.items.is_empty());
        trace.events.retain(|track| !track.items.is_empty());
        trace.links.retain(|track| !track.items.is_empty());
        trace
    }
}

/// Visits the first and last time of each track of samples or events, and both ends of each link.
fn instants(trace: &Trace, mut visit: impl FnMut(ContainerId, Seconds)) {
    fn ends<T>(items: &[T]) -> impl Iterator<Item = &T> {
        items.first().into_iter().chain(items.last())
    }
    for track in &trace.variables {
        ends(&track.items).for_each(|sample| visit(track.container, sample.time));
    }
    for track in &trace.events {
        ends(&track.items).for_each(|event| visit(track.container, event.time));
    }
    for track in &trace.links {
        for link in &track.items {
            visit(track.container, link.start);
            visit(track.container, link.end);
        }
    }
}

/// A container outlasts all that it holds; one that was never ended lasts as long as its parent.
fn end_containers(trace: &mut Trace, mut latest: Vec<Seconds>) {
    for (index, container) in trace.containers.iter_mut().enumerate().rev() {
        if container.end != OPEN {
            container.end = container.end.max(latest[index]);
            latest[index] = container.end;
        }
        latest[container.parent.index()] = latest[container.parent.index()].max(latest[index]);
    }
    trace.containers[0].end = if latest[0].0.is_finite() { latest[0] } else { Seconds(0.0) };
    for index in 1..trace.containers.len() {
        if trace.containers[index].end == OPEN {
            trace.containers[index].end = trace.container(trace.containers[index].parent).end;
        }
    }
}

/// A stable sort. Links come in the order of their ends, so most items are only a few places off, and
/// insertion puts those right in linear time and no memory. It gives way once it has moved too much.
fn sort_by_time<T>(items: &mut [T], time: impl Fn(&T) -> Seconds) {
    const MOVES_PER_ITEM: usize = 32;
    let mut moves = 0;
    for at in 1..items.len() {
        let own = time(&items[at]);
        let later = items[..at].iter().rev().take_while(|item| time(item) > own).count();
        items[at - later..=at].rotate_right(1);
        moves += later;
        if moves > MOVES_PER_ITEM * (at + 1000) {
            return items.sort_by(|a, b| time(a).total_cmp(&time(b)));
        }
    }
}

/// Applies the changes in order of time. Those at one instant make one sample.
fn samples(mut changes: Vec<Change>) -> Vec<Sample> {
    sort_by_time(&mut changes, |change| change.time);
    let mut value = 0.0;
    let apply = |change: Change| {
        value = if change.relative { value + change.value } else { change.value };
        Sample { time: change.time, value, extra: change.extra }
    };
    let mut samples: Vec<Sample> = changes.into_iter().map(apply).collect();
    samples.dedup_by(|later, kept| {
        let same_instant = later.time == kept.time;
        if same_instant {
            kept.value = later.value;
        }
        same_instant
    });
    samples
}
