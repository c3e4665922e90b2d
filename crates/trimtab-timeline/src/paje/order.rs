//! Replays a trace as single steps in order of time, which is how Paje stores it.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::iter;

use crate::model::{ContainerId, Event, Link, Sample, Seconds, State, Trace, Track};

pub(super) enum Step<'a> {
    Create(ContainerId),
    Destroy(ContainerId),
    Push(&'a Track<State>, &'a State),
    Pop(&'a Track<State>),
    Set(&'a Track<Sample>, &'a Sample),
    Event(&'a Track<Event>, &'a Event),
    /// With a number that no other link has.
    StartLink(&'a Track<Link>, &'a Link, usize),
    EndLink(&'a Track<Link>, &'a Link, usize),
}

type Source<'a> = Box<dyn Iterator<Item = (Seconds, Step<'a>)> + 'a>;

/// A source's next step. At one instant, the source that was listed first goes first.
struct Next<'a> {
    time: Seconds,
    source: usize,
    step: Step<'a>,
}

impl Ord for Next<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.time.total_cmp(&self.time).then(other.source.cmp(&self.source))
    }
}

impl PartialOrd for Next<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Next<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Next<'_> {}

pub(super) fn steps(trace: &Trace) -> impl Iterator<Item = (Seconds, Step<'_>)> {
    let mut sources = sources(trace);
    let mut heap = BinaryHeap::new();
    for (source, steps) in sources.iter_mut().enumerate() {
        heap.extend(steps.next().map(|(time, step)| Next { time, source, step }));
    }
    iter::from_fn(move || {
        let mut top = heap.peek_mut()?;
        let source = top.source;
        let taken = match sources[source].next() {
            Some((time, step)) => std::mem::replace(&mut *top, Next { time, source, step }),
            None => PeekMut::pop(top),
        };
        Some((taken.time, taken.step))
    })
}

fn sorted<'a>(mut steps: Vec<(Seconds, Step<'a>)>) -> Source<'a> {
    steps.sort_by(|a, b| a.0.total_cmp(&b.0));
    Box::new(steps.into_iter())
}

fn sources(trace: &Trace) -> Vec<Source<'_>> {
    let needed = first_uses(trace);
    let created = trace.containers().skip(1).map(|(id, _)| (needed[id.index()], Step::Create(id)));
    let mut sources = vec![sorted(created.collect())];
    for track in &trace.states {
        sources.push(Box::new(pushes_and_pops(track)));
    }
    for track in &trace.variables {
        sources.push(Box::new(track.items.iter().map(move |sample| (sample.time, Step::Set(track, sample)))));
    }
    for track in &trace.events {
        sources.push(Box::new(track.items.iter().map(move |event| (event.time, Step::Event(track, event)))));
    }
    let mut numbered = 0;
    for track in &trace.links {
        let (links, base) = (&track.items, numbered);
        numbered += links.len();
        let start = move |at: usize| (links[at].start, Step::StartLink(track, &links[at], base + at));
        let end = move |at: usize| (links[at].end, Step::EndLink(track, &links[at], base + at));
        let mut by_end: Vec<usize> = (0..links.len()).collect();
        by_end.sort_by(|&a, &b| links[a].end.total_cmp(&links[b].end));
        sources.push(Box::new((0..links.len()).map(start)));
        sources.push(Box::new(by_end.into_iter().map(end)));
    }
    let mut destroyed: Vec<_> =
        trace.containers().skip(1).map(|(id, it)| (it.end, Step::Destroy(id))).collect();
    destroyed.reverse();
    sources.push(sorted(destroyed));
    sources
}

/// When each container has to exist: at its start, or earlier if something names it earlier.
fn first_uses(trace: &Trace) -> Vec<Seconds> {
    let mut needed: Vec<Seconds> = trace.containers.iter().map(|container| container.start).collect();
    let mut need = |id: ContainerId, time: Seconds| needed[id.index()] = needed[id.index()].min(time);
    trace.states.iter().for_each(|track| need(track.container, track.items[0].start));
    trace.variables.iter().for_each(|track| need(track.container, track.items[0].time));
    trace.events.iter().for_each(|track| need(track.container, track.items[0].time));
    for track in &trace.links {
        for link in &track.items {
            need(track.container, link.start.min(link.end));
            need(link.from, link.start);
            need(link.to, link.end);
        }
    }
    for (index, container) in trace.containers.iter().enumerate().rev() {
        needed[container.parent.index()] = needed[container.parent.index()].min(needed[index]);
    }
    needed
}

pub(super) fn pushes_and_pops(track: &Track<State>) -> impl Iterator<Item = (Seconds, Step<'_>)> {
    let mut states = track.items.iter().peekable();
    let mut ends: Vec<Seconds> = Vec::new();
    iter::from_fn(move || match states.next_if(|state| state.depth as usize >= ends.len()) {
        Some(state) => {
            ends.push(state.end);
            Some((state.start, Step::Push(track, state)))
        }
        None => Some((ends.pop()?, Step::Pop(track))),
    })
}
