//! Reads Paje in one pass, with no more of the text in memory than one block.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;

use super::definition::{Action, Definitions, Record, Role, Side, StateAction, VariableAction};
use super::early::Early;
use super::hierarchy::Hierarchy;
use super::lines::{Blocks, split};
use super::links::{Half, Pending};
use super::states::{StateStep, replay};
use super::{Fault, MAX_LINE_BYTES, ORIGIN_COMMENT};
use crate::warnings::{Warnings, quoted};
use crate::{
    Builder, ContainerId, Endpoint, Error, Input, Kind, Name, Precision, Seconds, Trace, TrackId, TypeId,
};

const OUT_OF_ORDER: &str = "lines out of time order";

pub(crate) fn load(input: Input) -> Result<Trace, Error> {
    let reader = Reader {
        notes: Notes { path: input.path.clone(), line: 0, warnings: Warnings::default() },
        precision: input.options.precision,
        builder: Builder::new(),
        hierarchy: Hierarchy::new(),
        cursors: Vec::new(),
        places: HashMap::default(),
        links: Pending::default(),
        early: Early::default(),
        latest: Seconds(f64::NEG_INFINITY),
    };
    reader.read(input.into_reader())
}

/// Where the reader is, and what it has had to forgive.
struct Notes {
    path: PathBuf,
    line: u64,
    warnings: Warnings,
}

impl Notes {
    fn warn(&mut self, kind: &'static str, message: impl FnOnce() -> String) {
        self.warnings.add(kind, || format!("{}:{}: {}", self.path.display(), self.line, message()));
    }

    fn error(&self, fault: impl Into<String>) -> Error {
        Error::line(&self.path, self.line, fault)
    }
}

/// How far a track has got.
struct Cursor {
    track: usize,
    latest: Option<Seconds>,
    /// The steps of a track of states since it first went out of order.
    put_off: Vec<StateStep>,
}

struct Reader {
    notes: Notes,
    precision: Precision,
    builder: Builder,
    hierarchy: Hierarchy,
    cursors: Vec<Cursor>,
    /// Where each track's cursor is.
    places: HashMap<(ContainerId, TypeId), usize>,
    links: Pending,
    early: Early,
    latest: Seconds,
}

impl Reader {
    fn read(mut self, source: impl Read) -> Result<Trace, Error> {
        let path: &Path = &self.notes.path.clone();
        let mut definitions = Definitions::default();
        let mut blocks = Blocks::new(source);
        while let Some(block) =
            blocks.next().map_err(|error| Error::line(path, self.notes.line + 1, error.to_string()))?
        {
            let mut rest: &str =
                if self.notes.line == 0 { block.trim_start_matches('\u{feff}') } else { &block };
            let mut words = Vec::new();
            while !rest.is_empty() {
                let parts = split(rest, &mut words);
                let length =
                    parts.as_ref().map_or_else(|_| rest.find('\n').unwrap_or(rest.len()), |it| it.length);
                let (line, is_whole) = (&rest[..length], length < rest.len());
                rest = &rest[length + usize::from(is_whole)..];
                self.notes.line += 1;
                if line.len() > MAX_LINE_BYTES {
                    return Err(self.notes.error(format!("a line may have at most {MAX_LINE_BYTES} bytes")));
                }
                let taken = parts.and_then(|parts| {
                    if parts.has_open_quote {
                        self.forgive(
                            is_whole,
                            line,
                            "unclosed quotes",
                            "a quote is not closed; it ends with the line",
                        )?;
                    }
                    self.line(line, is_whole, &mut words, &mut definitions)
                });
                if !self.early.ready.is_empty() {
                    self.catch_up(&definitions)?;
                }
                match taken {
                    Err(_) if line.trim_end().contains('\r') => {
                        return Err(self.notes.error(crate::error::BARE_CR));
                    }
                    Err(fault) if is_whole || definitions.is_empty() => {
                        return Err(self.notes.error(fault));
                    }
                    Err(fault) => self
                        .notes
                        .warn("cuts", || format!("the last line is cut off and was left out: {fault}")),
                    // A first line that is a comment would swallow the whole file.
                    Ok(()) if definitions.is_empty() && line.contains("\r%") => {
                        return Err(self.notes.error(crate::error::BARE_CR));
                    }
                    Ok(()) if words.is_empty() => {}
                    Ok(()) if !is_whole => {
                        self.notes.warn("cuts", || "the last line has no end, and may be cut off".into())
                    }
                    Ok(())
                        if matches!(block, Cow::Owned(_)) && line.contains(char::REPLACEMENT_CHARACTER) =>
                    {
                        self.notes.warn("lines that are not UTF-8", || {
                            "bytes that are not UTF-8 were replaced".into()
                        });
                    }
                    Ok(()) => {}
                }
            }
        }
        if definitions.is_empty() {
            return Err(Error::invalid(path, "this is not a Paje trace: it has no %EventDef"));
        }
        if blocks.truncated {
            self.notes.warn("cuts", || "the compressed file is cut off here".into());
        }
        self.finish()
    }

    /// Warns of a fault, unless it comes from a cut or from line ends that were not recognised.
    #[cold]
    fn forgive(&mut self, is_whole: bool, line: &str, kind: &'static str, fault: &str) -> Result<(), Fault> {
        if !is_whole || line.trim_end().contains('\r') {
            return Err(fault.split(';').next().unwrap_or(fault).into());
        }
        self.notes.warn(kind, || fault.into());
        Ok(())
    }

    /// Takes the lines whose container has just been created.
    #[cold]
    fn catch_up(&mut self, definitions: &Definitions) -> Result<(), Error> {
        let reached = self.notes.line;
        while let Some((number, text)) = self.early.ready.pop_front() {
            let mut words = Vec::new();
            self.notes.line = number;
            self.notes
                .warn("lines before their container", || "this comes before its container is created".into());
            split(&text, &mut words)
                .and_then(|_| self.record_or_keep(definitions.record(&words)?, &text))
                .map_err(|fault| self.notes.error(fault))?;
        }
        self.notes.line = reached;
        Ok(())
    }

    #[inline]
    fn record_or_keep(&mut self, record: Record, text: &str) -> Result<(), Fault> {
        self.record(record).or_else(|fault| {
            let container = self.hierarchy.missing(record).ok_or(fault)?;
            self.early.keep(container, self.notes.line, text);
            Ok(())
        })
    }

    #[inline]
    fn line<'a>(
        &mut self,
        text: &'a str,
        is_whole: bool,
        words: &mut Vec<&'a str>,
        definitions: &mut Definitions,
    ) -> Result<(), Fault> {
        if let Some(first) = words.first() {
            if first.starts_with('%')
                && let Some(header) = text.trim_start_matches([' ', '\t']).strip_prefix('%')
            {
                split(header, words)?;
                return definitions.header_line(words, &mut self.builder);
            }
            let record = definitions.record(words)?;
            if let Some(word) = record.surplus().first() {
                let fault =
                    format!("there are more words than fields; those from {} on were left out", quoted(word));
                self.forgive(true, text, "lines with too many words", &fault)?;
            }
            return if is_whole { self.record_or_keep(record, text) } else { self.record(record) };
        }
        if let Some(nanos) =
            text.strip_prefix(ORIGIN_COMMENT).and_then(|rest| rest.lines().next()?.trim().parse().ok())
        {
            self.builder.set_origin(UNIX_EPOCH + Duration::from_nanos(nanos));
        }
        Ok(())
    }

    fn record(&mut self, record: Record) -> Result<(), Fault> {
        let Reader { hierarchy, builder, .. } = self;
        let kind = match record.definition.action {
            Action::DefineType(kind) => return hierarchy.define_type(record, kind, builder),
            Action::DefineValue => return hierarchy.define_value(record, builder),
            Action::TraceFile => {
                self.notes.warn("other files named", || "the file that this names was not read".into());
                return Ok(());
            }
            Action::Create | Action::Destroy => Kind::Container,
            Action::Event => Kind::Event,
            Action::State(_) => Kind::State,
            Action::Variable(_) => Kind::Variable,
            Action::Link(_) => Kind::Link,
        };
        let time = record.time()?;
        match record.definition.action {
            Action::Create => {
                hierarchy.create(record, time, builder)?;
                self.early.release([record.get(Role::Alias), record.get(Role::Name)]);
            }
            Action::Destroy => self.destroy(record, time)?,
            _ => self.item(record, kind, time)?,
        }
        self.latest = self.latest.max(time);
        Ok(())
    }

    fn destroy(&mut self, record: Record, time: Seconds) -> Result<(), Fault> {
        let container = self.hierarchy.destroy(record, time, &mut self.builder)?;
        if Some(time) < self.hierarchy.last_use(container) {
            self.notes
                .warn(OUT_OF_ORDER, || "out of time order: the container ends before its last event".into());
        }
        Ok(())
    }

    fn item(&mut self, record: Record, kind: Kind, time: Seconds) -> Result<(), Fault> {
        let Reader { hierarchy, builder, notes, .. } = self;
        let (container, type_id) = hierarchy.place(record, kind, builder)?;
        if hierarchy.end_of(container).is_some_and(|end| time > end) {
            notes.warn("lines after their container's end", || {
                "this follows its container's end and was left out".into()
            });
            return Ok(());
        }
        hierarchy.note_use(container, time);
        let place = self.places.get(&(container, type_id)).copied().unwrap_or_else(|| {
            let track = builder.track::<()>(container, type_id).index();
            self.places.insert((container, type_id), self.cursors.len());
            self.cursors.push(Cursor { track, latest: None, put_off: Vec::new() });
            self.cursors.len() - 1
        });
        let cursor = &mut self.cursors[place];
        let previous = cursor.latest;
        let late = previous.filter(|&latest| time < latest);
        let extra = record.extra(builder);
        match record.definition.action {
            Action::State(action) => {
                let value = match action {
                    StateAction::Set | StateAction::Push => hierarchy.value(record, type_id, builder),
                    StateAction::Pop | StateAction::Reset => Name::EMPTY,
                };
                let (step, track) =
                    (StateStep { action, time, value, extra, line: notes.line }, TrackId::at(cursor.track));
                let stray = action == StateAction::Pop && builder.open_states(track) == 0;
                if late.is_some() || stray || !cursor.put_off.is_empty() {
                    cursor.put_off.push(step);
                } else {
                    step.apply(track, builder)?;
                }
            }
            Action::Variable(action) => {
                let exact = record.number(Role::Value)?;
                let value = if self.precision == Precision::Full { exact } else { f64::from(exact as f32) };
                let relative = action != VariableAction::Set;
                if relative && previous.is_none() {
                    notes.warn("variables without a first value", || {
                        "this variable has no value yet; 0 was taken".into()
                    });
                }
                let value = if action == VariableAction::Subtract { -value } else { value };
                builder.change(TrackId::at(cursor.track), time, value, relative, extra);
            }
            Action::Link(side) => {
                let end =
                    record.get(if side == Side::Start { Role::StartContainer } else { Role::EndContainer });
                let at = Endpoint { container: hierarchy.container(end)?, time };
                let half = Half {
                    side,
                    at,
                    value: hierarchy.value(record, type_id, builder),
                    extra,
                    line: notes.line,
                };
                // Only whole links have to be in order.
                let Some(first) =
                    self.links.offer(TrackId::at(cursor.track), record.get(Role::Key), half, builder)
                else {
                    return Ok(());
                };
                if first.value != half.value {
                    notes.warn("links with two values", || {
                        format!("this link has another value on line {}", first.line)
                    });
                }
            }
            _ => {
                let value = hierarchy.value(record, type_id, builder);
                builder.event(TrackId::at(cursor.track), time, value, extra);
            }
        }
        match late {
            Some(latest) => {
                notes.warn(OUT_OF_ORDER, || format!("out of time order: {} follows {}", time.0, latest.0))
            }
            None => cursor.latest = Some(time),
        }
        Ok(())
    }

    fn finish(self) -> Result<Trace, Error> {
        let Reader { mut builder, mut notes, cursors, links, early, latest, .. } = self;
        for (line, container) in early.left() {
            notes.line = line;
            notes.warn("lines without a container", || {
                format!("there is no container {}, so this was left out", quoted(container))
            });
        }
        for cursor in cursors.iter().filter(|cursor| !cursor.put_off.is_empty()) {
            let strays = replay(TrackId::at(cursor.track), &cursor.put_off, &mut builder)
                .map_err(|(line, fault)| Error::line(&notes.path, line, fault))?;
            for line in strays {
                notes.line = line;
                notes.warn("pops without a state", || {
                    "this pops a state, but none is open; it was left out".into()
                });
            }
        }
        for (key, half) in links.unmatched() {
            let missing = if half.side == Side::Start { "end" } else { "start" };
            notes.line = half.line;
            notes.warn("unmatched links", || {
                format!(
                    "unmatched link: {} has no {missing} and was left out",
                    quoted(builder.so_far().text(key))
                )
            });
        }
        notes.warnings.hand_to(&mut builder);
        Ok(builder.finish_at(latest))
    }
}
