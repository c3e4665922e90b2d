//! The write-ahead journal: how to undo a change is on file before the change is made.
//!
//! A run's journal is a folder with one file per entry, and a lock that its tuner holds for life. Whoever
//! can take that lock may undo the entries. Nothing is synced, because no setting outlives a reboot.

mod board;
mod recover;
mod store;
mod undo;
mod value;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub use board::Board;
pub use recover::{Recovery, recover, recover_run};
pub use store::{Reservations, Store};
pub use undo::Undo;

use crate::{At, Process, Result};
use value::{Kind, Shared};

const LOCK: &str = "lock";

/// Names an entry, so that it can be forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(u64);

/// What became of a request to hold a shared value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The value as it was read back.
    Held(String),
    /// Someone else has set the value since this run claimed it. Theirs stays.
    Yielded,
}

#[derive(Debug)]
pub struct Journal {
    store: Store,
    name: String,
    /// The folder is made at the first entry: most short jobs need none.
    lock: OnceCell<File>,
    next: Cell<u64>,
    recorded: RefCell<HashSet<String>>,
    claimed: RefCell<HashSet<PathBuf>>,
    attached: RefCell<Vec<Undo>>,
}

impl Journal {
    /// The calling process's journal. A process forked after the first entry would keep it looking alive.
    pub fn new(store: Store) -> Result<Journal> {
        Ok(Journal::named(store, Journal::name_of(Process::current()?)))
    }

    fn name_of(tuner: Process) -> String {
        format!("{}-{}", tuner.pid, tuner.start)
    }

    fn named(store: Store, name: String) -> Journal {
        Journal {
            store,
            name,
            lock: OnceCell::new(),
            next: Cell::new(0),
            recorded: RefCell::default(),
            claimed: RefCell::default(),
            attached: RefCell::default(),
        }
    }

    /// Adds an entry that matters too little to start a journal for. It is written with the first one that does.
    pub fn attach(&self, undo: Undo) {
        self.attached.borrow_mut().push(undo);
    }

    fn is_own(&self) -> bool {
        Process::current().is_ok_and(|me| Journal::name_of(me) == self.name)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    fn folder(&self) -> PathBuf {
        self.store.runs().join(&self.name)
    }

    fn entry_path(&self, entry: Entry) -> PathBuf {
        self.folder().join(format!("{:012}.json", entry.0))
    }

    fn create(&self) -> Result<()> {
        if self.lock.get().is_none() {
            self.store.prepare()?;
            // Locked before it gets its name, so that nobody takes it for a dead run's.
            let draft = self.store.runs().join(format!(".{}", self.name));
            fs::create_dir_all(&draft).at(&draft)?;
            let lock = store::open_lock(&draft.join(LOCK))?;
            store::try_lock(&lock, 0);
            fs::rename(&draft, self.folder()).at(self.folder())?;
            self.lock.get_or_init(|| lock);
            self.attached.take().iter().try_for_each(|undo| self.record(undo).map(drop))?;
        }
        Ok(())
    }

    /// Call this before the change that `undo` reverses.
    pub fn record(&self, undo: &Undo) -> Result<Entry> {
        self.create()?;
        let entry = Entry(self.next.replace(self.next.get() + 1));
        store::write(&self.entry_path(entry), undo)?;
        Ok(entry)
    }

    /// The same for an entry that serves any number of changes.
    pub fn record_once(&self, undo: &Undo) -> Result<()> {
        let key = format!("{undo:?}");
        if !self.recorded.borrow().contains(&key) {
            self.record(undo)?;
            self.recorded.borrow_mut().insert(key);
        }
        Ok(())
    }

    /// Call this after the change has been undone.
    pub fn forget(&self, entry: Entry) {
        // An entry that stays is undone once more, which is harmless.
        let _ = fs::remove_file(self.entry_path(entry));
    }

    /// Holds a kernel file at `value` until it is released. Of several runs, the latest claim counts.
    pub fn claim(&self, path: &Path, value: &str) -> Result<Claim> {
        self.record_once(&Undo::Value { path: path.to_owned() })?;
        let mut shared = Shared::lock(&self.store, path)?;
        if self.claimed.borrow().contains(path) && !shared.is_held_by(&self.name) {
            return Ok(Claim::Yielded);
        }
        let read_back = shared.push(&self.name, Kind::Hold, value)?;
        self.claimed.borrow_mut().insert(path.to_owned());
        Ok(Claim::Held(read_back))
    }

    /// Gives up this run's claim. The last run to do so puts the original back.
    pub fn release(&self, path: &Path) -> Result<()> {
        self.claimed.borrow_mut().remove(path);
        Shared::lock(&self.store, path)?.withdraw(&self.name, None)
    }

    /// What a kernel file would show without any run's claim.
    pub fn original_of(&self, path: &Path) -> Result<String> {
        if !self.store.values().exists() {
            return Ok(crate::read_text(path)?.trim().to_owned());
        }
        Ok(Shared::lock(&self.store, path)?.original().to_owned())
    }

    /// The values that runs, this one or others, hold a kernel file at.
    pub(crate) fn claims_on(&self, path: &Path) -> Vec<String> {
        Shared::lock(&self.store, path).map(|shared| shared.claimed_values().collect()).unwrap_or_default()
    }

    /// Keeps other runs from changing a kernel file for as long as the result lives.
    pub(crate) fn exclusively(&self, path: &Path) -> Result<Exclusive<'_>> {
        self.record_once(&Undo::Value { path: path.to_owned() })?;
        Ok(Exclusive { shared: Shared::lock(&self.store, path)?, owner: &self.name })
    }

    /// Undoes every entry. What could not be undone stays on file for `trimtab restore`.
    pub fn close(&self) -> Recovery {
        let mut recovery = Recovery::default();
        if self.lock.get().is_some() {
            self.replay(&mut recovery);
        }
        recovery
    }
}

pub(crate) struct Exclusive<'a> {
    shared: Shared<'a>,
    owner: &'a str,
}

impl Exclusive<'_> {
    /// The value now.
    pub fn current(&self) -> &str {
        self.shared.current()
    }

    /// The values that this run has on the file.
    pub fn own_values(&self) -> Vec<String> {
        self.shared.values_of(self.owner)
    }

    /// Sets `value` only while `work` runs.
    pub fn briefly<T>(&mut self, value: &str, work: impl FnOnce() -> T) -> Result<T> {
        if self.shared.current() == value {
            return Ok(work());
        }
        let result = self.shared.push(self.owner, Kind::Window, value).map(|_| work());
        self.shared.withdraw(self.owner, Some(Kind::Window)).and(result)
    }
}

#[cfg(test)]
mod tests;
