//! A run's folder: `summary.json`, `timeline.paje` and `report.html`.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trimtab_host::At;
use trimtab_host::job::User;
use trimtab_learn::write_atomically;
use trimtab_timeline::{RUN_TIMELINE, Trace, paje};

use crate::summary::{Summary, VERSION};
use crate::{Error, Result};

pub const SUMMARY: &str = "summary.json";
pub const REPORT: &str = "report.html";
const LARGEST_SUMMARY: u64 = 64 << 20;

/// trimtab's folder in the state of the person who runs it, even under sudo.
pub fn state(user: Option<&User>) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || user.map(|user| user.home.clone()).or_else(|| variable("HOME"));
    let state = variable("XDG_STATE_HOME").or_else(|| Some(home()?.join(".local/state")));
    Ok(state.ok_or_else(|| Error::refused("HOME is not set; name a folder for the run"))?.join("trimtab"))
}

/// A name that sorts by time.
pub(crate) fn name(started: jiff::Timestamp) -> String {
    format!("{}-{}", started.strftime("%Y%m%dT%H%M%S%.3fZ"), std::process::id())
}

/// Makes a folder that only its owner can read, since a report shows the whole command.
pub(crate) fn fresh(user: Option<&User>, started: jiff::Timestamp) -> Result<PathBuf> {
    let folder = state(user)?.join("runs").join(name(started));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).at(&folder)?;
    Ok(folder)
}

pub fn last(user: Option<&User>) -> Result<PathBuf> {
    let runs = state(user)?.join("runs");
    let mut folders: Vec<PathBuf> =
        fs::read_dir(&runs).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    let complete = folders.into_iter().rev().find(|folder| folder.join(SUMMARY).exists());
    complete.ok_or_else(|| {
        Error::Refused(format!("there is no run under {}; start one with `trimtab run`", runs.display()))
    })
}

/// Refuses a folder that can never be written. A full disk is no reason to keep a job from starting.
pub(crate) fn check_usable(folder: &Path) -> Result<()> {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    let usable = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    match usable {
        Err(cause) if ![StorageFull, QuotaExceeded].contains(&cause.kind()) => {
            Err(Error::Refused(format!("--out {}: {cause}", folder.display())))
        }
        _ => Ok(()),
    }
}

/// What a run's folder holds. The agent sends it to its caller, which writes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Files {
    pub summary: Summary,
    timeline: String,
    page: String,
}

impl Files {
    pub(crate) fn render(summary: Summary, trace: &Trace) -> Files {
        let mut timeline = Vec::new();
        // Writing to memory cannot fail.
        let _ = paje::write(trace, &mut timeline);
        let timeline = String::from_utf8_lossy(&timeline).into_owned();
        Files { page: crate::report::page(&summary, trace), summary, timeline }
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).at(folder)?;
        let json = serde_json::to_string_pretty(&self.summary).at(folder)? + "\n";
        for (name, text) in [(SUMMARY, &json), (RUN_TIMELINE, &self.timeline), (REPORT, &self.page)] {
            write_atomically(&folder.join(name), text.as_bytes()).at(folder.join(name))?;
        }
        Ok(())
    }
}

pub fn read(folder: &Path) -> Result<Summary> {
    let path = folder.join(SUMMARY);
    let refused = |cause: &dyn std::fmt::Display| Error::Refused(format!("{}: {cause}", path.display()));
    let found = fs::metadata(&path).at(&path)?;
    if !found.is_file() || found.len() > LARGEST_SUMMARY {
        return Err(refused(&"a summary is a plain file of at most 64 MiB"));
    }
    let text = fs::read_to_string(&path).at(&path)?;
    let json: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| refused(&cause))?;
    match json["version"].as_u64() {
        Some(version) if version > u64::from(VERSION) => {
            Err(refused(&format_args!("format {version} needs a newer trimtab")))
        }
        _ => serde_json::from_value(json).map_err(|cause| refused(&cause)),
    }
}
