//! Leaving the frequency to Slurm's `--cpu-freq`.
//!
//! slurmstepd saves the limits that it finds, sets its own, and writes the saved ones back when its step ends.
//! What it found may be a value of trimtab's, which then returns after trimtab has let go. So such values stay
//! in the journal, and are lifted if they show again.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::held::Held;
use super::sysfs;
use crate::journal::{Entry, Journal, Undo};
use crate::process::own_cpu_time;
use crate::slurm::{frequency_requests, has_step_in_transit};
use crate::{At, Error, Result, Target, Tree};

/// Looking for requests may take one part in this many of the time.
const LOOKING_PACE: u32 = 1000;
const LONGEST_UNLOOKED: Duration = Duration::from_secs(5);
/// A step that saved a value has shown itself by this long after the value was left.
const AFTERMATH: Duration = Duration::from_secs(6);
const TRANSIT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Limit {
    path: PathBuf,
    lowered: String,
    original: String,
}

impl Limit {
    fn shows(&self) -> bool {
        sysfs::text(&self.path).is_some_and(|shown| shown == self.lowered)
    }
}

/// Limits that a step of this job may have saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoweredLimits {
    job: u32,
    /// A maximum comes before its minimum.
    limits: Vec<Limit>,
}

impl LoweredLimits {
    /// While Slurm has yet to write them back this fails, which keeps the journal for the epilog.
    pub(crate) fn undo(&self, journal: &Journal) -> Result<()> {
        let (job, began) = (self.job, Instant::now());
        while has_step_in_transit(job) && began.elapsed() < TRANSIT_PATIENCE {
            std::thread::sleep(Duration::from_millis(50));
        }
        let is_asked = !frequency_requests(&mut Tree::new(Target::SlurmJob(job))).is_empty();
        if is_asked || began.elapsed() >= TRANSIT_PATIENCE {
            return Err(Error::Unavailable(format!(
                "a step of Slurm job {job} with --cpu-freq may yet put back a limit of trimtab's, which the epilog lifts"
            )));
        }
        self.lift(journal)
    }

    fn lift(&self, journal: &Journal) -> Result<()> {
        let mut back =
            self.limits.iter().filter(|limit| limit.shows() && journal.claims_on(&limit.path).is_empty());
        back.try_for_each(|limit| {
            std::fs::write(&limit.path, format!("{}\n", limit.original)).at(&limit.path)
        })
    }
}

pub struct Deference {
    job: u32,
    tree: Tree,
    requests: Vec<String>,
    look_due: Instant,
    value: Option<u32>,
    originals: BTreeMap<PathBuf, String>,
    current: Option<(LoweredLimits, Entry)>,
    /// Each with when it was left, or `None` if someone else wrote around that time.
    earlier: Vec<(LoweredLimits, Entry, Option<Instant>)>,
}

impl Deference {
    pub fn new(job: u32) -> Deference {
        Deference {
            job,
            tree: Tree::new(Target::SlurmJob(job)),
            requests: Vec::new(),
            look_due: Instant::now(),
            value: None,
            originals: BTreeMap::new(),
            current: None,
            earlier: Vec::new(),
        }
    }

    /// [`Held::set`], until the job asks Slurm for a frequency.
    pub fn set(&mut self, held: &mut Held, journal: &Journal, value: Option<u32>) -> Result<()> {
        let (began, cpu_time) = (Instant::now(), own_cpu_time());
        if std::mem::replace(&mut self.value, value) == value && began < self.look_due {
            return Ok(());
        }
        self.requests = frequency_requests(&mut self.tree);
        held.yielded |= !self.requests.is_empty();
        let mut limits = self.current.iter().flat_map(|(lowered, _)| &lowered.limits);
        let disturbed = !self.requests.is_empty() || !limits.all(Limit::shows);
        self.look_due =
            began + (own_cpu_time().saturating_sub(cpu_time) * LOOKING_PACE).min(LONGEST_UNLOOKED);
        if !self.holds_what_is_asked() {
            self.change(held, journal, value)?;
        }
        self.earlier.retain_mut(|(_, entry, left)| {
            left.take_if(|_| disturbed);
            let is_over = left.is_some_and(|left| left.elapsed() > AFTERMATH);
            if is_over {
                journal.forget(*entry);
            }
            !is_over
        });
        let mut earlier = self.earlier.iter().filter(|_| self.requests.is_empty());
        earlier.try_for_each(|(lowered, ..)| lowered.lift(journal))
    }

    /// The journal cannot tell Slurm's write of the same maximum from its own, and letting go would undo it.
    fn holds_what_is_asked(&self) -> bool {
        let mut highest =
            self.requests.iter().filter_map(|request| request.split_once('-')?.1.split(':').next());
        let limits = || self.current.iter().flat_map(|(lowered, _)| &lowered.limits);
        highest.any(|khz| limits().any(|limit| limit.lowered == khz))
    }

    fn change(&mut self, held: &mut Held, journal: &Journal, value: Option<u32>) -> Result<()> {
        let before = held.claims().to_vec();
        let result = held.set(journal, value);
        if held.claims() == before {
            return result;
        }
        self.earlier
            .extend(self.current.take().map(|(lowered, entry)| (lowered, entry, Some(Instant::now()))));
        let mut limits = Vec::new();
        for (path, _) in held.claims().iter().rev().filter(|(path, _)| !path.ends_with("boost")) {
            if !self.originals.contains_key(path) {
                self.originals.insert(path.clone(), journal.original_of(path)?);
            }
            // A driver may round, and Slurm saves what it is shown.
            let limit =
                |lowered| Limit { path: path.clone(), lowered, original: self.originals[path].clone() };
            limits.extend(sysfs::text(path).map(limit).filter(|limit| limit.lowered != limit.original));
        }
        if !limits.is_empty() {
            let lowered = LoweredLimits { job: self.job, limits };
            self.current = Some((lowered.clone(), journal.record(&Undo::LoweredLimits(lowered))?));
        }
        result
    }
}
