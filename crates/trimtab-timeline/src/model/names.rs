//! Every piece of text in a trace is stored once, and known by a number.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Interned text; [`Trace::text`](crate::Trace::text) gives it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(pub(crate) u32);

impl Name {
    pub const EMPTY: Name = Name(0);
}

#[derive(Clone, Debug)]
pub(crate) struct Names {
    text: String,
    /// Name `n` is `text[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<usize>,
    index: HashTable<Name>,
    hasher: RandomState,
}

impl Default for Names {
    fn default() -> Self {
        Names {
            text: String::new(),
            bounds: vec![0, 0],
            index: HashTable::new(),
            hasher: RandomState::default(),
        }
    }
}

#[inline]
fn slice<'a>(text: &'a str, bounds: &[usize], name: Name) -> &'a str {
    &text[bounds[name.0 as usize]..bounds[name.0 as usize + 1]]
}

impl Names {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub fn get(&self, name: Name) -> &str {
        slice(&self.text, &self.bounds, name)
    }

    pub fn intern(&mut self, text: &str) -> Name {
        if text.is_empty() {
            return Name::EMPTY;
        }
        let hash = self.hasher.hash_one(text);
        if let Some(&name) = self.index.find(hash, |&name| self.get(name) == text) {
            return name;
        }
        let name = self.append(text);
        let Names { text, bounds, index, hasher } = self;
        index.insert_unique(hash, name, |&name| hasher.hash_one(slice(text, bounds, name)));
        name
    }

    /// Stores text that will not come again, such as a link's key, without the cost of indexing it.
    pub fn append(&mut self, text: &str) -> Name {
        self.text.push_str(text);
        self.bounds.push(self.text.len());
        Name(self.len() as u32 - 1)
    }
}
