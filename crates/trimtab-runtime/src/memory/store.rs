//! A folder with one file for each command. Files are replaced whole, so that runs on many nodes can share
//! a home folder without locks.

use std::fmt;
use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use trimtab_host::At;

use super::job::{Job, VERSION};
use crate::{Error, Result};

pub(super) const MOST_JOBS: usize = 500;
pub(super) const ID_DIGITS: usize = 16;
const LARGEST_FILE: u64 = 1 << 20;

pub(super) struct Store(pub PathBuf);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    /// The latest first.
    pub jobs: Vec<Job>,
    /// Files that cannot be used, each with the cause.
    pub damaged: Vec<String>,
}

impl fmt::Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.jobs.is_empty() {
            writeln!(out, "No job is remembered.")?;
        }
        self.jobs.iter().try_for_each(|job| writeln!(out, "{job}"))?;
        self.damaged
            .iter()
            .try_for_each(|cause| writeln!(out, "Not used: {}", cause.replace(char::is_control, "?")))
    }
}

impl Store {
    fn path(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.json"))
    }

    /// Anything else in the folder is not trimtab's.
    fn ids(&self) -> Result<Vec<String>> {
        let entries = match fs::read_dir(&self.0) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.at(&self.0)?,
        };
        let id = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned());
        let is_id = |id: &String| id.len() == ID_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        Ok(entries.flatten().filter_map(id).filter(is_id).collect())
    }

    /// An empty job if nothing is known of it.
    pub fn read(&self, id: &str) -> Result<Job> {
        let path = self.path(id);
        let job = match read_job(&path) {
            Ok(job) => job.unwrap_or_default(),
            Err(cause) => {
                let fix = format!("`trimtab memory clear {id}` removes it");
                return Err(Error::Refused(format!("{}: {cause}; {fix}", path.display())));
            }
        };
        Ok(Job { version: VERSION, id: id.to_owned(), ..job })
    }

    pub fn write(&self, job: &Job) -> Result<()> {
        let path = self.path(&job.id);
        let is_new = !path.exists();
        if job.is_empty() {
            return if is_new { Ok(()) } else { Ok(fs::remove_file(&path).at(&path)?) };
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).at(&self.0)?;
        let json = serde_json::to_string_pretty(job).at(&path)? + "\n";
        trimtab_learn::write_atomically(&path, json.as_bytes()).at(&path)?;
        if is_new { self.make_room() } else { Ok(()) }
    }

    /// Forgets the jobs that ran longest ago. A damaged file is left for its owner.
    fn make_room(&self) -> Result<()> {
        let mut ids = self.ids()?;
        let excess = ids.len().saturating_sub(MOST_JOBS);
        if excess > 0 {
            ids.sort_by_cached_key(|id| fs::metadata(self.path(id)).and_then(|found| found.modified()).ok());
            for id in ids.iter().filter(|id| self.read(id).is_ok()).take(excess) {
                // Another run may have been first.
                let _ = fs::remove_file(self.path(id));
            }
        }
        Ok(())
    }

    pub fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for id in self.ids()? {
            match self.read(&id) {
                Ok(job) => listing.jobs.push(job),
                Err(error) => listing.damaged.push(error.to_string()),
            }
        }
        listing.jobs.sort_by(|a, b| (&b.updated, &a.id).cmp(&(&a.updated, &b.id)));
        listing.damaged.sort();
        Ok(listing)
    }

    /// Removes the jobs with these ids or programs, or all if there are none, and gives their ids.
    pub fn clear(&self, names: &[String]) -> Result<Vec<String>> {
        let mut ids = self.ids()?;
        let is =
            |id: &String, name: &String| id == name || self.read(id).is_ok_and(|job| job.program == *name);
        if let Some(unknown) = names.iter().find(|name| !ids.iter().any(|id| is(id, name))) {
            return Err(Error::Refused(format!(
                "no job {unknown:?} is remembered; see `trimtab memory list`"
            )));
        }
        ids.retain(|id| names.is_empty() || names.iter().any(|name| is(id, name)));
        ids.sort();
        ids.iter().try_for_each(|id| fs::remove_file(self.path(id)).at(self.path(id)))?;
        Ok(ids)
    }
}

fn read_job(path: &Path) -> Result<Option<Job>, Box<dyn std::error::Error>> {
    // A pipe in its place must not block.
    let file =
        match rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            opened => fs::File::from(opened?),
        };
    let found = file.metadata()?;
    if !found.is_file() || found.len() > LARGEST_FILE {
        return Err("it is not a plain file of at most 1 MiB".into());
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    let json: serde_json::Value =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))?;
    if let Some(version) = json["version"].as_u64().filter(|version| *version > u64::from(VERSION)) {
        return Err(format!("format {version} needs a newer trimtab").into());
    }
    let job: Job = serde_json::from_value(json)?;
    job.check()?;
    Ok(Some(job))
}
