//! What there is to draw in one window of time.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::reduce::{self, Grid, Look};
use super::search::Judge;
use super::{Part, View};
use crate::model::{ContainerId, Event, Extra, Link, Name, Sample, Seconds, State, Track};

const MAX_COLUMNS: usize = 4096;

#[derive(Deserialize)]
pub(crate) struct Query {
    from: f64,
    to: f64,
    columns: usize,
    /// A track with no more items than this in the window is sent whole.
    exact: usize,
    /// More links than this are thinned evenly.
    arrows: usize,
    /// For each container, whether it is shown. Those beyond the end are.
    #[serde(default)]
    shown: Vec<bool>,
    #[serde(default)]
    hidden: Vec<String>,
    #[serde(default)]
    search: String,
}

impl Query {
    /// The whole time axis, in the given detail.
    pub fn overview(view: &View, columns: usize, exact: usize) -> Self {
        let (from, to) = view.span();
        Query {
            from,
            to,
            columns,
            exact,
            arrows: exact,
            shown: vec![],
            hidden: vec![],
            search: String::new(),
        }
    }

    /// Spends all the columns on the window that is shown first.
    pub fn focused(self, view: &View) -> Self {
        let (from, to) = view.focus();
        Query { from, to, ..self }
    }

    fn shows(&self, part: &Part, container: ContainerId) -> bool {
        self.shown.get(part.first_container + container.index()).copied().unwrap_or(true)
    }

    fn grid(&self, part: &Part) -> Grid {
        let [from, to] = [self.from, self.to].map(|time| Seconds(time) - part.shift);
        Grid { from, to, columns: self.columns.clamp(1, MAX_COLUMNS) }
    }
}

/// A place in a scene's `texts`.
type Text = usize;

#[derive(Default, Serialize)]
struct Lane {
    /// Start, end, value, depth and details.
    states: Vec<(f64, f64, Text, u32, Text)>,
    /// Column, value and the thousandths of the column that it fills.
    mix: Vec<(usize, Text, u16)>,
    /// Time and value; an unknown value is `null`.
    samples: Vec<(f64, f64)>,
    /// Time, value, details and how many events this one stands for.
    events: Vec<(f64, Text, Text, usize)>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Scene<'a> {
    /// Where column 0 starts, and how long a column is.
    from: f64,
    step: f64,
    /// The first is empty.
    texts: Vec<Cow<'a, str>>,
    lanes: Vec<Lane>,
    /// Start, end, value, details, and the containers at both ends.
    links: Vec<(f64, f64, Text, Text, usize, usize)>,
    /// One link in this many was kept.
    link_stride: u64,
    /// Whether anything was left out or summed.
    reduced: bool,
}

impl<'a> View<'a> {
    pub(crate) fn scene(&self, query: &Query) -> Scene<'a> {
        let step = (query.to - query.from) / query.columns.clamp(1, MAX_COLUMNS) as f64;
        let mut scene =
            Scene { from: query.from, step, texts: vec!["".into()], link_stride: 1, ..Scene::default() };
        let mut links = Thinned { kept: Vec::new(), seen: 0, stride: 1, bar: u64::MAX, limit: query.arrows };
        let mut places = Vec::new();
        for (number, part) in self.parts.iter().enumerate() {
            let judge = Judge::new(part.trace, &query.search, &query.hidden);
            let mut texts = Texts::new(part);
            let mut painter =
                Painter { scene: &mut scene, texts: &mut texts, query, grid: query.grid(part), judge };
            painter.lanes(&part.trace.states, Painter::states);
            painter.lanes(&part.trace.variables, Painter::samples);
            painter.lanes(&part.trace.events, Painter::events);
            painter.links(|link| links.offer((number, link)));
            places.push(texts);
        }
        scene.link_stride = links.stride;
        scene.reduced |= links.stride > 1;
        for (_, (number, link)) in links.kept {
            let texts = &mut places[number];
            let (value, details) =
                (texts.name(&mut scene, link.value), texts.details(&mut scene, link.extra));
            let [from, to] = [link.from, link.to].map(|id| texts.part.first_container + id.index());
            scene.links.push((texts.time(link.start), texts.time(link.end), value, details, from, to));
        }
        scene
    }
}

/// About one in `stride` of the items offered, where the stride doubles whenever there would be too many.
struct Thinned<T> {
    /// Each with its ticket.
    kept: Vec<(u64, T)>,
    seen: u64,
    stride: u64,
    /// The highest ticket that is kept.
    bar: u64,
    limit: usize,
}

impl<T> Thinned<T> {
    fn offer(&mut self, item: T) {
        // Steps of the golden ratio spread evenly, and never fall in with a regular pattern of messages.
        self.seen += 1;
        let ticket = self.seen.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if ticket <= self.bar {
            self.kept.push((ticket, item));
        }
        if self.kept.len() > self.limit {
            (self.stride, self.bar) = (self.stride.saturating_mul(2), self.bar / 2);
            self.kept.retain(|&(ticket, _)| ticket <= self.bar);
        }
    }
}

/// Translates one part's names and times for a scene.
struct Texts<'p, 'a> {
    part: &'p Part<'a>,
    names: HashMap<Name, Text>,
    details: HashMap<String, Text>,
}

impl<'p, 'a> Texts<'p, 'a> {
    fn new(part: &'p Part<'a>) -> Self {
        Texts { part, names: HashMap::default(), details: HashMap::default() }
    }

    fn time(&self, time: Seconds) -> f64 {
        (time + self.part.shift).0
    }

    fn name(&mut self, scene: &mut Scene<'a>, name: Name) -> Text {
        *self.names.entry(name).or_insert_with(|| scene.add_text(self.part.trace.text(name).into()))
    }

    fn details(&mut self, scene: &mut Scene<'a>, extra: Extra) -> Text {
        if extra == Extra::NONE {
            return 0;
        }
        let lines: Vec<_> =
            self.part.trace.fields(extra).map(|(name, value)| format!("{name}: {value}")).collect();
        *self.details.entry(lines.join("\n")).or_insert_with_key(|text| scene.add_text(text.clone().into()))
    }
}

impl<'a> Scene<'a> {
    fn add_text(&mut self, text: Cow<'a, str>) -> Text {
        self.texts.push(text);
        self.texts.len() - 1
    }
}

/// Adds one part's lanes to a scene.
struct Painter<'s, 'p, 'a> {
    scene: &'s mut Scene<'a>,
    texts: &'s mut Texts<'p, 'a>,
    query: &'s Query,
    grid: Grid,
    judge: Judge<'s>,
}

impl<'a> Painter<'_, '_, 'a> {
    fn lanes<T>(&mut self, tracks: &[Track<T>], fill: fn(&mut Self, &[T], &mut Lane)) {
        for track in tracks {
            let mut lane = Lane::default();
            if self.query.shows(self.texts.part, track.container) {
                fill(self, &track.items, &mut lane);
            }
            self.scene.lanes.push(lane);
        }
    }

    fn too_many(&mut self, count: usize) -> bool {
        self.scene.reduced |= count > self.query.exact;
        count > self.query.exact
    }

    fn states(&mut self, states: &[State], lane: &mut Lane) {
        let (open, within) = self.grid.states(states);
        let states = open.into_iter().chain(within);
        let (whole, shares) = match self.too_many(within.len()) {
            true => reduce::mix(states, self.grid, |value| self.judge.look(value)),
            false => (states.collect(), Vec::new()),
        };
        let Painter { scene, texts, .. } = self;
        for state in whole {
            let (value, details) = (texts.name(scene, state.value), texts.details(scene, state.extra));
            lane.states.push((texts.time(state.start), texts.time(state.end), value, state.depth, details));
        }
        for share in shares {
            let value = share.value.map_or(0, |value| texts.name(scene, value));
            lane.mix.push((share.column, value, (share.fraction * 1000.0).round() as u16));
        }
    }

    fn samples(&mut self, samples: &[Sample], lane: &mut Lane) {
        let first = samples.partition_point(|sample| sample.time <= self.grid.from).saturating_sub(1);
        let samples = &samples[first..];
        let samples = &samples[..samples.partition_point(|sample| sample.time <= self.grid.to)];
        let kept = match self.too_many(samples.len()) {
            true => reduce::extremes(samples, self.grid),
            false => samples.iter().collect(),
        };
        lane.samples.extend(kept.into_iter().map(|sample| (self.texts.time(sample.time), sample.value)));
    }

    fn events(&mut self, events: &[Event], lane: &mut Lane) {
        let events = &events[events.partition_point(|event| event.time < self.grid.from)..];
        let events = &events[..events.partition_point(|event| event.time <= self.grid.to)];
        let runs: Vec<&[Event]> = match self.too_many(events.len()) {
            true => self.grid.runs(events, |event| event.time).collect(),
            false => events.chunks(1).collect(),
        };
        let Painter { scene, texts, judge, .. } = self;
        for run in runs {
            let event = run.iter().find(|event| judge.look(event.value) == Look::Shown).unwrap_or(&run[0]);
            let (value, details) = (texts.name(scene, event.value), texts.details(scene, event.extra));
            lane.events.push((texts.time(event.time), value, details, run.len()));
        }
    }

    fn links(&mut self, mut offer: impl FnMut(&'a Link)) {
        let Painter { query, grid, .. } = *self;
        let part = self.texts.part;
        if query.arrows == 0 {
            return;
        }
        for link in part.trace.links.iter().flat_map(|track| &track.items) {
            let crosses = link.start.max(link.end) >= grid.from && link.start.min(link.end) <= grid.to;
            if crosses && query.shows(part, link.from) && query.shows(part, link.to) {
                offer(link);
            }
        }
    }
}
