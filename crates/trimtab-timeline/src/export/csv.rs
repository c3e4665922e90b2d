//! One table of everything in a trace, for a spreadsheet or a data frame.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};

use crate::model::{ContainerId, Extra, Field, Seconds, Trace, TypeId};

const COLUMNS: [&str; 13] = [
    "kind",
    "container",
    "container_id",
    "type",
    "start_s",
    "end_s",
    "duration_s",
    "depth",
    "value",
    "unit",
    "to",
    "to_id",
    "key",
];

struct Row<'a> {
    kind: &'static str,
    /// For a link its sender, and for a container itself.
    container: ContainerId,
    type_id: TypeId,
    span: (Seconds, Seconds),
    depth: Option<u32>,
    value: Value<'a>,
    /// A link's receiver, or a container's parent.
    to: Option<ContainerId>,
    key: &'a str,
    extra: Extra,
}

enum Value<'a> {
    Text(&'a str),
    Number(f64),
}

fn rows(trace: &Trace) -> impl Iterator<Item = Row<'_>> {
    let row = |kind, container, type_id, span, value, extra| Row {
        kind,
        container,
        type_id,
        span,
        value,
        extra,
        depth: None,
        to: None,
        key: "",
    };
    let text = |name| Value::Text(trace.text(name));
    let containers = trace.containers().skip(1).map(move |(id, it)| Row {
        to: Some(it.parent),
        ..row("container", id, it.type_id, (it.start, it.end), Value::Text(""), it.extra)
    });
    let states = trace.states.iter().flat_map(move |track| {
        track.items.iter().map(move |it| Row {
            depth: Some(it.depth),
            ..row("state", track.container, track.type_id, (it.start, it.end), text(it.value), it.extra)
        })
    });
    let samples = trace.variables.iter().flat_map(move |track| {
        trace.steps(track).map(move |(it, end)| {
            row("variable", track.container, track.type_id, (it.time, end), Value::Number(it.value), it.extra)
        })
    });
    let events = trace.events.iter().flat_map(move |track| {
        let items = track.items.iter();
        items.map(move |it| {
            row("event", track.container, track.type_id, (it.time, it.time), text(it.value), it.extra)
        })
    });
    let links = trace.links.iter().flat_map(move |track| {
        track.items.iter().map(move |it| Row {
            to: Some(it.to),
            key: trace.text(it.key),
            ..row("link", it.from, track.type_id, (it.start, it.end), text(it.value), it.extra)
        })
    });
    containers.chain(states).chain(samples).chain(events).chain(links)
}

/// Text that a spreadsheet would run as a formula gets a leading apostrophe.
pub fn inert(text: &str) -> Cow<'_, str> {
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number() { format!("'{text}").into() } else { text.into() }
}

/// Writes a row for each container and item, and a column `extra.NAME` for each extra field.
pub fn write(trace: &Trace, out: impl Write) -> io::Result<()> {
    write_rows(trace, ::csv::Writer::from_writer(out)).map_err(|error| match error.into_kind() {
        ::csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })
}

fn write_rows(trace: &Trace, mut out: ::csv::Writer<impl Write>) -> ::csv::Result<()> {
    let mut extras = BTreeSet::new();
    rows(trace).for_each(|row| extras.extend(trace.fields(row.extra).map(|(name, _)| name)));
    out.write_record(
        COLUMNS.map(String::from).into_iter().chain(extras.iter().map(|name| format!("extra.{name}"))),
    )?;
    let number = |value: f64| Cow::from(if value.is_nan() { String::new() } else { value.to_string() });
    let id = |id: ContainerId| Cow::from(id.index().to_string());
    for row in rows(trace) {
        let (start, end) = row.span;
        let cells: [Cow<str>; COLUMNS.len()] = [
            row.kind.into(),
            inert(trace.container_name(row.container)),
            id(row.container),
            inert(trace.type_name(row.type_id)),
            number(start.0),
            number(end.0),
            // To the picosecond, which drops the noise of the subtraction.
            number(((end - start).0 * 1e12).round() / 1e12),
            row.depth.map_or("".into(), |depth| depth.to_string().into()),
            match row.value {
                Value::Text(text) => inert(text),
                Value::Number(value) => number(value),
            },
            inert(trace.text(trace.type_of(row.type_id).unit)),
            row.to.map_or("".into(), |to| inert(trace.container_name(to))),
            row.to.map_or("".into(), id),
            inert(row.key),
        ];
        cells.iter().try_for_each(|cell| out.write_field(cell.as_bytes()))?;
        for column in &extras {
            match trace.fields(row.extra).find(|(name, _)| name == column) {
                Some((_, Field::Int(number))) => out.write_field(itoa::Buffer::new().format(number))?,
                Some((_, Field::Text(text))) => out.write_field(inert(text).as_bytes())?,
                None => out.write_field("")?,
            }
        }
        out.write_record(None::<&[u8]>)?;
    }
    Ok(out.flush()?)
}
