//! One ceiling, held through the journal.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::ceiling::Ceiling;
use super::sysfs;
use crate::Result;
use crate::journal::{Claim, Journal};

/// cpufreq applies a limit from a work queue, and shows the old one until then.
const SETTLING: Duration = Duration::from_millis(100);

pub struct Held {
    ceiling: Ceiling,
    /// What each limit showed at the start.
    found: BTreeMap<PathBuf, Option<String>>,
    /// The claims, in the order in which they were made.
    claims: Vec<(PathBuf, u64)>,
    /// Someone else has set this knob, so it is theirs for the rest of the run.
    pub yielded: bool,
}

impl Held {
    pub fn new(ceiling: Ceiling) -> Self {
        let found = ceiling.files().map(|path| (path.to_owned(), sysfs::text(path))).collect();
        Held { ceiling, found, claims: Vec::new(), yielded: false }
    }

    pub fn claims(&self) -> &[(PathBuf, u64)] {
        &self.claims
    }

    /// `None` gives the knob back.
    pub fn set(&mut self, journal: &Journal, value: Option<u32>) -> Result<()> {
        let mut wanted =
            value.filter(|_| !self.yielded).map_or_else(Vec::new, |value| self.ceiling.writes(value));
        if wanted == self.claims {
            return Ok(());
        }
        // The journal notices a change only to a file that is claimed.
        if self.claims.is_empty() && self.found.iter().any(|(path, found)| sysfs::text(path) != *found) {
            self.yielded = true;
            return Ok(());
        }
        let before: BTreeMap<_, _> = self.claims.iter().cloned().collect();
        let mut awaited = Vec::new();
        let mut order: Vec<_> =
            wanted.iter().filter(|(path, value)| before.get(path) != Some(value)).collect();
        // On the way up a maximum must move before its minimum.
        if order.iter().any(|(path, value)| before.get(path).is_some_and(|old| old < value)) {
            order.reverse();
        }
        let mut result = Ok(());
        for (path, value) in order {
            match journal.claim(path, &value.to_string()) {
                Ok(Claim::Held(_)) => awaited.push((path.clone(), value.to_string())),
                Ok(Claim::Yielded) => self.yielded = true,
                Err(error) => result = Err(error),
            }
            if self.yielded || result.is_err() {
                break;
            }
        }
        await_values(&awaited);
        let mut old = std::mem::take(&mut self.claims);
        if self.yielded || result.is_err() {
            old.append(&mut wanted);
        }
        let kept: BTreeMap<&Path, _> = wanted.iter().map(|(path, value)| (path.as_path(), value)).collect();
        let mut awaited = Vec::new();
        for (path, _) in old.iter().rev().filter(|(path, _)| !kept.contains_key(path.as_path())) {
            awaited.extend(journal.original_of(path).map(|original| (path.clone(), original)));
            // One failure must not keep the others from coming back.
            result = result.and(journal.release(path));
        }
        await_values(&awaited);
        self.claims = wanted;
        result
    }
}

/// Otherwise the journal would take the stale value for someone else's. A driver may also round, and never agree.
fn await_values(awaited: &[(PathBuf, String)]) {
    let start = Instant::now();
    for (path, value) in awaited {
        while sysfs::text(path).is_some_and(|shown| shown != *value) && start.elapsed() < SETTLING {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
