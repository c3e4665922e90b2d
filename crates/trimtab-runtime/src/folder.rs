//! A run's folder: `summary.json`, `timeline.paje` and `report.html`.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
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
pub(crate) fn fresh_for(summary: &Summary, user: Option<&User>, started: jiff::Timestamp) -> Result<PathBuf> {
    // A job's nodes share a home, and may start at the same moment with the same process id.
    let place = summary.slurm_job.map(|job| format!("-{}{}", crate::node_name(), job_suffix(job)));
    let folder = state(user)?.join("runs").join(name(started) + &place.unwrap_or_default());
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).at(&folder)?;
    Ok(folder)
}

pub(crate) fn job_suffix(slurm_job: u32) -> String {
    format!("-job{slurm_job}")
}

/// The runs of a Slurm job in these folders or their subfolders, by node and time. A run that both the user and
/// the agent have kept is given once.
pub fn of_slurm_job(job: u32, places: &[PathBuf]) -> Result<Vec<(PathBuf, Summary)>> {
    let inside =
        |place: &PathBuf| fs::read_dir(place).into_iter().flatten().flatten().map(|entry| entry.path());
    let suffix = job_suffix(job);
    // The name of a folder that trimtab chose tells its job, which spares reading thousands of others.
    let is_its = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(&suffix) || (!name.contains("Z-") && path.join(SUMMARY).exists())
    };
    let near: Vec<PathBuf> = places.iter().flat_map(inside).collect();
    let (mut runs, mut failure) = (Vec::new(), None);
    for place in places.iter().chain(&near).cloned().chain(near.iter().flat_map(inside)).filter(is_its) {
        match read(&place) {
            Ok(summary) if summary.slurm_job == Some(job) => runs.push((place, summary)),
            Ok(_) => {}
            Err(error) => failure = Some(error),
        }
    }
    let key =
        |(_, run): &(PathBuf, Summary)| (run.node.clone(), run.started.clone(), (run.seconds * 1e6) as u64);
    runs.sort_by_key(key);
    runs.dedup_by_key(|run| key(run));
    if runs.is_empty() {
        let places: Vec<String> = places.iter().map(|place| place.display().to_string()).collect();
        return Err(failure.unwrap_or_else(|| {
            Error::Refused(format!(
                "there is no run of job {job} under {}; a node keeps it when the job ends, in the policy's results folder",
                places.join(" or ")
            ))
        }));
    }
    Ok(runs)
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
    read_summary(&path).map_err(|cause| Error::Refused(format!("{}: {cause}", path.display())))
}

/// The error is the cause, without the path.
pub(crate) fn read_summary(path: &Path) -> Result<Summary, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let bytes = read_plain(path).map_err(|cause| cause.to_string())?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let summary = serde_json::from_str::<Summary>(&text);
    let version = match &summary {
        Ok(summary) => summary.version.into(),
        Err(_) => serde_json::from_str(&text).map_or(0, |found: Versioned| found.version),
    };
    if version > u64::from(VERSION) {
        return Err(format!("format {version} needs a newer trimtab"));
    }
    summary.map_err(|cause| cause.to_string())
}

/// The first check keeps devices unopened. The flag and the limit hold if the file is swapped after it.
fn read_plain(path: &Path) -> io::Result<Vec<u8>> {
    let found = fs::metadata(path)?;
    if !found.is_file() || found.len() > LARGEST_SUMMARY {
        return Err(io::Error::other("a summary is a plain file of at most 64 MiB"));
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut bytes = Vec::with_capacity(found.len() as usize);
    file.take(LARGEST_SUMMARY).read_to_end(&mut bytes)?;
    Ok(bytes)
}
