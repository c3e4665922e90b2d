//! The lines that `pj_dump` prints.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use super::number::{fixed, general};
use crate::model::{ContainerId, Event, Extra, Field, Link, Sample, Seconds, State, Trace, Track, TypeId};

const FLUSH_BYTES: usize = 1 << 16;

#[derive(Clone, Debug)]
pub struct Options {
    pub decimals: usize,
    pub extra_fields: bool,
    pub header: bool,
    /// Cuts a state where another is pushed on it, and starts it again when that one is popped.
    pub flatten: bool,
    pub start: Option<Seconds>,
    pub end: Option<Seconds>,
    /// Prints the trace as if it had ended here.
    pub stop_at: Option<Seconds>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            decimals: 6,
            extra_fields: false,
            header: false,
            flatten: false,
            start: None,
            end: None,
            stop_at: None,
        }
    }
}

/// Writes each container, followed by its items.
///
/// Of a track's items that start at the trace's last instant, `pj_dump` prints only the first unless it is
/// given a later end. So does this, and returns how many that left out.
pub fn write(trace: &Trace, options: &Options, out: impl Write) -> io::Result<usize> {
    let stop = options.stop_at.unwrap_or(Seconds(f64::INFINITY));
    let mut dump =
        Dump { trace, options, stop, left_out: 0, buffer: Vec::with_capacity(2 * FLUSH_BYTES), out };
    if options.header {
        dump.header()?;
    }
    let (links, states) = (by_container(trace, &trace.links), by_container(trace, &trace.states));
    let (variables, events) = (by_container(trace, &trace.variables), by_container(trace, &trace.events));
    for (id, _) in trace.containers().filter(|(id, it)| *id == ContainerId::ROOT || it.start <= stop) {
        dump.container(id)?;
        links[id.index()].iter().try_for_each(|track| dump.links(track))?;
        states[id.index()].iter().try_for_each(|track| dump.states(track))?;
        variables[id.index()].iter().try_for_each(|track| dump.variable(track))?;
        events[id.index()].iter().try_for_each(|track| dump.events(track))?;
    }
    dump.out.write_all(&dump.buffer)?;
    dump.out.flush()?;
    Ok(dump.left_out)
}

fn by_container<'a, T>(trace: &Trace, tracks: &'a [Track<T>]) -> Vec<Vec<&'a Track<T>>> {
    let mut grouped = vec![Vec::new(); trace.containers.len()];
    tracks.iter().for_each(|track| grouped[track.container.index()].push(track));
    grouped
}

/// Bisects as C++ does, so that the answer is `pj_dump`'s even where the items are not sorted.
fn bisect(count: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut first, mut length) = (0, count);
    while length > 0 {
        let half = length / 2;
        (first, length) =
            if is_before(first + half) { (first + half + 1, length - half - 1) } else { (first, half) };
    }
    first
}

/// The stretches in which each state is the innermost.
fn flattened(states: &[State]) -> Vec<State> {
    let (mut pieces, mut open) = (Vec::new(), Vec::<State>::new());
    for next in states.iter().map(Some).chain([None]) {
        while let Some(ended) = open.pop_if(|top| next.is_none_or(|next| top.depth >= next.depth)) {
            pieces.push(ended);
            if let Some(outer) = open.last_mut() {
                outer.start = ended.end;
            }
        }
        if let Some(next) = next {
            pieces.extend(open.last().map(|&outer| State { end: next.start, ..outer }));
            open.push(*next);
        }
    }
    pieces
}

struct Dump<'a, W> {
    trace: &'a Trace,
    options: &'a Options,
    stop: Seconds,
    left_out: usize,
    buffer: Vec<u8>,
    out: W,
}

impl<'a, W: Write> Dump<'a, W> {
    /// The items from the last that starts before the window to the first that starts at its end or later.
    fn window(&mut self, count: usize, start_of: impl Fn(usize) -> Seconds) -> Range<usize> {
        let first = self.options.start.map_or(0, |start| bisect(count, |at| start_of(at) < start));
        let end = self.options.end.unwrap_or(self.trace.end());
        let last = count.min(bisect(count, |at| start_of(at) < end) + 1);
        if self.options.end.is_none() {
            self.left_out += count - last;
        }
        first.saturating_sub(1)..last
    }

    fn text(&mut self, text: &str) {
        self.buffer.extend_from_slice(b", ");
        self.buffer.extend_from_slice(text.as_bytes());
    }

    fn number(&mut self, value: f64) {
        self.buffer.extend_from_slice(b", ");
        fixed(&mut self.buffer, value, self.options.decimals);
    }

    fn period(&mut self, prefix: &str, start: Seconds, end: Seconds) {
        let end = end.min(self.stop);
        self.buffer.extend_from_slice(prefix.as_bytes());
        [start, end, end - start].into_iter().for_each(|time| self.number(time.0));
    }

    fn prefix(&self, kind: &str, container: ContainerId, type_id: TypeId) -> String {
        format!("{kind}, {}, {}", self.trace.container_name(container), self.trace.type_name(type_id))
    }

    /// `pj_dump` knows the fields of a place in the source, and so never prints them.
    fn fields(&self, extra: Extra) -> impl Iterator<Item = (&'a str, Field<'a>)> + use<'a, W> {
        let extra = if self.options.extra_fields { extra } else { Extra::NONE };
        self.trace.fields(extra).filter(|(name, _)| !matches!(*name, "File" | "Line"))
    }

    fn end_line(&mut self, extra: Extra) -> io::Result<()> {
        for (_, value) in self.fields(extra) {
            match value {
                Field::Int(number) => self.text(itoa::Buffer::new().format(number)),
                Field::Text(text) => self.text(text),
            }
        }
        self.buffer.push(b'\n');
        if self.buffer.len() >= FLUSH_BYTES {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn header(&mut self) -> io::Result<()> {
        fn first<T>(tracks: &[Track<T>], extra: fn(&T) -> Extra) -> Option<Extra> {
            tracks.first()?.items.first().map(extra)
        }
        let trace = self.trace;
        // The header of links leaves out their key, as it does in `pj_dump`.
        let headers = [
            ("Container, Parent, Type, Start, End, Duration, Name", Some(Extra::NONE)),
            (
                "Link, Container, Type, Start, End, Duration, Value, StartContainer, EndContainer",
                first(&trace.links, |link| link.extra),
            ),
            (
                "State, Container, Type, Start, End, Duration, Imbrication, Value",
                first(&trace.states, |it| it.extra),
            ),
            (
                "Variable, Container, Type, Start, End, Duration, Value",
                first(&trace.variables, |it| it.extra),
            ),
            ("Event, Container, Type, Time, Value", first(&trace.events, |event| event.extra)),
        ];
        for (columns, extra) in headers.into_iter().filter_map(|(columns, extra)| Some((columns, extra?))) {
            self.buffer.extend_from_slice(columns.as_bytes());
            self.fields(extra).for_each(|(name, _)| self.text(name));
            self.end_line(Extra::NONE)?;
        }
        Ok(())
    }

    fn container(&mut self, id: ContainerId) -> io::Result<()> {
        let it = self.trace.container(id);
        let end = it.end.min(self.stop);
        self.buffer.extend(self.prefix("Container", it.parent, it.type_id).bytes());
        [it.start, end, end - it.start].into_iter().for_each(|time| self.text(&general(time.0)));
        self.text(self.trace.text(it.name));
        self.end_line(it.extra)
    }

    fn states(&mut self, track: &Track<State>) -> io::Result<()> {
        let prefix = self.prefix("State", track.container, track.type_id);
        let states =
            if self.options.flatten { Cow::Owned(flattened(&track.items)) } else { Cow::from(&track.items) };
        let states = &states[..states.partition_point(|state| state.start <= self.stop)];
        let mut depths: Vec<Vec<u8>> = Vec::new();
        for state in self.window(states.len(), |at| states[at].start).map(|at| &states[at]) {
            self.period(&prefix, state.start, state.end);
            while depths.len() <= state.depth as usize {
                let mut text = b", ".to_vec();
                fixed(&mut text, depths.len() as f64, self.options.decimals);
                depths.push(text);
            }
            self.buffer.extend_from_slice(&depths[state.depth as usize]);
            self.text(self.trace.text(state.value));
            self.end_line(state.extra)?;
        }
        Ok(())
    }

    fn variable(&mut self, track: &Track<Sample>) -> io::Result<()> {
        let prefix = self.prefix("Variable", track.container, track.type_id);
        let samples = &track.items[..track.items.partition_point(|sample| sample.time <= self.stop)];
        let last = self.trace.container(track.container).end;
        let span = |at: usize| (samples[at].time, samples.get(at + 1).map_or(last, |next| next.time));
        for at in self.window(samples.len(), |at| samples[at].time) {
            self.period(&prefix, span(at).0, span(at).1);
            self.number(samples[at].value);
            self.end_line(samples[at].extra)?;
        }
        Ok(())
    }

    fn events(&mut self, track: &Track<Event>) -> io::Result<()> {
        let prefix = self.prefix("Event", track.container, track.type_id);
        let events = &track.items[..track.items.partition_point(|event| event.time <= self.stop)];
        for event in self.window(events.len(), |at| events[at].time).map(|at| &events[at]) {
            self.buffer.extend_from_slice(prefix.as_bytes());
            self.number(event.time.0);
            self.text(self.trace.text(event.value));
            self.end_line(event.extra)?;
        }
        Ok(())
    }

    fn links(&mut self, track: &Track<Link>) -> io::Result<()> {
        let (trace, prefix) = (self.trace, self.prefix("Link", track.container, track.type_id));
        let completed = |link: &Link| link.start.max(link.end);
        let mut links: Vec<(usize, &Link)> = track.items.iter().enumerate().collect();
        links.retain(|(_, link)| completed(link) <= self.stop);
        // `pj_dump` holds links in the order of their completion, which matters only where it cuts.
        let reaches_end = links.last().is_some_and(|(_, link)| link.start >= trace.end());
        if reaches_end || self.options.start.or(self.options.end).is_some() {
            links.sort_by(|a, b| completed(a.1).total_cmp(&completed(b.1)));
        }
        for (number, link) in self.window(links.len(), |at| links[at].1.start).map(|at| links[at]) {
            self.period(&prefix, link.start, link.end);
            self.text(trace.text(link.value));
            self.text(trace.container_name(link.from));
            self.text(trace.container_name(link.to));
            match trace.text(link.key) {
                "" => self.text(itoa::Buffer::new().format(number)),
                key => self.text(key),
            }
            self.end_line(link.extra)?;
        }
        Ok(())
    }
}
