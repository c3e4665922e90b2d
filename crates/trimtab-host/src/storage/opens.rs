//! The readahead knob: the job's opens of one file, whether they may be changed, and changing them.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::os::fd::AsFd;
use std::rc::Rc;

use rustix::fs::Advice;

use super::advice::{advise, window};
use super::descriptor::Descriptor;
use super::kernel::{Kernel, OpenState};
use super::tripwire::Tripwires;
use super::{ChangedOpen, Disk, FileId, KiB, Reach};
use crate::Result;
use crate::journal::{Entry, Journal, Undo};

/// Journal entries kept for descriptors that were closed while tuned, in case the file lives on elsewhere.
const MOST_CLOSED: usize = 256;

#[derive(Debug)]
pub struct Open {
    pub descriptor: Descriptor,
    pub reach: Reach,
    pub disk: Option<Disk>,
    pub address: Option<u64>,
    pub original: Option<KiB>,
    pub current: Option<KiB>,
    pub entry: Option<Entry>,
}

pub struct Opens {
    journal: Rc<Journal>,
    by_file: HashMap<FileId, Vec<Open>>,
    /// With the file and address, by which a new descriptor for the same open file takes the entry over.
    closed: VecDeque<(FileId, Open)>,
    pub tripwires: Tripwires,
}

impl Opens {
    pub fn new(journal: Rc<Journal>) -> Self {
        Opens { journal, by_file: HashMap::new(), closed: VecDeque::new(), tripwires: Tripwires::default() }
    }

    /// Brings a file's opens up to date with the descriptors that may be its, examining only the new ones.
    pub fn refresh(
        &mut self,
        kernel: Option<&Kernel>,
        file: FileId,
        candidates: &[Descriptor],
        mut examine: impl FnMut(Descriptor, bool) -> Option<Open>,
    ) -> &[Open] {
        let mut before: HashMap<Descriptor, Open> =
            self.by_file.remove(&file).into_iter().flatten().map(|open| (open.descriptor, open)).collect();
        let known: Vec<(Descriptor, Option<Open>)> =
            candidates.iter().map(|found| (*found, before.remove(found))).collect();
        before.into_values().for_each(|gone| self.retire(file, gone));
        let mut opens: Vec<Open> = Vec::new();
        let mut fresh = Vec::new();
        for (descriptor, known) in known {
            match known {
                Some(open) if open.entry.is_some() && kernel.is_none_or(|kernel| open.is_as_left(kernel)) => {
                    opens.push(open)
                }
                Some(open) if open.reach == Reach::NoDisk => opens.push(open),
                // The job may have given advice since, or opened the file anew under the same number.
                Some(open) => {
                    self.drop_entry(file, open, kernel);
                    fresh.extend(examine(descriptor, true));
                }
                None => fresh.extend(examine(descriptor, false)),
            }
        }
        let mut addresses: HashSet<u64> = opens.iter().filter_map(|open| open.address).collect();
        for open in
            fresh.into_iter().filter(|open| open.address.is_none_or(|address| addresses.insert(address)))
        {
            opens.push(self.revived(file, open, kernel));
        }
        self.by_file.entry(file).insert_entry(opens).into_mut()
    }

    /// An open file that has a value of the job's own choosing must not be restored.
    fn drop_entry(&mut self, file: FileId, open: Open, kernel: Option<&Kernel>) {
        let Some(entry) = open.entry else { return };
        match kernel.and_then(|kernel| open.state(kernel)) {
            Some(state) if Some(state.address) == open.address && Some(state.readahead()) != open.current => {
                self.journal.forget(entry)
            }
            _ => self.retire(file, open),
        }
    }

    fn retire(&mut self, file: FileId, open: Open) {
        if open.entry.is_some() {
            self.closed.push_back((file, open));
        }
        if self.closed.len() > MOST_CLOSED
            && let Some((_, Open { entry: Some(entry), .. })) = self.closed.pop_front()
        {
            self.journal.forget(entry);
        }
    }

    /// A file that was inherited or duplicated while tuned shows trimtab's value, not its original.
    fn revived(&mut self, file: FileId, open: Open, kernel: Option<&Kernel>) -> Open {
        let same = |(id, old): &(FileId, Open)| {
            *id == file && old.address.is_some() && old.address == open.address && old.current == open.current
        };
        match self.closed.iter().position(same).and_then(|index| self.closed.remove(index)) {
            Some((_, old)) => {
                let random =
                    kernel.and_then(|kernel| open.state(kernel)).is_some_and(|state| state.is_random());
                Open {
                    descriptor: open.descriptor,
                    reach: if random { Reach::Advised } else { Reach::Open },
                    ..old
                }
            }
            None => open,
        }
    }

    pub fn forget(&mut self, file: FileId) {
        self.by_file.remove(&file).into_iter().flatten().for_each(|open| self.retire(file, open));
    }

    pub fn set(&mut self, kernel: Option<&Kernel>, files: &[FileId], value: Option<KiB>) -> Result<()> {
        let mut changes = BTreeMap::<(Disk, KiB), Vec<(FileId, usize)>>::new();
        for file in files {
            for (index, open) in self.by_file.get_mut(file).into_iter().flatten().enumerate() {
                let (Reach::Open, Some(disk), Some(original)) =
                    (open.reach, open.disk.clone(), open.original)
                else {
                    continue;
                };
                let wanted = value.unwrap_or(original);
                if open.current == Some(wanted) {
                    continue;
                }
                if open.entry.is_none() {
                    let changed = ChangedOpen {
                        descriptor: open.descriptor,
                        file: *file,
                        address: open.address,
                        disk: disk.clone(),
                        original,
                    };
                    open.entry = Some(self.journal.record(&Undo::Open(changed))?);
                }
                changes.entry((disk, wanted)).or_default().push((*file, index));
            }
        }
        let (mut failure, mut gone) = (Ok(()), Vec::new());
        for ((disk, wanted), places) in changes {
            window(&self.journal, &disk, wanted, || {
                let mut changed = HashSet::new();
                for (file, index) in places {
                    let Some(open) = self.by_file.get_mut(&file).and_then(|opens| opens.get_mut(index))
                    else {
                        continue;
                    };
                    changed.extend(open.address);
                    match open.change(kernel, wanted, &mut self.tripwires) {
                        Ok(Changed::Gone) => gone.push((file, open.descriptor)),
                        Ok(Changed::Done)
                            if open.reach != Reach::Advised && open.current != open.original => {}
                        Ok(Changed::Done) => {
                            open.entry.take().into_iter().for_each(|entry| self.journal.forget(entry))
                        }
                        Ok(Changed::Random) => {}
                        Err(error) => failure = Err(error),
                    }
                }
                changed
            })?;
        }
        for (file, descriptor) in gone {
            let opens = self.by_file.entry(file).or_default();
            if let Some(open) = opens
                .iter()
                .position(|open| open.descriptor == descriptor)
                .map(|index| opens.swap_remove(index))
            {
                self.retire(file, open);
            }
        }
        failure.and(self.release_unreachable(kernel, files))
    }

    /// Takes trimtab's value off files that it may tune no more. Faults ignore RANDOM, so a mapping would
    /// otherwise keep whichever value was on trial.
    pub fn release_unreachable(&mut self, kernel: Option<&Kernel>, files: &[FileId]) -> Result<()> {
        for file in files {
            for open in
                self.by_file.get_mut(file).into_iter().flatten().filter(|open| open.reach != Reach::Open)
            {
                let (Some(entry), Some(disk), Some(original)) = (open.entry, &open.disk, open.original)
                else {
                    continue;
                };
                let random =
                    kernel.and_then(|kernel| open.state(kernel)).is_some_and(|state| state.is_random());
                let mut restored = Ok(());
                window(&self.journal, disk, original, || {
                    restored = open
                        .descriptor
                        .borrow()
                        .and_then(|file| file.map_or(Ok(()), |file| advise(&file, Advice::Normal, random)));
                    open.address.into_iter().collect()
                })?;
                restored?;
                self.journal.forget(entry);
                (open.entry, open.current) = (None, open.original);
            }
        }
        Ok(())
    }
}

enum Changed {
    Done,
    /// The job has asked for no readahead since. Its value is trimtab's still, so the entry stays.
    Random,
    Gone,
}

impl Open {
    /// Runs inside a window at `wanted`.
    fn change(&mut self, kernel: Option<&Kernel>, wanted: KiB, tripwires: &mut Tripwires) -> Result<Changed> {
        let Some(file) = self.descriptor.borrow()? else { return Ok(Changed::Gone) };
        if let Some(before) = kernel.map(|kernel| kernel.inspect(file.as_fd())).transpose()? {
            // Back at the original means opened anew or advised NORMAL, and neither is advice to keep.
            let now = Some(before.readahead());
            if Some(before.address) != self.address {
                return Ok(Changed::Gone);
            } else if before.is_random() {
                self.reach = Reach::Advised;
                return Ok(Changed::Random);
            } else if now != self.current && now != self.original {
                self.reach = Reach::Advised;
                return Ok(Changed::Done);
            }
        }
        advise(&file, Advice::Normal, false)?;
        self.current = Some(wanted);
        if let Some(after) = kernel.map(|kernel| kernel.inspect(file.as_fd())).transpose()? {
            self.current = Some(after.readahead());
            if after.readahead().pages() != wanted.pages() {
                self.reach = Reach::NoDisk;
            }
            tripwires.shrink_window(self.descriptor, &file, &after);
        }
        Ok(Changed::Done)
    }

    fn state(&self, kernel: &Kernel) -> Option<OpenState> {
        kernel.inspect(self.descriptor.borrow().ok()??.as_fd()).ok()
    }

    fn is_as_left(&self, kernel: &Kernel) -> bool {
        self.state(kernel).is_some_and(|state| {
            Some(state.address) == self.address
                && Some(state.readahead()) == self.current
                && !state.is_random()
        })
    }
}
