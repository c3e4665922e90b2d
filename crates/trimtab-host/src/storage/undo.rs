//! Readahead's journal entries, and how they are undone by a process that knows nothing else of the run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::Advice;
use serde::{Deserialize, Serialize};

use super::advice::{advise, borrow_listed, opens_showing, repair, window};
use super::descriptor::Descriptor;
use super::kernel::{Kernel, OpenState};
use super::{Disk, FileId, KiB};
use crate::journal::Journal;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedDisk {
    pub(super) disk: Disk,
    /// A value that stayed on the disk for longer than a window.
    pub(super) held: Option<KiB>,
    /// Addresses of the open files that had that value before.
    pub(super) innocent: Vec<u64>,
}

impl ChangedDisk {
    /// Takes this run's values off the disks, and off the files that copied them.
    pub(crate) fn undo_all(journal: &Journal, changed: &[&ChangedDisk]) -> Vec<Error> {
        let disks: BTreeSet<&Disk> = changed.iter().map(|entry| &entry.disk).collect();
        let undo = |disk: &Disk| {
            let left = journal.exclusively(&disk.knob())?.own_values();
            journal.release(&disk.knob())?;
            let knob = journal.exclusively(&disk.knob())?;
            let now = disk.parse(knob.current())?;
            let mut values: BTreeMap<KiB, &[u64]> =
                left.iter().filter_map(|value| Some((disk.parse(value).ok()?, &[][..]))).collect();
            let holds = changed.iter().filter(|entry| entry.disk == *disk);
            values.extend(holds.filter_map(|entry| Some((entry.held?, &entry.innocent[..]))));
            values.remove(&now);
            // Largest first, so that 32 KiB is not taken for 16 KiB doubled by the owner's advice.
            let mut repaired = HashSet::new();
            for (value, innocent) in values.into_iter().rev() {
                let copied = |open: &&OpenState| open.readahead() != now && !innocent.contains(&open.address);
                for open in opens_showing(disk, value).iter().filter(copied) {
                    if !repaired.contains(&open.address) && repair(open, value) {
                        repaired.insert(open.address);
                    }
                }
            }
            Ok::<_, Error>(())
        };
        disks.into_iter().filter_map(|disk| undo(disk).err()).filter(|error| !error.is_missing()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedOpen {
    pub(super) descriptor: Descriptor,
    pub(super) file: FileId,
    /// Finds the open file again when it has moved to another descriptor or process.
    pub(super) address: Option<u64>,
    pub(super) disk: Disk,
    pub(super) original: KiB,
}

impl ChangedOpen {
    pub(crate) fn undo_all(journal: &Journal, changed: &[&ChangedOpen]) -> Vec<Error> {
        let kernel =
            changed.iter().any(|open| open.address.is_some()).then(Kernel::shared).and_then(Result::ok);
        let listed = kernel.and_then(|kernel| kernel.opens(None).ok());
        let listed = listed.map(|all| {
            let mut by_file = BTreeMap::<(u64, FileId), Vec<OpenState>>::new();
            all.into_iter().for_each(|open| by_file.entry((open.address, open.id)).or_default().push(open));
            by_file
        });

        let mut by_value = BTreeMap::<(&Disk, KiB), Vec<Holder>>::new();
        for open in changed {
            let holder = match (&listed, open.address) {
                (Some(listed), Some(address)) => listed
                    .get(&(address, open.file))
                    .filter(|holders| holders.iter().any(|now| now.readahead() != open.original))
                    .map(|holders| Holder::Listed(holders)),
                _ => open.descriptor.process.is_alive().then_some(Holder::Recorded(&open.descriptor)),
            };
            if let Some(holder) = holder {
                by_value.entry((&open.disk, open.original)).or_default().push(holder);
            }
        }
        let mut problems = Vec::new();
        for ((disk, original), holders) in by_value {
            let restored = window(journal, disk, original, || {
                let mut addresses = HashSet::new();
                for holder in &holders {
                    problems.extend(holder.restore(&mut addresses).err());
                }
                addresses
            });
            problems.extend(restored.err().filter(|error| !error.is_missing()));
        }
        problems
    }
}

enum Holder<'a> {
    /// Every process that has the file open. Any of them may end or close it at any moment.
    Listed(&'a [OpenState]),
    Recorded(&'a Descriptor),
}

impl Holder<'_> {
    fn restore(&self, addresses: &mut HashSet<u64>) -> Result<()> {
        let inspect = |file: OwnedFd| {
            let state = Kernel::shared().ok().and_then(|kernel| kernel.inspect(file.as_fd()).ok());
            (file, state)
        };
        let borrowed = match self {
            Holder::Listed(holders) => {
                holders.iter().find_map(borrow_listed).map(|(file, state)| (file, Some(state)))
            }
            Holder::Recorded(descriptor) => descriptor.borrow()?.map(inspect),
        };
        let Some((file, state)) = borrowed else { return Ok(()) };
        addresses.extend(state.map(|state| state.address));
        advise(&file, Advice::Normal, state.is_some_and(|state| state.is_random()))
    }
}
