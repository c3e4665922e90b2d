//! The JSON trace-event format, which Perfetto and Chrome's tracing page open.
//!
//! A container is a process, and each of its tracks of states or events is a thread.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::model::{ContainerId, Extra, Field, Seconds, Trace, Track};

#[derive(Default, Serialize)]
struct Record<'a> {
    /// The phase: what kind of record this is.
    ph: &'static str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: usize,
    tid: usize,
    /// Microseconds.
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    /// What pairs the two ends of a flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<usize>,
    /// "e" binds the end of a flow to the slice around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    bp: Option<&'static str>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    args: Map<String, Value>,
}

pub fn write(trace: &Trace, out: impl Write) -> io::Result<()> {
    let out = BufWriter::with_capacity(1 << 16, out);
    let mut writer = Writer { trace, out, records: 0, threads: 0, first_thread: HashMap::new() };
    write!(writer.out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    writer.processes()?;
    writer.slices()?;
    writer.counters()?;
    writer.flows()?;
    writeln!(writer.out, "\n]}}")?;
    writer.out.flush()
}

fn one(name: &str, value: impl Into<Value>) -> Map<String, Value> {
    Map::from_iter([(name.to_owned(), value.into())])
}

struct Writer<'a, W: Write> {
    trace: &'a Trace,
    out: BufWriter<W>,
    records: usize,
    threads: usize,
    /// Where a container's flows start and end.
    first_thread: HashMap<ContainerId, usize>,
}

impl<'a, W: Write> Writer<'a, W> {
    fn emit(&mut self, record: &Record) -> io::Result<()> {
        self.out.write_all(if self.records == 0 { b"\n" } else { b",\n" })?;
        self.records += 1;
        Ok(serde_json::to_writer(&mut self.out, record)?)
    }

    /// Whole nanoseconds, so that a slice's start plus its length never passes its parent's end.
    /// Perfetto drops negative times, so a trace that has them is moved.
    fn nanos(&self, time: Seconds) -> f64 {
        ((time - self.trace.start().min(Seconds(0.0))).0 * 1e9).round()
    }

    fn at(
        &self,
        ph: &'static str,
        name: &'a str,
        container: ContainerId,
        tid: usize,
        time: Seconds,
    ) -> Record<'a> {
        // Process 0 is the kernel's.
        Record { ph, name, pid: container.index() + 1, tid, ts: self.nanos(time) / 1e3, ..Record::default() }
    }

    fn args(&self, extra: Extra) -> Map<String, Value> {
        let value = |field| match field {
            Field::Int(number) => Value::from(number),
            Field::Text(text) => Value::from(text),
        };
        self.trace.fields(extra).map(|(name, field)| (name.to_owned(), value(field))).collect()
    }

    fn describe(
        &mut self,
        what: &'a str,
        container: ContainerId,
        tid: usize,
        args: Map<String, Value>,
    ) -> io::Result<()> {
        self.emit(&Record { args, ..self.at("M", what, container, tid, self.trace.start()) })
    }

    fn processes(&mut self) -> io::Result<()> {
        for (id, _) in self.trace.containers() {
            self.describe("process_name", id, 0, one("name", self.trace.container_name(id)))?;
            self.describe("process_sort_index", id, 0, one("sort_index", id.index()))?;
        }
        Ok(())
    }

    fn thread(&mut self, container: ContainerId, name: &str) -> io::Result<usize> {
        // Threads and processes share one range of numbers.
        self.threads += 1;
        let tid = self.trace.containers.len() + self.threads;
        self.first_thread.entry(container).or_insert(tid);
        self.describe("thread_name", container, tid, one("name", name))?;
        Ok(tid)
    }

    fn slices(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for Track { container, type_id, items } in &trace.states {
            let cat = trace.type_name(*type_id);
            let tid = self.thread(*container, cat)?;
            for state in items {
                let dur = Some((self.nanos(state.end) - self.nanos(state.start)) / 1e3);
                let slice = self.at("X", trace.text(state.value), *container, tid, state.start);
                self.emit(&Record { cat, dur, args: self.args(state.extra), ..slice })?;
            }
        }
        for Track { container, type_id, items } in &trace.events {
            let cat = trace.type_name(*type_id);
            let tid = self.thread(*container, cat)?;
            for event in items {
                let instant = self.at("i", trace.text(event.value), *container, tid, event.time);
                self.emit(&Record { cat, args: self.args(event.extra), ..instant })?;
            }
        }
        Ok(())
    }

    fn counters(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for Track { container, type_id, items } in &trace.variables {
            let unit = Some(trace.text(trace.type_of(*type_id).unit)).filter(|unit| !unit.is_empty());
            for sample in items.iter().filter(|sample| sample.value.is_finite()) {
                let counter = self.at("C", trace.type_name(*type_id), *container, 0, sample.time);
                self.emit(&Record { args: one(unit.unwrap_or("value"), sample.value), ..counter })?;
            }
        }
        Ok(())
    }

    fn flows(&mut self) -> io::Result<()> {
        let trace = self.trace;
        let links = trace.links.iter().flat_map(|track| track.items.iter().map(|link| (track.type_id, link)));
        for (id, (type_id, link)) in (1..).zip(links) {
            let (cat, name) = (trace.type_name(type_id), trace.text(link.value));
            for (ph, container, time, bp) in
                [("s", link.from, link.start, None), ("f", link.to, link.end, Some("e"))]
            {
                let tid = match self.first_thread.get(&container) {
                    Some(&tid) => tid,
                    None => self.thread(container, cat)?,
                };
                // A flow has to start and end in a slice, and there may be no state at that time.
                let anchor = self.at("X", name, container, tid, time);
                self.emit(&Record { cat, dur: Some(0.0), args: self.args(link.extra), ..anchor })?;
                self.emit(&Record { cat, id: Some(id), bp, ..self.at(ph, name, container, tid, time) })?;
            }
        }
        Ok(())
    }
}
