//! What the viewer is told about traces: their outline once, and a scene for each window of time.
//!
//! The shapes are mirrored in `assets/types.js`.

mod focus;
mod outline;
mod reduce;
mod scene;
mod search;
mod serve;

pub(crate) use outline::Outline;
pub(crate) use scene::{Query, Scene};
pub use serve::Server;

use crate::model::{Seconds, Trace};

/// Where several traces stand on the one time axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// By the wall clock if every trace knows it, and otherwise at the times that they give.
    Clock,
    /// Each starts its work at zero, to compare runs on one scale.
    Start,
}

/// One trace among those shown.
struct Part<'a> {
    title: String,
    trace: &'a Trace,
    /// When its work starts and ends, by its own times.
    focus: (Seconds, Seconds),
    /// What is added to its times.
    shift: Seconds,
    /// The number of its root among the containers of all parts.
    first_container: usize,
}

/// Traces on one time axis.
pub struct View<'a> {
    parts: Vec<Part<'a>>,
}

impl<'a> View<'a> {
    /// Places traces, each with its title.
    pub fn new(traces: impl IntoIterator<Item = (String, &'a Trace)>, align: Align) -> Self {
        let traces: Vec<_> = traces.into_iter().collect();
        // `None` is the least, so this is `None` unless every trace has an origin.
        let first_origin = traces.iter().map(|(_, trace)| trace.origin()).min().flatten();
        let mut containers = 0;
        let place = |(title, trace): (String, &'a Trace)| {
            let focus = focus::of(trace);
            let shift = match (align, first_origin.zip(trace.origin())) {
                (Align::Start, _) => Seconds(-focus.0.0),
                (Align::Clock, Some((first, own))) => own.duration_since(first).unwrap_or_default().into(),
                (Align::Clock, None) => Seconds(0.0),
            };
            let first_container = containers;
            containers += trace.containers.len();
            Part { title, trace, focus, shift, first_container }
        };
        View { parts: traces.into_iter().map(place).collect() }
    }

    pub fn title(&self) -> String {
        self.parts.iter().map(|part| part.title.as_str()).collect::<Vec<_>>().join(" and ")
    }

    pub fn item_count(&self) -> usize {
        self.parts.iter().map(|part| part.trace.item_count()).sum()
    }

    /// The first and last time on the axis, which always has some length.
    fn span(&self) -> (f64, f64) {
        self.covering(|part| (part.trace.start(), part.trace.end()))
    }

    /// The window that is shown first.
    fn focus(&self) -> (f64, f64) {
        self.covering(|part| part.focus)
    }

    fn covering(&self, period: impl Fn(&Part) -> (Seconds, Seconds)) -> (f64, f64) {
        let start = self.parts.iter().map(|part| (period(part).0 + part.shift).0).reduce(f64::min);
        let end = self.parts.iter().map(|part| (period(part).1 + part.shift).0).reduce(f64::max);
        let (start, end) = (start.unwrap_or(0.0), end.unwrap_or(0.0));
        (start, if end > start { end } else { start + 1.0 })
    }
}
