//! Undoing a journal: a run's own at its end, or a dead run's.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::{Journal, LOCK, Store, Undo, store};
use crate::storage::{ChangedDisk, ChangedOpen};
use crate::{At, Process, Result};

#[derive(Debug, Default, Serialize)]
pub struct Recovery {
    /// Runs whose settings are all back.
    pub restored_runs: usize,
    /// Runs that are alive, and were left alone.
    pub live_runs: usize,
    /// What could not be read or undone. Those journals are kept.
    pub problems: Vec<String>,
}

impl fmt::Display for Recovery {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.restored_runs {
            0 if self.problems.is_empty() => writeln!(out, "Nothing to restore.")?,
            0 => {}
            count => writeln!(out, "Restored the settings of {count} dead run(s).")?,
        }
        if self.live_runs > 0 {
            writeln!(out, "Left {} live run(s) alone.", self.live_runs)?;
        }
        self.problems.iter().try_for_each(|problem| writeln!(out, "{problem}"))
    }
}

/// Restores what every dead run left.
pub fn recover(store: &Store) -> Result<Recovery> {
    let mut recovery = Recovery::default();
    let runs = match store.check_owner().and_then(|()| fs::read_dir(store.runs()).at(store.runs())) {
        Err(error) if error.is_missing() => return Ok(recovery),
        runs => runs?,
    };
    for name in runs
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'))
    {
        adopt(store, name, Duration::ZERO, &mut recovery);
    }
    Ok(recovery)
}

/// Restores what one dead tuner left, or waits for whoever is doing so.
pub fn recover_run(store: &Store, tuner: Process) -> Recovery {
    let mut recovery = Recovery::default();
    if store.check_owner().is_ok() {
        adopt(store, Journal::name_of(tuner), Duration::from_secs(30), &mut recovery);
    }
    recovery
}

fn adopt(store: &Store, name: String, patience: Duration, recovery: &mut Recovery) {
    let journal = Journal::named(store.clone(), name);
    match store::open_lock(&journal.folder().join(LOCK)) {
        Err(error) if error.is_missing() => {}
        Err(error) => recovery.problems.push(error.to_string()),
        Ok(lock) if !store::lock_within(&lock, patience) => recovery.live_runs += 1,
        Ok(lock) => {
            journal.lock.get_or_init(|| lock);
            journal.replay(recovery);
        }
    }
}

impl Journal {
    pub(super) fn replay(&self, recovery: &mut Recovery) {
        // Someone else may have finished while this process waited for the lock.
        let Ok(listing) = fs::read_dir(self.folder()) else { return };
        let mut paths: Vec<PathBuf> = listing.filter_map(|entry| Some(entry.ok()?.path())).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort_unstable_by(|a, b| b.cmp(a));
        let highest = paths.iter().filter_map(|path| path.file_stem()?.to_str()?.parse::<u64>().ok()).max();
        self.next.set(self.next.get().max(highest.map_or(0, |number| number.saturating_add(1))));

        let (mut entries, mut problems) = (Vec::new(), Vec::new());
        for path in &paths {
            match store::read::<Undo>(path) {
                Ok(undo) => entries.extend(undo),
                Err(error) => problems.push(error),
            }
        }
        // Disks first, while their records still tell which value was left on them.
        let disks =
            entries.iter().filter_map(|undo| if let Undo::Disk(disk) = undo { Some(disk) } else { None });
        problems.extend(ChangedDisk::undo_all(self, &disks.collect::<Vec<_>>()));
        // A second pass, since one value may be refused until another is back: a minimum and a maximum.
        let refused: Vec<&Undo> = entries.iter().filter(|undo| undo.apply(self).is_err()).collect();
        problems.extend(refused.into_iter().filter_map(|undo| undo.apply(self).err()));
        let opens =
            entries.iter().filter_map(|undo| if let Undo::Open(open) = undo { Some(open) } else { None });
        problems.extend(ChangedOpen::undo_all(self, &opens.collect::<Vec<_>>()));

        if problems.is_empty() {
            let _ = fs::remove_dir_all(self.folder());
            recovery.restored_runs += 1;
        }
        let kept = |error| format!("{error}; the journal is kept in {}", self.folder().display());
        recovery.problems.extend(problems.into_iter().map(kept));
    }
}
