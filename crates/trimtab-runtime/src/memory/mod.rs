//! The memory of jobs: what earlier runs of a command learned on each device.
//!
//! It is touched only once a job has read enough to be tuned, and always with the invoking user's rights.

mod job;
mod store;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use trimtab_host::job::User;

pub use job::{Job, Kept, Launch, Rsize, Source};
pub use store::Listing;
use store::{ID_DIGITS, Store};

use crate::plan::Plan;
use crate::summary::counted;
use crate::{Result, folder, stall};

/// One command's place in the memory.
pub(crate) struct Memory {
    user: Option<User>,
    command: Vec<OsString>,
    lent: Option<Lent>,
}

/// What a caller remembers of a command, in the hands of the agent, which touches no file of the caller's.
#[derive(Clone, Debug)]
pub struct Lent {
    given: Job,
    now: Rc<RefCell<Job>>,
}

impl Lent {
    pub(crate) fn new(job: Job) -> Result<Lent, String> {
        job.check().map(|()| Lent { now: Rc::new(RefCell::new(job.clone())), given: job })
    }

    pub(crate) fn learned(&self) -> Option<Job> {
        Some(self.now.borrow().clone()).filter(|now| *now != self.given)
    }
}

impl Memory {
    /// `None` for a run that must neither learn nor be steered.
    pub fn of(plan: &Plan, command: &[OsString]) -> Option<Memory> {
        (plan.uses_memory() && !command.is_empty()).then(|| Memory {
            user: plan.user.clone(),
            command: command.to_vec(),
            lent: plan.lent_memory.clone(),
        })
    }

    pub fn recall(&self) -> Result<Job> {
        if let Some(lent) = &self.lent {
            return Ok(lent.now.borrow().clone());
        }
        with_store(self.user.as_ref(), |store| store.read(&id(&self.command)))
    }

    /// Takes back what was lent.
    pub fn replace(&self, learned: Job) -> Result<()> {
        self.update(|job| *job = Job { version: job.version, id: job.id.clone(), ..learned })
    }

    /// A file that cannot be read is an error, and stays as it is.
    pub fn update(&self, change: impl FnOnce(&mut Job)) -> Result<()> {
        if let Some(lent) = &self.lent {
            change(&mut lent.now.borrow_mut());
            return Ok(());
        }
        with_store(self.user.as_ref(), |store| {
            let mut job = store.read(&id(&self.command))?;
            change(&mut job);
            job.program = program(&self.command);
            job.updated = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
            store.write(&job)
        })
    }
}

pub(crate) fn id(command: &[OsString]) -> String {
    let mut hash = Sha256::new();
    for word in command {
        hash.update(word.as_bytes());
        hash.update([0]);
    }
    hash.finalize().iter().take(ID_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect()
}

/// A daemon may have written its arguments into its first word.
pub(crate) fn program(command: &[OsString]) -> String {
    let first = command.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    let path = first.split_whitespace().next().unwrap_or_default();
    path.rsplit('/').next().unwrap_or_default().chars().take(64).collect()
}

fn with_store<T: Serialize + DeserializeOwned>(
    user: Option<&User>,
    work: impl FnOnce(&Store) -> Result<T>,
) -> Result<T> {
    let plan = Plan { user: user.cloned(), ..Plan::default() };
    let store = Store(folder::state(user)?.join("memory"));
    stall::guarded(|| plan.as_user(|| work(&store)))
}

pub fn list(user: Option<&User>) -> Result<Listing> {
    with_store(user, Store::list)
}

#[derive(Debug, Serialize)]
pub struct Cleared {
    /// The ids of the jobs that were forgotten.
    pub cleared: Vec<String>,
}

impl fmt::Display for Cleared {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Forgot {}.", counted(self.cleared.len(), "job"))
    }
}

/// Forgets the jobs with these ids or programs, or all of them if there are none.
pub fn clear(user: Option<&User>, names: &[String]) -> Result<Cleared> {
    Ok(Cleared { cleared: with_store(user, |store| store.clear(names))? })
}
