//! Finds the runs under some folders, each once.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use trimtab_learn::printable;
use trimtab_pool::prelude::*;

use super::run::Run;
use crate::folder::{self, SUMMARY};
use crate::{Error, Result};

const MOST_FOLDERS: usize = 2_000_000;

pub struct Found {
    /// At least one, the earliest first.
    pub runs: Vec<Run>,
    pub skipped: Vec<Skipped>,
    /// Further copies of runs.
    pub duplicates: usize,
}

/// A summary or a folder that could not be read.
#[derive(Debug, Serialize)]
pub struct Skipped {
    pub path: String,
    pub cause: String,
}

impl Skipped {
    fn new(path: &Path, cause: impl ToString) -> Skipped {
        Skipped { path: path.display().to_string(), cause: cause.to_string() }
    }

    pub fn line(&self) -> String {
        printable(&format!("{}: {}", self.path, super::words::clipped(&self.cause, 200)))
    }
}

/// Each place is a folder or a summary's file.
pub fn find(places: &[PathBuf]) -> Result<Found> {
    let mut walk = Walk::default();
    for place in places {
        match fs::metadata(place) {
            Ok(found) if found.is_dir() => walk.folders.push_back(place.clone()),
            Ok(_) => walk.files.push(place.clone()),
            Err(cause) => return Err(Error::Refused(Skipped::new(place, cause).line())),
        }
    }
    while let Some(folder) = walk.folders.pop_front() {
        if let Err(cause) = walk.enter(&folder) {
            walk.skipped.push(Skipped::new(&folder, cause));
        }
        if walk.seen.len() > MOST_FOLDERS {
            return Err(Error::Refused(format!(
                "there are over {MOST_FOLDERS} folders to search; name fewer"
            )));
        }
    }
    let Walk { mut files, mut skipped, .. } = walk;
    files.sort();
    files.dedup();
    let read = |file: &PathBuf| {
        let run = folder::read_summary(file).and_then(|summary| Run::new(summary, file));
        run.map_err(|cause| Skipped::new(file, cause))
    };
    let mut runs = Vec::new();
    for outcome in files.par_iter().map(read).collect::<Vec<_>>() {
        match outcome {
            Ok(run) => runs.push(run),
            Err(problem) => skipped.push(problem),
        }
    }
    skipped.sort_by(|a, b| a.path.cmp(&b.path));
    if runs.is_empty() {
        return Err(none_found(places, &skipped));
    }
    let copies = runs.len();
    runs.sort_by(|a, b| a.identity().cmp(&b.identity()));
    runs.dedup_by(|copy, kept| copy.identity() == kept.identity());
    Ok(Found { duplicates: copies - runs.len(), runs, skipped })
}

fn none_found(places: &[PathBuf], skipped: &[Skipped]) -> Error {
    Error::Refused(match skipped {
        [] => {
            let places = super::words::listed(places.iter().map(|place| place.display().to_string()));
            format!("there is no {SUMMARY} under {places}")
        }
        [only] => only.line(),
        [first, rest @ ..] => format!("no run can be read: {}; and {} more", first.line(), rest.len()),
    })
}

#[derive(Default)]
struct Walk {
    /// Links wait at the back, so that a run is shown by its real path.
    folders: VecDeque<PathBuf>,
    /// By device and inode, which also ends loops.
    seen: HashSet<(u64, u64)>,
    files: Vec<PathBuf>,
    skipped: Vec<Skipped>,
}

impl Walk {
    fn enter(&mut self, folder: &Path) -> std::io::Result<()> {
        let found = fs::metadata(folder)?;
        if !self.seen.insert((found.dev(), found.ino())) {
            return Ok(());
        }
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            // The agent prunes old runs at any time.
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_dir() {
                self.folders.push_front(entry.path());
            } else if entry.file_name() == SUMMARY {
                self.files.push(entry.path());
            } else if kind.is_symlink() && entry.path().is_dir() {
                self.folders.push_back(entry.path());
            }
        }
        Ok(())
    }
}
