//! The header of a Paje file, which says what each numbered event is and where its fields are.

use foldhash::HashMap;

use super::{Fault, MAX_FIELDS};
use crate::warnings::quoted;
use crate::{Builder, Extra, Field, Kind, Name, Seconds};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    DefineType(Kind),
    DefineValue,
    Create,
    Destroy,
    Event,
    State(StateAction),
    Variable(VariableAction),
    Link(Side),
    /// Names another file. No reader follows it.
    TraceFile,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StateAction {
    Set,
    Push,
    Pop,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum VariableAction {
    Set,
    Add,
    Subtract,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    Start,
    End,
}

/// The fields that have a meaning.
#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    Time,
    Name,
    Alias,
    Type,
    Container,
    Value,
    Key,
    Color,
    StartContainer,
    EndContainer,
    StartContainerType,
    EndContainerType,
    Unit,
    Scale,
}

const ROLES: usize = Role::Scale as usize + 1;

/// An event's meaning and the fields that it cannot do without.
fn action(name: &str) -> Option<(Action, &'static [Role])> {
    use Role::*;
    const OF_TYPE: &[Role] = &[Name, Type];
    const BARE: &[Role] = &[Time, Type, Container];
    const VALUED: &[Role] = &[Time, Type, Container, Value];
    Some(match name.strip_prefix("Paje")? {
        "DefineContainerType" => (Action::DefineType(Kind::Container), OF_TYPE),
        "DefineStateType" => (Action::DefineType(Kind::State), OF_TYPE),
        "DefineEventType" => (Action::DefineType(Kind::Event), OF_TYPE),
        "DefineVariableType" => (Action::DefineType(Kind::Variable), OF_TYPE),
        "DefineLinkType" => {
            (Action::DefineType(Kind::Link), &[Name, Type, StartContainerType, EndContainerType])
        }
        "DefineEntityValue" => (Action::DefineValue, OF_TYPE),
        "CreateContainer" => (Action::Create, &[Time, Name, Type, Container]),
        "DestroyContainer" => (Action::Destroy, &[Time, Name, Type]),
        "NewEvent" => (Action::Event, VALUED),
        "SetState" => (Action::State(StateAction::Set), VALUED),
        "PushState" => (Action::State(StateAction::Push), VALUED),
        "PopState" => (Action::State(StateAction::Pop), BARE),
        "ResetState" => (Action::State(StateAction::Reset), BARE),
        "SetVariable" => (Action::Variable(VariableAction::Set), VALUED),
        "AddVariable" => (Action::Variable(VariableAction::Add), VALUED),
        "SubVariable" => (Action::Variable(VariableAction::Subtract), VALUED),
        "StartLink" => (Action::Link(Side::Start), &[Time, Type, Container, Value, Key, StartContainer]),
        "EndLink" => (Action::Link(Side::End), &[Time, Type, Container, Value, Key, EndContainer]),
        "TraceFile" => (Action::TraceFile, &[]),
        _ => return None,
    })
}

fn role(name: &str, action: Action) -> Option<Role> {
    let defines_variable = action == Action::DefineType(Kind::Variable);
    Some(match name {
        "Time" => Role::Time,
        "Name" => Role::Name,
        "Alias" => Role::Alias,
        "Type" | "ContainerType" | "EntityType" => Role::Type,
        "Container" => Role::Container,
        "Value" => Role::Value,
        "Key" => Role::Key,
        "Color" => Role::Color,
        "StartContainer" | "SourceContainer" => Role::StartContainer,
        "EndContainer" | "DestContainer" => Role::EndContainer,
        "StartContainerType" | "SourceContainerType" => Role::StartContainerType,
        "EndContainerType" | "DestContainerType" => Role::EndContainerType,
        "Unit" if defines_variable => Role::Unit,
        "Scale" if defines_variable => Role::Scale,
        _ => return None,
    })
}

pub(super) struct Definition {
    pub action: Action,
    event_name: String,
    required: &'static [Role],
    /// The word that holds each role. Word 0 is the event's number, so 0 means that there is none.
    places: [u8; ROLES],
    extras: Vec<(Name, usize)>,
    fields: usize,
}

#[derive(Default)]
pub(super) struct Definitions {
    known: HashMap<i64, Definition>,
    open: Option<(i64, Definition)>,
}

impl Definitions {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Takes the words after a `%`.
    pub fn header_line(&mut self, words: &[&str], builder: &mut Builder) -> Result<(), Fault> {
        match (words, self.open.take()) {
            ([], open) => self.open = open,
            (["EventDef", ..], Some(_)) => return Err("the definition above lacks its %EndEventDef".into()),
            (&["EventDef", name, number], None) => {
                let (action, required) =
                    action(name).ok_or_else(|| format!("{} is no Paje event", quoted(name)))?;
                let number = number.parse().map_err(|_| format!("{} is no event number", quoted(number)))?;
                if self.known.contains_key(&number) {
                    return Err(format!("event {number} is defined twice"));
                }
                let event_name = name.to_owned();
                let empty = Definition {
                    action,
                    event_name,
                    required,
                    places: [0; ROLES],
                    extras: vec![],
                    fields: 0,
                };
                self.open = Some((number, empty));
            }
            (_, None) => return Err("expected %EventDef with an event's name and number".into()),
            (["EndEventDef"], Some((number, definition))) => {
                if let Some(role) =
                    definition.required.iter().find(|&&role| definition.places[role as usize] == 0)
                {
                    return Err(format!("{} needs a {role:?} field", definition.event_name));
                }
                self.known.insert(number, definition);
            }
            (
                &[name, "string" | "date" | "int" | "double" | "float" | "hex" | "color"],
                Some((number, mut it)),
            ) => {
                it.add_field(name, builder)?;
                self.open = Some((number, it));
            }
            _ => {
                return Err(
                    "expected a field's name and one of string, date, int, double, hex and color".into()
                );
            }
        }
        Ok(())
    }

    /// Makes sense of the words of a line, of which there is at least one.
    #[inline]
    pub fn record<'a>(&'a self, words: &'a [&'a str]) -> Result<Record<'a>, Fault> {
        if self.open.is_some() {
            return Err("the definition above lacks its %EndEventDef".into());
        }
        let Some(definition) = words[0].parse().ok().and_then(|number| self.known.get(&number)) else {
            let hint = if self.is_empty() { "; a Paje file starts with %EventDef lines" } else { "" };
            return Err(format!("event {} is not defined{hint}", quoted(words[0])));
        };
        if words.len() != definition.fields + 1 {
            let Definition { event_name, fields, .. } = definition;
            return Err(format!(
                "this {event_name} has {} fields, but its definition has {fields}",
                words.len() - 1
            ));
        }
        Ok(Record { definition, words })
    }
}

impl Definition {
    fn add_field(&mut self, name: &str, builder: &mut Builder) -> Result<(), Fault> {
        self.fields += 1;
        if self.fields > MAX_FIELDS {
            return Err(format!("an event may have at most {MAX_FIELDS} fields"));
        }
        match role(name, self.action) {
            Some(role) if self.places[role as usize] != 0 => {
                return Err(format!("there are two {role:?} fields"));
            }
            Some(role) => self.places[role as usize] = self.fields as u8,
            None => self.extras.push((builder.name(name), self.fields)),
        }
        Ok(())
    }
}

/// A line that matches its definition.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub definition: &'a Definition,
    words: &'a [&'a str],
}

impl<'a> Record<'a> {
    /// A field's text, which is empty if the event has no such field.
    #[inline]
    pub fn get(self, role: Role) -> &'a str {
        match self.definition.places[role as usize] {
            0 => "",
            place => self.words[usize::from(place)],
        }
    }

    #[inline]
    pub fn number(self, role: Role) -> Result<f64, Fault> {
        let text = self.get(role);
        fast_float2::parse(text).map_err(|_| format!("the {role:?} field, {}, is not a number", quoted(text)))
    }

    #[inline]
    pub fn time(self) -> Result<Seconds, Fault> {
        // The bound keeps every sum and difference of times finite.
        match self.number(Role::Time)? {
            time if time.abs() < 1e30 => Ok(Seconds(time)),
            _ => Err(format!("the time {} is out of range", quoted(self.get(Role::Time)))),
        }
    }

    #[inline]
    pub fn extra(self, builder: &mut Builder) -> Extra {
        if self.definition.extras.is_empty() {
            return Extra::NONE;
        }
        builder.extra(self.definition.extras.iter().map(|&(name, place)| (name, field(self.words[place]))))
    }
}

/// A word is an integer only if that integer prints as the same word.
fn field(word: &str) -> Field<'_> {
    let canonical = word == "0" || matches!(word.as_bytes(), [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    word.parse().ok().filter(|_| canonical).map_or(Field::Text(word), Field::Int)
}
