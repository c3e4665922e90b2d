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
    known: HashMap<i64, usize>,
    /// The same for the numbers below 100, which nearly every file keeps to.
    small: Vec<Option<usize>>,
    all: Vec<Definition>,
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
                self.known.insert(number, self.all.len());
                if let Ok(number @ ..100) = usize::try_from(number) {
                    self.small.resize(100, None);
                    self.small[number] = Some(self.all.len());
                }
                self.all.push(definition);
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
    #[inline(always)]
    pub fn record<'a>(&'a self, words: &'a [&'a str]) -> Result<Record<'a>, Fault> {
        if self.open.is_some() {
            return Err("the definition above lacks its %EndEventDef".into());
        }
        let small = |number: u8| self.small.get(usize::from(number)).copied().flatten();
        let place = match *words[0].as_bytes() {
            [ones @ b'0'..=b'9'] => small(ones - b'0'),
            [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => small(10 * (tens - b'0') + (ones - b'0')),
            _ => words[0].parse().ok().and_then(|number| self.known.get(&number).copied()),
        };
        let Some(definition) = place.map(|place| &self.all[place]) else {
            let hint = if self.is_empty() { "; a Paje file starts with %EventDef lines" } else { "" };
            return Err(format!("event {} is not defined{hint}", quoted(words[0])));
        };
        if words.len() <= definition.fields {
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

/// A line with all the fields of its definition.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub definition: &'a Definition,
    words: &'a [&'a str],
}

impl<'a> Record<'a> {
    /// The words after the last field.
    #[inline]
    pub fn surplus(self) -> &'a [&'a str] {
        &self.words[self.definition.fields + 1..]
    }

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
        let number = plain_decimal(text.as_bytes()).or_else(|| fast_float2::parse(text).ok());
        number.ok_or_else(|| format!("the {role:?} field, {}, is not a number", quoted(text)))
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

/// Reads `12.345678` and the like: six or nine decimals, as nearly all times have. The digits and the power of
/// ten are both exact, so their quotient is rounded correctly.
#[inline(always)]
fn plain_decimal(text: &[u8]) -> Option<f64> {
    fn value(digits: &[u8]) -> Option<u64> {
        digits.iter().try_fold(0, |number, byte| {
            let digit = byte.wrapping_sub(b'0');
            (digit < 10).then(|| 10 * number + u64::from(digit))
        })
    }
    /// Sums neighbouring digits, then pairs, then fours.
    fn eight(digits: [u8; 8]) -> Option<u64> {
        const EACH_BYTE: u64 = u64::MAX / 0xff;
        let ones = u64::from_le_bytes(digits) ^ (EACH_BYTE * u64::from(b'0'));
        let twos = (ones.wrapping_mul(10).wrapping_add(ones >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (twos.wrapping_mul(100).wrapping_add(twos >> 16)) & 0x0000_ffff_0000_ffff;
        let are_digits = (ones | ones.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0) == 0;
        are_digits.then_some((fours & 0xffff) * 10_000 + (fours >> 32))
    }
    let (whole, fraction, scale) = match *text {
        _ if text.len() > 16 => return None,
        [ref whole @ .., b'.', a, b, c, d, e, f] => {
            (whole, eight([b'0', b'0', a, b, c, d, e, f])?, 1_000_000)
        }
        [ref whole @ .., b'.', first, _, _, _, _, _, _, _, _] => {
            (whole, value(&[first])? * 100_000_000 + eight(*text.last_chunk()?)?, 1_000_000_000)
        }
        _ => return None,
    };
    Some((value(whole)? * scale + fraction) as i64 as f64 / scale as i64 as f64)
}

/// A word is an integer only if that integer prints as the same word.
fn field(word: &str) -> Field<'_> {
    let canonical = word == "0" || matches!(word.as_bytes(), [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    word.parse().ok().filter(|_| canonical).map_or(Field::Text(word), Field::Int)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quick_path_reads_what_the_exact_one_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (whole, decimals) = (random.u64(..1_000_000) >> random.u32(..20), 6 + 3 * random.u32(..2));
            let text = format!("{whole}.{:01$}", random.u64(..10_u64.pow(decimals)), decimals as usize);
            assert_eq!(super::plain_decimal(text.as_bytes()), text.parse().ok());
            let mut bytes = text.into_bytes();
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            let exact = str::from_utf8(&bytes).ok().and_then(|text| text.parse().ok());
            assert!(super::plain_decimal(&bytes).is_none_or(|quick| Some(quick) == exact), "{bytes:?}");
        }
    }
}
