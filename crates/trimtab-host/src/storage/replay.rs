//! Turns recorded events into the counters that the sensor would have kept, by the rules of bpf/demand.h.

use std::collections::HashMap;

use super::Counters;
use super::cursor::note_place;
use super::raw::Event;

const NEAR: u64 = 24;
const SETS: usize = 8;
const WAYS: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    at: u64,
    running: bool,
}

#[derive(Debug, Default)]
struct FileState {
    latest: u64,
    folio_pages: u64,
    cursors: [[Cursor; WAYS]; SETS],
}

/// Files go by device and inode.
#[derive(Debug, Default)]
pub struct Replay {
    files: HashMap<(u32, u64), FileState>,
    fresh: HashMap<(u32, u64), Counters>,
}

impl Replay {
    pub fn note(&mut self, event: &Event) {
        let id = (event.device, event.inode);
        // Files join at their first miss.
        let is_miss = matches!(event.kind, Event::FAULTED | Event::FETCHED);
        if event.kind == Event::DIRTIED || !(is_miss || self.files.contains_key(&id)) {
            return;
        }
        let (file, counters) = (self.files.entry(id).or_default(), self.fresh.entry(id).or_default());
        if event.kind == Event::FETCHED {
            let pages = u64::from(event.pages);
            file.folio_pages = pages.max(file.folio_pages - file.folio_pages.div_ceil(64));
            counters.fetched += pages;
            counters.folios += 1;
        } else {
            file.note_demand(counters, event);
        }
    }

    /// What each file's counters have gained since the last call.
    pub fn take(&mut self) -> impl Iterator<Item = Counters> + use<> {
        std::mem::take(&mut self.fresh).into_values()
    }
}

impl FileState {
    fn note_demand(&mut self, counters: &mut Counters, event: &Event) {
        let (first, is_read) = (u64::from(event.first_page), event.kind == Event::READ);
        let last = first + u64::from(event.pages.saturating_sub(1));
        let set = &mut self.cursors[event.thread as usize % SETS];
        if is_read && last == set[0].at {
            return;
        }
        let longest = if is_read { 0 } else { 2 * (self.folio_pages + NEAR) };
        let moved = first.abs_diff(set[0].at);
        let way = set.iter().position(|cursor| {
            first.abs_diff(cursor.at) <= if cursor.running { longest.max(NEAR) } else { NEAR }
        });
        let from = way.map(|way| set[way].at).or(Some(self.latest).filter(|at| first.abs_diff(*at) <= NEAR));
        set[..=way.unwrap_or(WAYS - 1)].rotate_right(1);
        set[0] = Cursor { at: last, running: from.is_some() || moved <= longest };
        self.latest = last;
        counters.jumps += u64::from(from.is_none());
        counters.forward += last.saturating_sub(from.unwrap_or(first));
        counters.backward += from.unwrap_or(first).saturating_sub(last);
        note_place(counters, first, event.file_pages.into(), moved);
        if is_read {
            counters.reads += 1;
            counters.returned += last - first + u64::from(from != Some(first));
        } else {
            counters.faults += 1;
        }
    }
}
