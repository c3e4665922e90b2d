//! Named fields that an item carries beyond its times and value, such as a message's size and tag.

use std::fmt;

use super::names::{Name, Names};

/// An item's extra fields; [`Trace::fields`](crate::Trace::fields) gives them back. Items may share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extra(u32);

impl Extra {
    pub const NONE: Extra = Extra(0);
}

/// The value of an extra field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Int(i64),
    Text(&'a str),
}

impl Field<'_> {
    /// A whole number, however it is spelt: `1024`, `1024.000000` or `1.024e+03`.
    pub fn as_int(self) -> Option<i64> {
        match self {
            Field::Int(number) => Some(number),
            Field::Text(text) => text.parse().ok().or_else(|| {
                let number: f64 = text.parse().ok()?;
                (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
            }),
        }
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Field::Int(number) => number.fmt(out),
            Field::Text(text) => text.fmt(out),
        }
    }
}

/// A field with its name, in 16 bytes.
#[derive(Clone, Copy, Debug)]
enum Stored {
    Int(Name, i64),
    Text(Name, Name),
}

#[derive(Clone, Debug)]
pub(crate) struct Extras {
    fields: Vec<Stored>,
    /// Extra `n` is `fields[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<usize>,
}

impl Default for Extras {
    fn default() -> Self {
        Extras { fields: Vec::new(), bounds: vec![0, 0] }
    }
}

impl Extras {
    /// Adds a field to the extra that the next `close` returns.
    pub fn push(&mut self, names: &mut Names, name: Name, value: Field) {
        self.fields.push(match value {
            Field::Int(number) => Stored::Int(name, number),
            Field::Text(text) => Stored::Text(name, names.intern(text)),
        });
    }

    pub fn close(&mut self) -> Extra {
        if self.bounds.last() == Some(&self.fields.len()) {
            return Extra::NONE;
        }
        self.bounds.push(self.fields.len());
        Extra(self.bounds.len() as u32 - 2)
    }

    pub fn join(&mut self, first: Extra, second: Extra) -> Extra {
        match (first, second) {
            (only, Extra::NONE) | (Extra::NONE, only) => only,
            _ => {
                self.fields.extend_from_within(self.range(first));
                self.fields.extend_from_within(self.range(second));
                self.close()
            }
        }
    }

    pub fn get<'a>(&'a self, names: &'a Names, extra: Extra) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        self.fields[self.range(extra)].iter().map(|&stored| match stored {
            Stored::Int(name, number) => (names.get(name), Field::Int(number)),
            Stored::Text(name, text) => (names.get(name), Field::Text(names.get(text))),
        })
    }

    fn range(&self, extra: Extra) -> std::ops::Range<usize> {
        self.bounds[extra.0 as usize]..self.bounds[extra.0 as usize + 1]
    }
}
