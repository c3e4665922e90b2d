//! The one way to change an open file's readahead: set the disk's value, have the file copy it with
//! `fadvise(NORMAL)`, and put the disk's value back. Files that others open in that window are repaired.

use std::collections::HashSet;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Advice, fadvise};

use super::descriptor::Descriptor;
use super::kernel::{Kernel, OpenState};
use super::{ChangedDisk, Disk, KiB, Mounts};
use crate::journal::{Journal, Undo};
use crate::{At, Error, Process, Result};

/// Runs `work` while `disk` shows `value`. It returns the addresses of the files that it meant to change.
pub fn window(journal: &Journal, disk: &Disk, value: KiB, work: impl FnOnce() -> HashSet<u64>) -> Result<()> {
    journal.record_once(&Undo::Disk(ChangedDisk { disk: disk.clone(), held: None, innocent: Vec::new() }))?;
    let mut knob = journal.exclusively(&disk.knob())?;
    let usual = disk.parse(knob.current())?;
    if usual == value {
        work();
        return Ok(());
    }
    let before = opens_showing(disk, value);
    let mut innocent = knob.briefly(&value.0.to_string(), work)?;
    innocent.extend(before.iter().map(|open| open.address));
    opens_showing(disk, value)
        .iter()
        .filter(|open| open.readahead() != usual && !innocent.contains(&open.address))
        .for_each(|open| _ = repair(open, value));
    Ok(())
}

/// Every program's opens on `disk` that have `value`, or twice that through their own advice.
pub fn opens_showing(disk: &Disk, value: KiB) -> Vec<OpenState> {
    let listed =
        Kernel::shared().ok().filter(|_| value.pages() > 0).and_then(|kernel| kernel.opens(Some(value)).ok());
    listed.into_iter().flatten().filter(|open| open.is_on(disk)).collect()
}

/// Gives a file that copied the temporary `value` the disk's present one, and keeps its owner's advice.
/// `false` if this holder of the file is out of reach, and another must serve.
pub fn repair(open: &OpenState, value: KiB) -> bool {
    let Some((file, now)) = borrow_listed(open) else { return false };
    // A file with several holders is listed once for each.
    if now.readahead() == open.readahead() {
        let advice = if now.readahead() == value { Advice::Normal } else { Advice::Sequential };
        let _ = advise(&file, advice, now.is_random());
    }
    true
}

/// A duplicate of a listed file, if it is still there and safe to close again.
pub fn borrow_listed(open: &OpenState) -> Option<(OwnedFd, OpenState)> {
    let descriptor = Descriptor::find(open.pid, open.fd)?;
    let details = descriptor.details()?;
    if details.is_writable()
        && Mounts::of(descriptor.process).ok()?.with_id(details.mount_id)?.flushes_on_close()
    {
        return None;
    }
    let file = descriptor.borrow().ok()??;
    let now = Kernel::shared().ok()?.inspect(file.as_fd()).ok()?;
    (now.address == open.address).then_some((file, now))
}

/// One descriptor's readahead, and whether it is advised RANDOM.
pub fn inspect_open(process: Process, fd: u32) -> Result<(KiB, bool)> {
    let closed = || Error::content(process.path(&format!("fd/{fd}")), "is not an open file");
    let file = Descriptor::find(process.pid, fd).ok_or_else(closed)?.borrow()?.ok_or_else(closed)?;
    let state = Kernel::shared().map_err(Error::Unavailable)?.inspect(file.as_fd())?;
    Ok((state.readahead(), state.is_random()))
}

/// NORMAL and SEQUENTIAL copy the disk's value, and erase RANDOM, which is then given again.
pub fn advise(file: &OwnedFd, advice: Advice, random: bool) -> Result<()> {
    fadvise(file, 0, None, advice).during("fadvise")?;
    if random { fadvise(file, 0, None, Advice::Random).during("fadvise") } else { Ok(()) }
}
