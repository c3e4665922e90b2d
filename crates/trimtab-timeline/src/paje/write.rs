//! Writes Paje that `pj_dump` reads in its strict mode.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::io::{self, BufWriter, Write};
use std::time::UNIX_EPOCH;

use super::ORIGIN_COMMENT;
use super::order::{Step, steps};
use crate::model::{Color, ContainerId, Extra, Field, Kind, Link, Name, Scale, Trace, Track, TypeId};

/// Longer text is cut, so that a line stays within what readers take.
const MAX_TEXT_BYTES: usize = 16 * 1024;
/// `pj_dump` takes 20 words on a line, and the start of a link needs 7.
const MAX_EXTRA_FIELDS: usize = 13;

/// An event's name and its fields, each with its type.
type Definition = (&'static str, &'static [&'static str]);

const ALIAS: &str = "Alias string";
const TYPE: &str = "Type string";
const NAME: &str = "Name string";
const TIME: &str = "Time date";
const CONTAINER: &str = "Container string";
const VALUE: &str = "Value string";

/// The events that are written. Each one's number is its place in `DEFINITIONS`.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    ContainerType,
    StateType,
    EventType,
    VariableType,
    LinkType,
    Value,
    Create,
    Destroy,
    Push,
    Pop,
    Set,
    Event,
    StartLink,
    EndLink,
}

const DEFINITIONS: [Definition; 14] = [
    ("PajeDefineContainerType", &[ALIAS, TYPE, NAME]),
    ("PajeDefineStateType", &[ALIAS, TYPE, NAME]),
    ("PajeDefineEventType", &[ALIAS, TYPE, NAME]),
    ("PajeDefineVariableType", &[ALIAS, TYPE, NAME, "Color color", "Unit string", "Scale string"]),
    ("PajeDefineLinkType", &[ALIAS, TYPE, NAME, "StartContainerType string", "EndContainerType string"]),
    ("PajeDefineEntityValue", &[TYPE, NAME, "Color color"]),
    ("PajeCreateContainer", &[TIME, ALIAS, TYPE, CONTAINER, NAME]),
    ("PajeDestroyContainer", &[TIME, TYPE, NAME]),
    ("PajePushState", &[TIME, CONTAINER, TYPE, VALUE]),
    ("PajePopState", &[TIME, CONTAINER, TYPE]),
    ("PajeSetVariable", &[TIME, CONTAINER, TYPE, "Value double"]),
    ("PajeNewEvent", &[TIME, CONTAINER, TYPE, VALUE]),
    ("PajeStartLink", &[TIME, CONTAINER, TYPE, VALUE, "StartContainer string", "Key string"]),
    ("PajeEndLink", &[TIME, CONTAINER, TYPE, VALUE, "EndContainer string", "Key string"]),
];

/// The field names to which readers give a meaning, so that no extra field may have them.
const RESERVED: &str = "Event Time Name Type Container StartContainerType EndContainerType StartContainer \
    EndContainer Value Key Alias Color Filename ContainerType EntityType SourceContainerType \
    DestContainerType SourceContainer DestContainer";

/// Writes a trace in order of time. Paje has no escapes, so `"` becomes `'` and a control character a space.
pub fn write(trace: &Trace, out: impl Write) -> io::Result<()> {
    let mut writer =
        Writer { trace, out: BufWriter::with_capacity(1 << 16, out), variants: Default::default() };
    writer.header()?;
    let keep_keys = keys_are_distinct(trace);
    for (time, step) in steps(trace) {
        writer.step(time.0, &step, keep_keys)?;
    }
    writer.out.flush()
}

fn items<T>(tracks: &[Track<T>]) -> impl Iterator<Item = &T> {
    tracks.iter().flat_map(|track| &track.items)
}

fn keys_are_distinct(trace: &Trace) -> bool {
    trace.links.iter().all(|track| {
        let mut seen = foldhash::HashSet::default();
        track.items.iter().all(|link| link.key != Name::EMPTY && seen.insert(word(trace.text(link.key))))
    })
}

/// Text as one word of a line.
fn word(text: &str) -> Cow<'_, str> {
    let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    let needs_quotes = |c: char| c.is_control() || matches!(c, ' ' | '"' | '#');
    if text.is_empty() {
        // `pj_dump` takes "" for the start of a longer string.
        return Cow::Borrowed("\" \"");
    }
    if !text.contains(needs_quotes) {
        return Cow::Borrowed(text);
    }
    let plain = text.replace('"', "'").replace(char::is_control, " ");
    Cow::Owned(if plain.contains(needs_quotes) { format!("\"{plain}\"") } else { plain })
}

/// Only the root's type may be called 0.
fn type_word(name: &str) -> Cow<'_, str> {
    word(if name == "0" { "0_" } else { name })
}

/// Shows a type, a container or a link type by its alias.
enum Alias {
    Type(TypeId),
    Container(ContainerId),
    /// Paje fixes the container types at both ends of a link type, so each pair is a type of its own.
    Link([TypeId; 3]),
}

impl std::fmt::Display for Alias {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Alias::Type(TypeId::ROOT) | Alias::Container(ContainerId::ROOT) => out.write_str("0"),
            Alias::Type(id) => write!(out, "t{}", id.0),
            Alias::Container(id) => write!(out, "c{}", id.0),
            Alias::Link([id, from, to]) => write!(out, "t{}_{}_{}", id.0, from.0, to.0),
        }
    }
}

fn color_word(Color(red, green, blue): Color) -> String {
    let [red, green, blue] = [red, green, blue].map(|part| f64::from(part) / 255.0);
    format!("\"{red:.3} {green:.3} {blue:.3}\"")
}

/// An event with extra fields: its line, and each field's name and whether it is an integer.
type Variant<'a> = (usize, Vec<(&'a str, bool)>);

struct Writer<'a, W: Write> {
    trace: &'a Trace,
    out: BufWriter<W>,
    variants: foldhash::HashMap<Variant<'a>, usize>,
}

impl<'a, W: Write> Writer<'a, W> {
    fn header(&mut self) -> io::Result<()> {
        let trace = self.trace;
        writeln!(self.out, "# trimtab timeline, version 1")?;
        if let Some(origin) = trace.origin.and_then(|origin| origin.duration_since(UNIX_EPOCH).ok()) {
            writeln!(self.out, "{ORIGIN_COMMENT}{}", origin.as_nanos())?;
        }
        for line in 0..DEFINITIONS.len() {
            self.define(line, &(line, Vec::new()))?;
        }
        self.define_variants(Line::Push, items(&trace.states).map(|state| state.extra))?;
        self.define_variants(Line::Set, items(&trace.variables).map(|sample| sample.extra))?;
        self.define_variants(Line::Event, items(&trace.events).map(|event| event.extra))?;
        self.define_variants(Line::StartLink, items(&trace.links).map(|link| link.extra))?;
        self.define_variants(Line::Create, trace.containers.iter().map(|container| container.extra))?;
        self.types()
    }

    fn variant(&self, line: Line, extra: Extra) -> Variant<'a> {
        let fields = self.trace.fields(extra).take(MAX_EXTRA_FIELDS);
        (line as usize, fields.map(|(name, value)| (name, matches!(value, crate::Field::Int(_)))).collect())
    }

    fn define_variants(&mut self, line: Line, extras: impl Iterator<Item = Extra>) -> io::Result<()> {
        for extra in extras.filter(|&extra| extra != Extra::NONE) {
            let variant = self.variant(line, extra);
            if !self.variants.contains_key(&variant) {
                let number = DEFINITIONS.len() + self.variants.len();
                self.define(number, &variant)?;
                self.variants.insert(variant, number);
            }
        }
        Ok(())
    }

    fn define(&mut self, number: usize, (line, extra): &Variant) -> io::Result<()> {
        let (event, fields) = DEFINITIONS[*line];
        writeln!(self.out, "%EventDef {event} {number}")?;
        fields.iter().try_for_each(|field| writeln!(self.out, "% {field}"))?;
        let mut taken: HashSet<String> =
            RESERVED.split(' ').chain(["", "EventDef", "EndEventDef"]).map(Into::into).collect();
        for (name, is_int) in extra {
            let mut name: String =
                name.chars().take(64).map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            writeln!(self.out, "% {name} {}", if *is_int { "int" } else { "string" })?;
        }
        writeln!(self.out, "%EndEventDef")
    }

    fn link_type(&self, track: &Track<Link>, link: &Link) -> [TypeId; 3] {
        [track.type_id, self.trace.container(link.from).type_id, self.trace.container(link.to).type_id]
    }

    fn types(&mut self) -> io::Result<()> {
        let trace = self.trace;
        for (id, defined) in (0..).map(TypeId).zip(&trace.types).skip(1) {
            let line = match defined.kind {
                Kind::Container => Line::ContainerType,
                Kind::State => Line::StateType,
                Kind::Event => Line::EventType,
                Kind::Variable => Line::VariableType,
                Kind::Link => continue,
            };
            let (parent, name) = (Alias::Type(defined.parent), type_word(trace.text(defined.name)));
            write!(self.out, "{} {} {parent} {name}", line as u8, Alias::Type(id))?;
            if line == Line::VariableType {
                let color = color_word(defined.color.unwrap_or(Color(0x33, 0x66, 0xaa)));
                let scale = if defined.scale == Scale::Log { "log" } else { "linear" };
                write!(self.out, " {color} {} {scale}", word(trace.text(defined.unit)))?;
            }
            writeln!(self.out)?;
        }
        let mut link_types = BTreeSet::new();
        for track in &trace.links {
            link_types.extend(track.items.iter().map(|link| self.link_type(track, link)));
        }
        for ids @ [id, from, to] in link_types {
            let [parent, from, to] = [trace.type_of(id).parent, from, to].map(Alias::Type);
            let name = type_word(trace.type_name(id));
            writeln!(self.out, "{} {} {parent} {name} {from} {to}", Line::LinkType as u8, Alias::Link(ids))?;
        }
        let mut defined = HashSet::new();
        for (&(id, value), &color) in &trace.colors {
            let value = word(trace.text(value));
            if trace.type_of(id).kind != Kind::Link && defined.insert((id, value.clone())) {
                writeln!(
                    self.out,
                    "{} {} {value} {}",
                    Line::Value as u8,
                    Alias::Type(id),
                    color_word(color)
                )?;
            }
        }
        Ok(())
    }

    fn number(&self, line: Line, extra: Extra) -> usize {
        if extra == Extra::NONE { line as usize } else { self.variants[&self.variant(line, extra)] }
    }

    /// Writes the words that every item's line starts with.
    fn begin(&mut self, line: Line, extra: Extra, time: f64, at: ContainerId, of: Alias) -> io::Result<()> {
        let number = self.number(line, extra);
        write!(self.out, "{number} {time} {} {of}", Alias::Container(at))
    }

    fn text(&mut self, name: Name) -> io::Result<()> {
        write!(self.out, " {}", word(self.trace.text(name)))
    }

    fn step(&mut self, time: f64, step: &Step, keep_keys: bool) -> io::Result<()> {
        let trace = self.trace;
        let mut extra = Extra::NONE;
        match *step {
            Step::Create(id) => {
                let it = trace.container(id);
                extra = it.extra;
                let number = self.number(Line::Create, extra);
                let (of, parent) = (Alias::Type(it.type_id), Alias::Container(it.parent));
                write!(self.out, "{} {} {} {of} {parent}", number, it.start.0, Alias::Container(id))?;
                self.text(it.name)?;
            }
            Step::Destroy(id) => {
                let of = Alias::Type(trace.container(id).type_id);
                write!(self.out, "{} {time} {of} {}", Line::Destroy as u8, Alias::Container(id))?;
            }
            Step::Push(track, state) => {
                extra = state.extra;
                self.begin(Line::Push, extra, time, track.container, Alias::Type(track.type_id))?;
                self.text(state.value)?;
            }
            Step::Pop(track) => {
                self.begin(Line::Pop, extra, time, track.container, Alias::Type(track.type_id))?
            }
            Step::Set(track, sample) => {
                extra = sample.extra;
                self.begin(Line::Set, extra, time, track.container, Alias::Type(track.type_id))?;
                write!(self.out, " {}", sample.value)?;
            }
            Step::Event(track, event) => {
                extra = event.extra;
                self.begin(Line::Event, extra, time, track.container, Alias::Type(track.type_id))?;
                self.text(event.value)?;
            }
            Step::StartLink(track, link, number) | Step::EndLink(track, link, number) => {
                let (line, end);
                (line, end, extra) = match step {
                    Step::StartLink(..) => (Line::StartLink, link.from, link.extra),
                    _ => (Line::EndLink, link.to, Extra::NONE),
                };
                self.begin(line, extra, time, track.container, Alias::Link(self.link_type(track, link)))?;
                self.text(link.value)?;
                write!(self.out, " {}", Alias::Container(end))?;
                if keep_keys { self.text(link.key)? } else { write!(self.out, " {number}")? }
            }
        }
        for (_, value) in trace.fields(extra).take(MAX_EXTRA_FIELDS) {
            match value {
                Field::Int(number) => write!(self.out, " {number}")?,
                Field::Text(text) => write!(self.out, " {}", word(text))?,
            }
        }
        writeln!(self.out)
    }
}
