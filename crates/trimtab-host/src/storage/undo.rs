//! Readahead's journal entries, and how they are undone by a process that knows nothing else of the run.

use std::collections::{BTreeMap, HashSet};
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
}

impl ChangedDisk {
    pub(crate) fn undo(&self, journal: &Journal) -> Result<()> {
        let left = journal.exclusively(&self.disk.knob())?.own_values();
        journal.release(&self.disk.knob())?;
        let knob = journal.exclusively(&self.disk.knob())?;
        let now = self.disk.parse(knob.current())?;
        for value in left
            .iter()
            .filter_map(|value| self.disk.parse(value).ok())
            .chain(self.held)
            .filter(|value| *value != now)
        {
            // Twice the value may be the disk's own, or twice the disk's own may be the value.
            let copied = |open: &&OpenState| open.readahead() != now;
            opens_showing(&self.disk, value).iter().filter(copied).for_each(|open| repair(open, value));
        }
        Ok(())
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
        let listed: Option<BTreeMap<(u64, FileId), OpenState>> =
            listed.map(|all| all.into_iter().map(|open| ((open.address, open.id), open)).collect());

        let mut by_value = BTreeMap::<(&Disk, KiB), Vec<Holder>>::new();
        for open in changed {
            let holder = match (&listed, open.address) {
                (Some(listed), Some(address)) => listed
                    .get(&(address, open.file))
                    .filter(|now| now.readahead() != open.original)
                    .map(Holder::Listed),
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
    Listed(&'a OpenState),
    Recorded(&'a Descriptor),
}

impl Holder<'_> {
    fn restore(&self, addresses: &mut HashSet<u64>) -> Result<()> {
        let inspect = |file: OwnedFd| {
            let state = Kernel::shared().ok().and_then(|kernel| kernel.inspect(file.as_fd()).ok());
            (file, state)
        };
        let borrowed = match self {
            Holder::Listed(open) => borrow_listed(open).map(|(file, state)| (file, Some(state))),
            Holder::Recorded(descriptor) => descriptor.borrow()?.map(inspect),
        };
        let Some((file, state)) = borrowed else { return Ok(()) };
        addresses.extend(state.map(|state| state.address));
        advise(&file, Advice::Normal, state.is_some_and(|state| state.is_random()))
    }
}
