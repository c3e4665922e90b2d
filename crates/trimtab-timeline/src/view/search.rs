//! Which values a search matches or a filter hides, and where the next match is.

use serde::{Deserialize, Serialize};

use super::View;
use super::reduce::Look;
use crate::model::{Name, Trace};

/// Judges each value once, however many items have it.
pub(super) struct Judge<'a> {
    trace: &'a Trace,
    search: String,
    hidden: &'a [String],
    known: Vec<Option<Look>>,
}

impl<'a> Judge<'a> {
    pub fn new(trace: &'a Trace, search: &str, hidden: &'a [String]) -> Self {
        let judged = if search.is_empty() && hidden.is_empty() { 0 } else { trace.names.len() };
        Judge { trace, search: search.to_lowercase(), hidden, known: vec![None; judged] }
    }

    pub fn look(&mut self, value: Name) -> Look {
        let Some(known) = self.known.get_mut(value.0 as usize) else { return Look::Shown };
        *known.get_or_insert_with(|| match self.trace.text(value) {
            text if self.hidden.iter().any(|hidden| hidden == text) => Look::Hidden,
            text if text.to_lowercase().contains(&self.search) => Look::Shown,
            _ => Look::Dimmed,
        })
    }
}

#[derive(Deserialize)]
pub(super) struct Find {
    search: String,
    after: Option<f64>,
}

#[derive(Default, Serialize)]
pub(super) struct Found {
    count: usize,
    /// The start and end of the first match that starts after the given time.
    next: Option<(f64, f64)>,
}

impl View<'_> {
    pub(super) fn find(&self, find: &Find) -> Found {
        let mut found = Found::default();
        for part in &self.parts {
            let trace = part.trace;
            let mut judge = Judge::new(trace, &find.search, &[]);
            let states = trace.states.iter().flat_map(|it| &it.items).map(|it| (it.value, it.start, it.end));
            let events = trace.events.iter().flat_map(|it| &it.items).map(|it| (it.value, it.time, it.time));
            let links = trace.links.iter().flat_map(|it| &it.items).map(|it| (it.value, it.start, it.end));
            states.chain(events).chain(links).for_each(|(value, start, end)| {
                if judge.look(value) == Look::Shown {
                    found.count += 1;
                    let start = (start + part.shift).0;
                    if Some(start) > find.after && found.next.is_none_or(|(best, _)| start < best) {
                        found.next = Some((start, (end + part.shift).0));
                    }
                }
            });
        }
        found
    }
}
