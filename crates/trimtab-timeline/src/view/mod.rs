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
    /// When an MPI job's work starts and ends, by its own times.
    focus: Option<(Seconds, Seconds)>,
    /// What is added to its times.
    shift: Seconds,
    /// The number of its root among the containers of all parts.
    first_container: usize,
}

impl Part<'_> {
    fn on_axis(&self, (start, end): (Seconds, Seconds)) -> (f64, f64) {
        ((start + self.shift).0, (end + self.shift).0)
    }

    fn span(&self) -> (f64, f64) {
        self.on_axis((self.trace.start(), self.trace.end()))
    }
}

/// Traces on one time axis.
pub struct View<'a> {
    parts: Vec<Part<'a>>,
    align: Align,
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
                (Align::Start, _) => Seconds(-focus.map_or(trace.start(), |(start, _)| start).0),
                (Align::Clock, Some((first, own))) => own.duration_since(first).unwrap_or_default().into(),
                (Align::Clock, None) => Seconds(0.0),
            };
            let first_container = containers;
            containers += trace.containers.len();
            Part { title, trace, focus, shift, first_container }
        };
        View { parts: traces.into_iter().map(place).collect(), align }
    }

    pub fn title(&self) -> String {
        self.parts.iter().map(|part| part.title.as_str()).collect::<Vec<_>>().join(" and ")
    }

    pub fn item_count(&self) -> usize {
        self.parts.iter().map(|part| part.trace.item_count()).sum()
    }

    /// The first and last time on the axis, which always has some length.
    fn span(&self) -> (f64, f64) {
        covering(self.parts.iter().map(Part::span))
    }

    /// The window that is shown first. The run of the tuner that an MPI job lies within does not widen it.
    fn focus(&self) -> (f64, f64) {
        let jobs: Vec<_> = self.parts.iter().filter_map(|part| Some(part.on_axis(part.focus?))).collect();
        let holds_job = |&(start, end): &(f64, f64)| {
            self.align == Align::Clock && jobs.iter().any(|job| start <= job.0 && job.1 <= end)
        };
        let others = self.parts.iter().filter(|part| part.focus.is_none()).map(Part::span);
        covering(others.filter(|span| !holds_job(span)).chain(jobs.iter().copied()))
    }
}

fn covering(periods: impl Iterator<Item = (f64, f64)>) -> (f64, f64) {
    let (start, end) = periods.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
    (start, if end > start { end } else { start + 1.0 })
}
