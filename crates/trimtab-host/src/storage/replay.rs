//! Turns recorded events into the counters that the sensor would have kept.

use std::collections::HashMap;

use super::cursor::Cursors;
use super::raw::Event;
use super::{Counters, FileId};

/// As in bpf/files.h.
const SETS: usize = 8;

#[derive(Debug, Default)]
pub struct Replay {
    cursors: HashMap<FileId, [Cursors; SETS]>,
    fresh: HashMap<FileId, Counters>,
}

impl Replay {
    pub fn note(&mut self, event: &Event) {
        let file = FileId { device: event.device.into(), inode: event.inode };
        // Files join at their first miss.
        let sets = match event.kind {
            Event::FAULTED | Event::FETCHED => self.cursors.entry(file).or_default(),
            Event::MAPPED | Event::READ if let Some(sets) = self.cursors.get_mut(&file) => sets,
            _ => return,
        };
        let (cursors, counters) =
            (&mut sets[event.thread as usize % SETS], self.fresh.entry(file).or_default());
        let (first, pages, size) =
            (event.first_page.into(), u64::from(event.pages.max(1)), event.file_pages.into());
        match event.kind {
            Event::FETCHED => {
                (counters.fetched, counters.folios) = (counters.fetched + pages, counters.folios + 1)
            }
            Event::READ => cursors.note_read(counters, first, first + pages - 1, size),
            _ => cursors.note_fault(counters, first, size),
        }
    }

    /// What each file's counters have gained since the last call.
    pub fn take(&mut self) -> impl Iterator<Item = Counters> + use<> {
        std::mem::take(&mut self.fresh).into_values()
    }
}
