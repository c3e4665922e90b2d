//! Pairs the two ends of each link by their key. Either may come first.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::definition::Side;
use crate::{Builder, Endpoint, Extra, Link, Name, TrackId};

#[derive(Clone, Copy)]
pub(super) struct Half {
    pub side: Side,
    pub at: Endpoint,
    pub value: Name,
    pub extra: Extra,
    pub line: u64,
}

struct Waiting {
    hash: u64,
    track: TrackId<Link>,
    key: Name,
    first: Half,
    /// Halves of the same side that reuse the key. They are paired in their order.
    later: VecDeque<Half>,
}

#[derive(Default)]
pub(super) struct Pending {
    waiting: HashTable<Waiting>,
    hasher: RandomState,
}

impl Pending {
    /// Adds the link if `half` completes one, and then returns the half that came first.
    pub fn offer(
        &mut self,
        track: TrackId<Link>,
        key: &str,
        half: Half,
        builder: &mut Builder,
    ) -> Option<Half> {
        let hash = self.hasher.hash_one((track.index(), key));
        let same = |it: &Waiting| it.track == track && builder.so_far().text(it.key) == key;
        let Ok(mut entry) = self.waiting.find_entry(hash, same) else {
            let waiting = Waiting { hash, track, key: builder.key(key), first: half, later: VecDeque::new() };
            self.waiting.insert_unique(hash, waiting, |it| it.hash);
            return None;
        };
        let waiting = entry.get_mut();
        let (first, key) = (waiting.first, waiting.key);
        if first.side == half.side {
            waiting.later.push_back(half);
            return None;
        }
        match waiting.later.pop_front() {
            Some(next) => waiting.first = next,
            None => drop(entry.remove()),
        }
        let ends = if first.side == Side::Start { [first.at, half.at] } else { [half.at, first.at] };
        let extra = builder.join_extras(first.extra, half.extra);
        builder.add_link(track, ends, first.value, key, extra);
        Some(first)
    }

    /// The halves that are left, with their keys, in the order of the file.
    pub fn unmatched(self) -> Vec<(Name, Half)> {
        let halves = |it: Waiting| [it.first].into_iter().chain(it.later).map(move |half| (it.key, half));
        let mut left: Vec<_> = self.waiting.into_iter().flat_map(halves).collect();
        left.sort_by_key(|(_, half)| half.line);
        left
    }
}
