//! The types, values and containers that a Paje file has declared, by alias and by name.

use foldhash::HashMap;

use super::definition::{Action, Record, Role};
use super::{Fault, MAX_CONTAINER_DEPTH};
use crate::warnings::quoted;
use crate::{Builder, Color, ContainerId, Kind, Name, Scale, Seconds, TypeId};

/// Things by their alias, or by their name where no alias is the same.
struct Directory<T> {
    /// Also whether the key is the thing's identifier: its alias, or its name if it has no alias.
    entries: HashMap<Box<str>, (T, bool)>,
    /// The same for the short keys that nearly every line uses, which compare as one number.
    short: HashMap<u64, T>,
}

/// A key of up to eight bytes as a number. No word holds a NUL, so no two share one.
#[inline(always)]
fn packed(key: &str) -> Option<u64> {
    let key = key.as_bytes();
    match (key.len(), key.first_chunk(), key.last_chunk()) {
        (9.., ..) => None,
        (length, Some(&first), Some(&last)) => Some(
            u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << (8 * (length - 4)),
        ),
        (0, ..) => Some(0),
        (length, ..) => {
            let placed = |at: usize| u64::from(key[at]) << (8 * at);
            Some(placed(0) | placed(length / 2) | placed(length - 1))
        }
    }
}

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Directory { entries: HashMap::default(), short: HashMap::default() }
    }
}

fn identifier<'a>(record: Record<'a>) -> &'a str {
    Some(record.get(Role::Alias)).filter(|alias| !alias.is_empty()).unwrap_or(record.get(Role::Name))
}

impl<T: Copy> Directory<T> {
    fn with_root(root: T) -> Self {
        let mut directory = Directory::default();
        directory.insert("0", root, true);
        directory.insert("/", root, false);
        directory
    }

    fn insert(&mut self, key: &str, thing: T, identifies: bool) {
        self.entries.insert(key.into(), (thing, identifies));
        self.short.extend(packed(key).map(|key| (key, thing)));
    }

    #[inline(always)]
    fn get(&self, key: &str) -> Option<T> {
        match packed(key) {
            Some(key) => self.short.get(&key).copied(),
            None => self.entries.get(key).map(|&(thing, _)| thing),
        }
    }

    /// What already has the identifier that a record declares.
    fn holder(&self, record: Record) -> Option<T> {
        self.entries.get(identifier(record)).filter(|(_, identifies)| *identifies).map(|&(thing, _)| thing)
    }

    fn declare(&mut self, record: Record, thing: T) {
        self.insert(identifier(record), thing, true);
        let name = record.get(Role::Name);
        if self.entries.get(name).is_none_or(|(_, identifies)| !identifies) {
            self.insert(name, thing, false);
        }
    }
}

#[derive(Default)]
struct Life {
    depth: usize,
    children: Vec<ContainerId>,
    end: Option<Seconds>,
    last_use: Option<Seconds>,
}

pub(super) struct Hierarchy {
    types: Directory<TypeId>,
    containers: Directory<ContainerId>,
    /// By type.
    values: Vec<Directory<Name>>,
    /// By container.
    lives: Vec<Life>,
}

impl Hierarchy {
    pub fn new() -> Self {
        Hierarchy {
            types: Directory::with_root(TypeId::ROOT),
            containers: Directory::with_root(ContainerId::ROOT),
            values: vec![Directory::default()],
            lives: vec![Life::default()],
        }
    }

    #[inline]
    pub fn container(&self, key: &str) -> Result<ContainerId, Fault> {
        self.containers.get(key).ok_or_else(|| format!("there is no container {}", quoted(key)))
    }

    /// The first container that a record needs and that has not been created.
    pub fn missing<'a>(&self, record: Record<'a>) -> Option<&'a str> {
        let roles: &[Role] = match record.definition.action {
            Action::Destroy => &[Role::Name],
            _ => &[Role::Container, Role::StartContainer, Role::EndContainer],
        };
        roles
            .iter()
            .map(|&role| record.get(role))
            .find(|key| !key.is_empty() && self.containers.get(key).is_none())
    }

    #[inline]
    fn any_type(&self, key: &str) -> Result<TypeId, Fault> {
        self.types.get(key).ok_or_else(|| format!("there is no type {}", quoted(key)))
    }

    #[inline]
    fn type_of_kind(&self, key: &str, kind: Kind, builder: &Builder) -> Result<TypeId, Fault> {
        let id = self.any_type(key)?;
        match builder.so_far().type_of(id).kind {
            found if found == kind => Ok(id),
            found => Err(format!("{} is a type of {found:?}, not of {kind:?}", quoted(key))),
        }
    }

    /// The container that a record speaks of, and the type in it.
    #[inline]
    pub fn place(
        &self,
        record: Record,
        kind: Kind,
        builder: &Builder,
    ) -> Result<(ContainerId, TypeId), Fault> {
        let container = self.container(record.get(Role::Container))?;
        let type_id = self.type_of_kind(record.get(Role::Type), kind, builder)?;
        let trace = builder.so_far();
        if trace.type_of(type_id).parent != trace.container(container).type_id {
            let [name, owner] = [trace.type_name(type_id), trace.container_name(container)].map(quoted);
            return Err(format!("type {name} does not belong in container {owner}"));
        }
        Ok((container, type_id))
    }

    /// A value need not have been declared.
    #[inline]
    pub fn value(&mut self, record: Record, type_id: TypeId, builder: &mut Builder) -> Name {
        const MAX_REMEMBERED: usize = 256;
        let (text, values) = (record.get(Role::Value), &mut self.values[type_id.0 as usize]);
        values.get(text).unwrap_or_else(|| {
            let name = builder.name(text);
            // A short value is found sooner here than among all names.
            if values.short.len() < MAX_REMEMBERED {
                values.short.extend(packed(text).map(|key| (key, name)));
            }
            name
        })
    }

    pub fn end_of(&self, container: ContainerId) -> Option<Seconds> {
        self.lives[container.index()].end
    }

    pub fn last_use(&self, container: ContainerId) -> Option<Seconds> {
        self.lives[container.index()].last_use
    }

    #[inline]
    pub fn note_use(&mut self, container: ContainerId, time: Seconds) {
        let last_use = &mut self.lives[container.index()].last_use;
        *last_use = Some(last_use.map_or(time, |last| last.max(time)));
    }

    pub fn define_type(&mut self, record: Record, kind: Kind, builder: &mut Builder) -> Result<(), Fault> {
        let parent = self.type_of_kind(record.get(Role::Type), Kind::Container, builder)?;
        if kind == Kind::Link {
            self.type_of_kind(record.get(Role::StartContainerType), Kind::Container, builder)?;
            self.type_of_kind(record.get(Role::EndContainerType), Kind::Container, builder)?;
        }
        if self.types.holder(record).is_some() {
            return Err(format!("type {} is defined twice", quoted(identifier(record))));
        }
        let color = color(record.get(Role::Color))?;
        let (name, unit) =
            (builder.name(record.get(Role::Name)), builder.name(record.get(Role::Unit).trim()));
        let id = builder.add_type(parent, kind, name);
        let defined = builder.type_mut(id);
        (defined.color, defined.unit) = (color, unit);
        defined.scale = if record.get(Role::Scale) == "log" { Scale::Log } else { Scale::Linear };
        self.types.declare(record, id);
        self.values.push(Directory::default());
        Ok(())
    }

    pub fn define_value(&mut self, record: Record, builder: &mut Builder) -> Result<(), Fault> {
        let type_id = self.any_type(record.get(Role::Type))?;
        let name = builder.name(record.get(Role::Name));
        if let Some(color) = color(record.get(Role::Color))? {
            builder.color_value(type_id, name, color);
        }
        self.values[type_id.0 as usize].declare(record, name);
        Ok(())
    }

    pub fn create(&mut self, record: Record, time: Seconds, builder: &mut Builder) -> Result<(), Fault> {
        let (parent, type_id) = self.place(record, Kind::Container, builder)?;
        if self.containers.holder(record).is_some_and(|holder| self.end_of(holder).is_none()) {
            return Err(format!("container {} already exists", quoted(identifier(record))));
        }
        let depth = self.lives[parent.index()].depth + 1;
        if depth > MAX_CONTAINER_DEPTH {
            return Err(format!("containers may nest at most {MAX_CONTAINER_DEPTH} deep"));
        }
        let (name, extra) = (builder.name(record.get(Role::Name)), record.extra(builder));
        let id = builder.add_container(parent, type_id, name, time);
        builder.describe_container(id, extra);
        self.containers.declare(record, id);
        self.lives[parent.index()].children.push(id);
        self.lives.push(Life { depth, ..Life::default() });
        Ok(())
    }

    /// Ends a container and all that it holds, and returns it.
    pub fn destroy(
        &mut self,
        record: Record,
        time: Seconds,
        builder: &mut Builder,
    ) -> Result<ContainerId, Fault> {
        let id = self.container(record.get(Role::Name))?;
        self.type_of_kind(record.get(Role::Type), Kind::Container, builder)?;
        let mut ending = vec![id];
        while let Some(id) = ending.pop() {
            let life = &mut self.lives[id.index()];
            if life.end.is_none() {
                life.end = Some(time);
                builder.end_container(id, time);
                ending.append(&mut life.children);
            }
        }
        Ok(id)
    }
}

/// Three numbers from 0 to 1, or to 255 as some tools write them, and perhaps an opacity.
fn color(text: &str) -> Result<Option<Color>, Fault> {
    let parts = text.split([' ', ',', '\t']).filter(|part| !part.is_empty());
    match parts.map(str::parse).collect::<Result<Vec<f64>, _>>().as_deref() {
        Ok([]) => Ok(None),
        Ok(&[red, green, blue] | &[red, green, blue, _]) => {
            let scale = if red.max(green).max(blue) > 1.0 { 1.0 } else { 255.0 };
            let [red, green, blue] = [red, green, blue].map(|part| (part * scale).round() as u8);
            Ok(Some(Color(red, green, blue)))
        }
        _ => Err(format!("{} is not a colour: expected red, green and blue from 0 to 1", quoted(text))),
    }
}
