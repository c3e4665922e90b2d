//! Judges whether one of the job's descriptors may be changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::fd::AsFd;
use std::path::PathBuf;

use super::descriptor::Descriptor;
use super::kernel::Kernel;
use super::mappings::mappings;
use super::opens::Open;
use super::{Disk, FileId, FileInfo, Filesystem, KiB, Mounts, Reach};
use crate::Process;
use crate::journal::{Journal, Reservations};

pub struct Rules<'a> {
    pub kernel: Option<&'a Kernel>,
    pub journal: &'a Journal,
    pub only: &'a BTreeSet<u64>,
    pub held: &'a HashSet<(Disk, KiB)>,
    /// `None` if this user cannot act.
    pub reservations: Option<&'a Reservations>,
    pub readers: &'a [Process],
}

/// Lives for one pass over the job's descriptors, and reads each table at most once in it.
pub struct Examiner<'a> {
    rules: Rules<'a>,
    own_mounts: Option<Mounts>,
    mounts: HashMap<Process, Mounts>,
    /// Each disk's value without any run's claim.
    defaults: HashMap<Disk, Option<KiB>>,
    mapped: Option<HashMap<u64, (PathBuf, bool)>>,
}

impl<'a> Examiner<'a> {
    pub fn new(rules: Rules<'a>) -> Self {
        Examiner { rules, own_mounts: None, mounts: HashMap::new(), defaults: HashMap::new(), mapped: None }
    }

    fn allows(&self, devices: &[u64]) -> bool {
        self.rules.only.is_empty() || devices.iter().any(|device| self.rules.only.contains(device))
    }

    fn own_mounts(&mut self) -> &Mounts {
        self.own_mounts.get_or_insert_with(|| Mounts::own().unwrap_or_default())
    }

    fn default_of(&mut self, disk: &Disk) -> Option<KiB> {
        let read = || self.rules.journal.original_of(&disk.knob()).and_then(|value| disk.parse(&value)).ok();
        *self.defaults.entry(disk.clone()).or_insert_with(read)
    }

    /// A mapped file's path, and whether it is code.
    fn mapping(&mut self, file: FileId) -> Option<(PathBuf, bool)> {
        let all = self.mapped.get_or_insert_with(|| {
            let mut all = HashMap::<u64, (PathBuf, bool)>::new();
            for mapping in self.rules.readers.iter().flat_map(|process| mappings(*process)) {
                all.entry(mapping.file.inode).or_insert((mapping.path, false)).1 |= mapping.executable;
            }
            all
        });
        all.get(&file.inode).cloned()
    }

    /// `None` if the descriptor is not a reading open of `file`.
    pub fn examine(&mut self, file: FileId, descriptor: Descriptor, seen_before: bool) -> Option<Open> {
        let details = descriptor.details().filter(|details| details.reads_ahead())?;
        let mounts = self
            .mounts
            .entry(descriptor.process)
            .or_insert_with(|| Mounts::of(descriptor.process).unwrap_or_default());
        let filesystem = mounts.with_id(details.mount_id)?.clone();
        if filesystem.kind != "overlay"
            && ![filesystem.device, descriptor.shown.device].contains(&file.device)
        {
            return None;
        }
        let disk = match filesystem.kind.as_str() {
            "overlay" => descriptor.path().and_then(|path| self.own_mounts().disk_of(&filesystem, &path)),
            _ => filesystem.disk(),
        };
        let original = disk.as_ref().and_then(|disk| self.default_of(disk));
        let mut open = Open {
            descriptor,
            reach: Reach::Open,
            disk,
            address: None,
            original,
            current: None,
            entry: None,
        };
        open.reach = if !self.allows(&[filesystem.device, file.device]) {
            Reach::Outside
        } else if filesystem.has_own_prefetch() {
            Reach::NoDisk
        } else if details.is_writable() && filesystem.flushes_on_close() {
            Reach::RemoteWritable
        } else if self.rules.reservations.is_none() {
            Reach::Denied
        } else if details.locked && !seen_before {
            Reach::Locked
        } else if self.rules.reservations.is_some_and(|reservations| !reservations.take(descriptor.process)) {
            Reach::AnotherTuner
        } else {
            self.look_inside(file, &mut open)?
        };
        Some(open)
    }

    fn look_inside(&mut self, file: FileId, open: &mut Open) -> Option<Reach> {
        let Ok(borrowed) = open.descriptor.borrow() else { return Some(Reach::Denied) };
        let borrowed = borrowed?;
        let Some(kernel) = self.rules.kernel else {
            open.current = open.disk.as_ref().and_then(|disk| disk.readahead().ok());
            // RANDOM, which trimtab would erase unseen, has no effect on a mapping.
            let known = if self.mapping(file).is_some() { Reach::Open } else { Reach::AdviceUnknown };
            return Some(if open.original.is_some() { known } else { Reach::NoDisk });
        };
        let state = kernel.inspect(borrowed.as_fd()).ok().filter(|state| state.id == file)?;
        drop(borrowed);
        let value = state.readahead();
        (open.disk, open.address, open.current) = (state.disk(), Some(state.address), Some(value));
        let Some((disk, default)) =
            open.disk.clone().and_then(|disk| Some((disk.clone(), self.default_of(&disk)?)))
        else {
            return Some(Reach::NoDisk);
        };
        let held_by_any_run = || self.rules.journal.claims_on(&disk.knob()).contains(&value.0.to_string());
        let from_hold =
            value != default && (self.rules.held.contains(&(disk.clone(), value)) || held_by_any_run());
        open.original = Some(if from_hold { default } else { value });
        let doubled = |(held_on, held): &(Disk, KiB)| *held_on == disk && held.doubled() == value;
        let sequential = !from_hold
            && value != default
            && (value == default.doubled() || self.rules.held.iter().any(doubled));
        Some(if state.is_random() || sequential { Reach::Advised } else { Reach::Open })
    }

    /// Describes a file for which the job has no descriptor.
    pub fn closed(&mut self, file: FileId) -> FileInfo {
        let mapping = self.mapping(file);
        let shown_on = mapping.as_ref().and_then(|(path, _)| Some(self.own_mounts().at(path)?.device));
        let disk = self.own_mounts().with_device(file.device).and_then(Filesystem::disk);
        let reach = match &mapping {
            Some((_, true)) => Reach::Executable,
            _ if !self.allows(&[file.device, shown_on.unwrap_or(file.device)]) => Reach::Outside,
            _ => Reach::Closed,
        };
        let untuned = disk.as_ref().and_then(|disk| self.default_of(disk));
        FileInfo { id: file, path: mapping.map(|(path, _)| path), disk, reach, untuned }
    }
}
