//! What stays the same at every zoom: containers, lanes and the legend.

use std::collections::HashMap;

use serde::Serialize;

use super::{Part, View};
use crate::model::{Color, Name, Scale, Track, TypeId};

/// Values beyond the most common get a colour from their name, and no place in the legend.
const MAX_LEGEND: usize = 200;

#[derive(Serialize)]
pub(crate) struct Outline<'a> {
    start: f64,
    end: f64,
    /// The window that is shown first.
    focus: (f64, f64),
    containers: Vec<Node<'a>>,
    /// For each trace its states, then variables, then events; a scene's lanes are in the same order.
    lanes: Vec<Lane<'a>>,
    /// The values of states, the one that takes the most time first.
    legend: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Node<'a> {
    name: &'a str,
    parent: Option<usize>,
    end: f64,
    /// Whether a link starts or ends here.
    linked: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum LaneKind {
    States,
    Variable,
    Events,
}

#[derive(Serialize)]
struct Lane<'a> {
    kind: LaneKind,
    container: usize,
    name: &'a str,
    unit: &'a str,
    log: bool,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    color: Option<String>,
    #[serde(skip)]
    seconds: f64,
}

impl Outline<'_> {
    /// For a page that holds nothing outside the first window.
    pub(crate) fn cropped(self) -> Self {
        Outline { start: self.focus.0, end: self.focus.1, ..self }
    }
}

impl View<'_> {
    pub(crate) fn outline(&self) -> Outline<'_> {
        let (start, end) = self.span();
        let (mut containers, mut lanes) = (Vec::new(), Vec::new());
        for part in &self.parts {
            containers.extend(nodes(part));
            lanes.extend(part.trace.states.iter().map(|track| lane(part, track, LaneKind::States)));
            lanes.extend(part.trace.variables.iter().map(|track| lane(part, track, LaneKind::Variable)));
            lanes.extend(part.trace.events.iter().map(|track| lane(part, track, LaneKind::Events)));
        }
        Outline { start, end, focus: self.focus(), containers, lanes, legend: self.legend() }
    }

    fn legend(&self) -> Vec<Entry<'_>> {
        let mut entries: HashMap<&str, Entry> = HashMap::new();
        for Part { trace, .. } in &self.parts {
            let mut totals: foldhash::HashMap<(TypeId, Name), f64> = Default::default();
            for track in &trace.states {
                for state in &track.items {
                    *totals.entry((track.type_id, state.value)).or_default() += (state.end - state.start).0;
                }
            }
            let mut totals: Vec<_> = totals.into_iter().collect();
            totals.sort_by_key(|&(key, _)| key);
            for ((type_id, value), seconds) in totals {
                let name = trace.text(value);
                let entry = entries.entry(name).or_insert(Entry { name, color: None, seconds: 0.0 });
                entry.seconds += seconds;
                if let Some(Color(red, green, blue)) = trace.color(type_id, value) {
                    entry.color.get_or_insert_with(|| format!("#{red:02x}{green:02x}{blue:02x}"));
                }
            }
        }
        let mut entries: Vec<Entry> = entries.into_values().collect();
        entries.sort_by(|a, b| b.seconds.total_cmp(&a.seconds).then(a.name.cmp(b.name)));
        entries.truncate(MAX_LEGEND);
        entries
    }
}

fn nodes<'a>(part: &'a Part) -> Vec<Node<'a>> {
    let node = |container: &crate::Container| Node {
        name: part.trace.text(container.name),
        parent: Some(part.first_container + container.parent.index()),
        end: (container.end + part.shift).0,
        linked: false,
    };
    let mut nodes: Vec<Node> = part.trace.containers.iter().map(node).collect();
    if let Some(root) = nodes.first_mut() {
        (root.name, root.parent) = (&part.title, None);
    }
    for link in part.trace.links.iter().flat_map(|track| &track.items) {
        nodes[link.from.index()].linked = true;
        nodes[link.to.index()].linked = true;
    }
    nodes
}

fn lane<'a, T>(part: &'a Part, track: &Track<T>, kind: LaneKind) -> Lane<'a> {
    let described = part.trace.type_of(track.type_id);
    Lane {
        kind,
        container: part.first_container + track.container.index(),
        name: part.trace.text(described.name),
        unit: part.trace.text(described.unit),
        log: described.scale == Scale::Log,
    }
}
