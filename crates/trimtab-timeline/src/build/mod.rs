//! Makes a trace. Items may come in any order, and nothing here fails: `finish` sorts and closes.

mod finish;
mod states;

use std::marker::PhantomData;
use std::time::SystemTime;

use foldhash::HashMap;

use crate::model::{
    Color, Container, ContainerId, Endpoint, Event, Extra, Field, Kind, Link, Name, Sample, Scale, Seconds,
    State, Trace, Track, Type, TypeId,
};
use states::Stack;

/// The end of a state or container that has not ended.
const OPEN: Seconds = Seconds(f64::INFINITY);

/// A track under construction, of `State`, `Sample`, `Event` or `Link`.
#[derive(Debug, PartialEq)]
pub struct TrackId<T>(usize, PhantomData<T>);

impl<T> Clone for TrackId<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for TrackId<T> {}

impl<T> TrackId<T> {
    /// The track's place among those of its kind.
    pub(crate) fn index(self) -> usize {
        self.0
    }

    pub(crate) fn at(index: usize) -> Self {
        TrackId(index, PhantomData)
    }
}

/// Text, or a [`Name`] made earlier, which saves a look-up in a hot loop.
pub trait Label {
    fn name(self, builder: &mut Builder) -> Name;
}

impl Label for Name {
    fn name(self, _: &mut Builder) -> Name {
        self
    }
}

impl<T: AsRef<str> + ?Sized> Label for &T {
    fn name(self, builder: &mut Builder) -> Name {
        builder.name(self.as_ref())
    }
}

/// A step of a variable. Sums wait for `finish`, when the steps are in order.
#[derive(Debug)]
struct Change {
    time: Seconds,
    value: f64,
    extra: Extra,
    relative: bool,
}

#[derive(Debug)]
pub struct Builder {
    trace: Trace,
    /// Beside `trace.states`.
    stacks: Vec<Stack>,
    /// Beside `trace.variables`.
    changes: Vec<Vec<Change>>,
    types: HashMap<(TypeId, Kind, Name), TypeId>,
    tracks: HashMap<(ContainerId, TypeId), usize>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    pub fn new() -> Self {
        let mut builder = Builder {
            trace: Trace::default(),
            stacks: Vec::new(),
            changes: Vec::new(),
            types: HashMap::default(),
            tracks: HashMap::default(),
        };
        let root = builder.name("0");
        builder.add_type(TypeId::ROOT, Kind::Container, root);
        builder.add_container(ContainerId::ROOT, TypeId::ROOT, root, Seconds(0.0));
        builder
    }

    pub fn name(&mut self, text: &str) -> Name {
        self.trace.names.intern(text)
    }

    /// Stores extra fields, such as `[("Size", Field::Int(8)), ("Tag", Field::Int(0))]`.
    pub fn extra<'a>(&mut self, fields: impl IntoIterator<Item = (impl Label, Field<'a>)>) -> Extra {
        for (name, value) in fields {
            let name = name.name(self);
            self.trace.extras.push(&mut self.trace.names, name, value);
        }
        self.trace.extras.close()
    }

    /// Gives the wall-clock time of second 0, which lets the viewer put several traces on one axis.
    pub fn set_origin(&mut self, origin: SystemTime) {
        self.trace.origin = Some(origin);
    }

    /// Records a fault of the input for the user.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.trace.warnings.push(warning.into());
    }

    /// Adds a container. Unless it is ended, it lasts as long as its parent.
    pub fn container(
        &mut self,
        parent: ContainerId,
        type_name: &str,
        name: &str,
        start: Seconds,
    ) -> ContainerId {
        let type_id = self.type_in(parent, Kind::Container, type_name);
        let name = self.name(name);
        self.add_container(parent, type_id, name, start)
    }

    pub fn end_container(&mut self, container: ContainerId, end: Seconds) {
        self.trace.containers[container.index()].end = end;
    }

    /// Gives a container extra fields, such as its host.
    pub fn describe_container(&mut self, container: ContainerId, extra: Extra) {
        self.trace.containers[container.index()].extra = extra;
    }

    /// A container's track of states with this name, made on first use like the other tracks.
    pub fn states(&mut self, container: ContainerId, name: &str) -> TrackId<State> {
        let type_id = self.type_in(container, Kind::State, name);
        self.track(container, type_id)
    }

    /// A container's variable with this name. The unit may be empty.
    pub fn variable(
        &mut self,
        container: ContainerId,
        name: &str,
        unit: &str,
        scale: Scale,
    ) -> TrackId<Sample> {
        let type_id = self.type_in(container, Kind::Variable, name);
        let unit = self.name(unit);
        let described = self.type_mut(type_id);
        (described.unit, described.scale) = (unit, scale);
        self.track(container, type_id)
    }

    pub fn events(&mut self, container: ContainerId, name: &str) -> TrackId<Event> {
        let type_id = self.type_in(container, Kind::Event, name);
        self.track(container, type_id)
    }

    /// A track for links between the descendants of `container`, which is usually the root.
    pub fn links(&mut self, container: ContainerId, name: &str) -> TrackId<Link> {
        let type_id = self.type_in(container, Kind::Link, name);
        self.track(container, type_id)
    }

    /// Chooses the colour of a value, on this track and on all others of its type.
    pub fn color(&mut self, track: TrackId<State>, value: impl Label, color: Color) {
        let value = value.name(self);
        self.color_value(self.trace.states[track.0].type_id, value, color);
    }

    /// Sets a variable from `time` on. NaN says that it is unknown, and leaves a gap in its plot.
    pub fn sample(&mut self, track: TrackId<Sample>, time: Seconds, value: f64) {
        self.change(track, time, value, false, Extra::NONE);
    }

    pub fn event(&mut self, track: TrackId<Event>, time: Seconds, value: impl Label, extra: Extra) {
        let value = value.name(self);
        self.trace.events[track.0].items.push(Event { time, value, extra });
    }

    pub fn link(
        &mut self,
        track: TrackId<Link>,
        from: Endpoint,
        to: Endpoint,
        value: impl Label,
        extra: Extra,
    ) {
        let value = value.name(self);
        self.keyed_link(track, [from, to], value, "", extra);
    }

    pub(crate) fn keyed_link(
        &mut self,
        track: TrackId<Link>,
        ends: [Endpoint; 2],
        value: Name,
        key: &str,
        extra: Extra,
    ) {
        let key = self.key(key);
        self.add_link(track, ends, value, key, extra);
    }

    pub(crate) fn key(&mut self, key: &str) -> Name {
        if key.is_empty() { Name::EMPTY } else { self.trace.names.append(key) }
    }

    pub(crate) fn add_link(
        &mut self,
        track: TrackId<Link>,
        [from, to]: [Endpoint; 2],
        value: Name,
        key: Name,
        extra: Extra,
    ) {
        let link = Link {
            start: from.time,
            end: to.time,
            from: from.container,
            to: to.container,
            value,
            key,
            extra,
        };
        self.trace.links[track.0].items.push(link);
    }

    pub(crate) fn change(
        &mut self,
        track: TrackId<Sample>,
        time: Seconds,
        value: f64,
        relative: bool,
        extra: Extra,
    ) {
        self.changes[track.0].push(Change { time, value, extra, relative });
    }

    pub(crate) fn join_extras(&mut self, first: Extra, second: Extra) -> Extra {
        self.trace.extras.join(first, second)
    }

    pub(crate) fn color_value(&mut self, type_id: TypeId, value: Name, color: Color) {
        self.trace.colors.insert((type_id, value), color);
    }

    /// The types, containers and names so far.
    pub(crate) fn so_far(&self) -> &Trace {
        &self.trace
    }

    pub(crate) fn type_mut(&mut self, id: TypeId) -> &mut Type {
        &mut self.trace.types[id.0 as usize]
    }

    pub(crate) fn add_type(&mut self, parent: TypeId, kind: Kind, name: Name) -> TypeId {
        self.trace.types.push(Type {
            name,
            kind,
            parent,
            unit: Name::EMPTY,
            scale: Scale::Linear,
            color: None,
        });
        TypeId(self.trace.types.len() as u32 - 1)
    }

    pub(crate) fn add_container(
        &mut self,
        parent: ContainerId,
        type_id: TypeId,
        name: Name,
        start: Seconds,
    ) -> ContainerId {
        self.trace.containers.push(Container { name, type_id, parent, start, end: OPEN, extra: Extra::NONE });
        ContainerId(self.trace.containers.len() as u32 - 1)
    }

    /// The caller makes sure that `T` suits the kind of the type.
    pub(crate) fn track<T>(&mut self, container: ContainerId, type_id: TypeId) -> TrackId<T> {
        fn add<T>(tracks: &mut Vec<Track<T>>, container: ContainerId, type_id: TypeId) -> usize {
            tracks.push(Track { container, type_id, items: Vec::new() });
            tracks.len() - 1
        }
        let Builder { trace, stacks, changes, tracks, .. } = self;
        let index = tracks.entry((container, type_id)).or_insert_with(|| match trace.type_of(type_id).kind {
            Kind::State => {
                stacks.push(Stack::default());
                add(&mut trace.states, container, type_id)
            }
            Kind::Variable => {
                changes.push(Vec::new());
                add(&mut trace.variables, container, type_id)
            }
            Kind::Event => add(&mut trace.events, container, type_id),
            Kind::Link | Kind::Container => add(&mut trace.links, container, type_id),
        });
        TrackId(*index, PhantomData)
    }

    fn type_in(&mut self, container: ContainerId, kind: Kind, name: &str) -> TypeId {
        let key = (self.trace.container(container).type_id, kind, self.name(name));
        if let Some(&known) = self.types.get(&key) {
            return known;
        }
        let added = self.add_type(key.0, kind, key.2);
        self.types.insert(key, added);
        added
    }
}
