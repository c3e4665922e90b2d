//! The event model: a tree of containers, each with tracks of states, samples, events and links.

mod extra;
mod items;
mod names;

use std::collections::BTreeMap;
use std::time::SystemTime;

pub use extra::{Extra, Field};
pub use items::{Endpoint, Event, Link, Sample, Seconds, State};
pub use names::Name;
pub(crate) use names::Names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ContainerId(pub(crate) u32);

impl ContainerId {
    /// The container that every trace starts with, and its own parent.
    pub const ROOT: ContainerId = ContainerId(0);

    /// Its place in [`Trace::containers`]. A parent comes before its children.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(pub(crate) u32);

impl TypeId {
    pub(crate) const ROOT: TypeId = TypeId(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Container,
    State,
    Variable,
    Event,
    Link,
}

/// How a variable's axis is drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    #[default]
    Linear,
    Log,
}

/// Red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Color(pub u8, pub u8, pub u8);

/// What a container or a track is, such as "Rank" or "Readahead".
#[derive(Clone, Debug)]
pub struct Type {
    pub name: Name,
    pub kind: Kind,
    /// The type of the containers that hold it.
    pub parent: TypeId,
    /// A variable's unit, or empty.
    pub unit: Name,
    pub scale: Scale,
    pub color: Option<Color>,
}

/// Something that has a timeline: a job, a file, a rank, a worker.
#[derive(Clone, Debug)]
pub struct Container {
    pub name: Name,
    pub type_id: TypeId,
    pub parent: ContainerId,
    pub start: Seconds,
    pub end: Seconds,
    pub extra: Extra,
}

/// The items of one type in one container, in the order of their start.
#[derive(Clone, Debug)]
pub struct Track<T> {
    pub container: ContainerId,
    pub type_id: TypeId,
    pub items: Vec<T>,
}

/// A finished timeline, made by a [`Builder`](crate::Builder) or by [`load`](crate::load).
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub(crate) names: Names,
    pub(crate) extras: extra::Extras,
    pub(crate) types: Vec<Type>,
    pub(crate) containers: Vec<Container>,
    pub(crate) states: Vec<Track<State>>,
    pub(crate) variables: Vec<Track<Sample>>,
    pub(crate) events: Vec<Track<Event>>,
    pub(crate) links: Vec<Track<Link>>,
    pub(crate) colors: BTreeMap<(TypeId, Name), Color>,
    pub(crate) start: Seconds,
    pub(crate) origin: Option<SystemTime>,
    pub(crate) warnings: Vec<String>,
}

impl Trace {
    #[inline]
    pub fn text(&self, name: Name) -> &str {
        self.names.get(name)
    }

    /// Every container, the root first.
    pub fn containers(&self) -> impl Iterator<Item = (ContainerId, &Container)> {
        (0..).map(ContainerId).zip(&self.containers)
    }

    pub fn container(&self, id: ContainerId) -> &Container {
        &self.containers[id.index()]
    }

    pub fn container_name(&self, id: ContainerId) -> &str {
        self.text(self.container(id).name)
    }

    pub fn type_of(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize]
    }

    pub fn type_name(&self, id: TypeId) -> &str {
        self.text(self.type_of(id).name)
    }

    pub fn states(&self) -> &[Track<State>] {
        &self.states
    }

    pub fn variables(&self) -> &[Track<Sample>] {
        &self.variables
    }

    pub fn events(&self) -> &[Track<Event>] {
        &self.events
    }

    pub fn links(&self) -> &[Track<Link>] {
        &self.links
    }

    /// Each sample of a variable with the time until which it holds.
    pub fn steps<'a>(
        &self,
        track: &'a Track<Sample>,
    ) -> impl Iterator<Item = (&'a Sample, Seconds)> + use<'a> {
        let ends =
            track.items.iter().skip(1).map(|next| next.time).chain([self.container(track.container).end]);
        track.items.iter().zip(ends)
    }

    /// An item's extra fields, by name.
    pub fn fields(&self, extra: Extra) -> impl Iterator<Item = (&str, Field<'_>)> {
        self.extras.get(&self.names, extra)
    }

    /// One extra field. The case of its name does not matter.
    pub fn field(&self, extra: Extra, name: &str) -> Option<Field<'_>> {
        self.fields(extra).find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The colour that the trace asks for a value of a type.
    pub fn color(&self, type_id: TypeId, value: Name) -> Option<Color> {
        self.colors.get(&(type_id, value)).copied()
    }

    /// The earliest time in the trace.
    pub fn start(&self) -> Seconds {
        self.start
    }

    pub fn end(&self) -> Seconds {
        self.containers.first().map_or(self.start, |root| root.end)
    }

    /// The wall-clock time of second 0, if known.
    pub fn origin(&self) -> Option<SystemTime> {
        self.origin
    }

    /// The number of states, samples, events and links.
    pub fn item_count(&self) -> usize {
        fn count<T>(tracks: &[Track<T>]) -> usize {
            tracks.iter().map(|track| track.items.len()).sum()
        }
        count(&self.states) + count(&self.variables) + count(&self.events) + count(&self.links)
    }

    /// What was wrong with the input but did not stop it from loading.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
