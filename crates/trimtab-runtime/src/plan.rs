//! What the user asked for, checked before the job starts.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use trimtab_host::job::User;
use trimtab_host::storage::nfs::Outside;
use trimtab_host::storage::{Disk, KiB, Mounts};
use trimtab_learn::sweep::SweepModel;
use trimtab_learn::{Model, envelope};

pub use crate::live::cpu::plan::{CpuPlan, PowerModel, parse_watts};
pub use crate::live::readahead::adviser::{LearningPlan, Place};
pub use crate::live::readahead::model::ReadaheadModel;
pub use crate::supervise::relay::ProgressPattern;
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Change nothing, and say what would be tried.
    pub observe: bool,
    /// Paths whose filesystems may be tuned; all if there are none.
    pub only: Vec<PathBuf>,
    pub readahead: ReadaheadPlan,
    pub cpu: CpuPlan,
    /// Count work in the job's output.
    pub progress: Option<ProgressPattern>,
    /// Where to stream the job's page-cache events.
    pub raw: Option<Record>,
    pub nfs: NfsPlan,
    /// Start from what earlier runs of the command learned, and add to it.
    pub memory: bool,
    /// The run's folder; a new one under the user's state folder by default.
    pub out: Option<PathBuf>,
    /// The person behind sudo, who gets the report.
    pub user: Option<User>,
    /// Run the job as root even under sudo.
    pub keep_root: bool,
    /// Preload the library that shows how long MPI ranks wait.
    pub mpi: bool,
    /// Where the ranks publish that. The supervisor fills it in.
    pub mpi_folder: Option<PathBuf>,
    /// What the report shows in place of the command.
    pub job_name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    File,
    /// Leave the value on the disk too, which reaches files that are opened later.
    Device,
}

#[derive(Clone, Debug, Default)]
pub struct ReadaheadPlan {
    /// Neither sense nor tune it.
    pub off: bool,
    pub scope: Scope,
    /// A value to hold on the job's disks from before it starts.
    pub at_launch: Option<KiB>,
    /// Take that value from the memory of the job.
    pub remembered: bool,
    /// The disks that get it, which are found at the launch.
    pub launch_on: Vec<Disk>,
    pub model: ReadaheadModel,
    pub learning: LearningPlan,
    /// Append each interval's features to a file, and tune nothing.
    pub record: Option<Record>,
}

/// A size for the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Given(KiB),
    Remembered,
}

#[derive(Clone, Debug, Default)]
pub struct NfsPlan {
    /// Give the job read-only mounts of its own with this rsize, over those that `only` names.
    pub rsize: Option<Size>,
    /// Where it got them.
    pub(crate) mounted: Vec<PathBuf>,
    pub(crate) outside: Option<Rc<Outside>>,
}

/// A file of training data, and the job's name in it.
#[derive(Clone, Debug)]
pub struct Record {
    pub file: PathBuf,
    pub workload: String,
}

impl Plan {
    /// Takes a model for whichever knob it was trained for. `none` turns the built-in model off.
    pub fn use_model(&mut self, path: &Path) -> Result<()> {
        if path == Path::new("none") {
            self.readahead.model = ReadaheadModel::None;
            return Ok(());
        }
        let bytes = trimtab_learn::load_trusted(path).map_err(Error::refused)?;
        let named = |cause: &dyn std::fmt::Display| Error::Refused(format!("{}: {cause}", path.display()));
        if envelope::kind_of(&bytes).is_ok_and(|kind| kind == SweepModel::KIND) {
            self.cpu.model = Some(SweepModel::from_bytes(&bytes).map_err(|cause| named(&cause))?);
            return Ok(());
        }
        let model = Model::from_bytes(&bytes).map_err(|cause| named(&cause))?;
        self.readahead.model = ReadaheadModel::from_model(model).map_err(|cause| named(&cause))?;
        Ok(())
    }

    pub(crate) fn uses_memory(&self) -> bool {
        self.memory && !self.observe && self.readahead.record.is_none()
    }

    pub(crate) fn job_user(&self) -> Option<&User> {
        self.user.as_ref().filter(|_| !self.keep_root)
    }

    /// Runs `work` with the rights of the person behind sudo, if there is one.
    pub(crate) fn as_user<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match &self.user {
            Some(user) => user.with_file_rights(work)?,
            None => work(),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        for path in &self.only {
            path.metadata().map_err(|cause| Error::Refused(format!("--only {}: {cause}", path.display())))?;
        }
        if self.readahead.off && (self.readahead.at_launch.is_some() || self.readahead.record.is_some()) {
            return Err(Error::refused("--readahead and --record need io in --tune"));
        }
        if (self.readahead.remembered || self.nfs.rsize == Some(Size::Remembered)) && !self.uses_memory() {
            return Err(Error::refused(
                "`remembered` does not go with compare, --record or --no-memory; give a number from `trimtab memory`",
            ));
        }
        if self.nfs.rsize.is_some() && !trimtab_host::is_root() {
            return Err(Error::refused("--rsize needs root; run trimtab under sudo"));
        }
        if (self.readahead.at_launch.is_some() || self.readahead.remembered) && !trimtab_host::is_root() {
            return Err(Error::refused("--readahead needs root; run trimtab under sudo"));
        }
        if let Some(record) = &self.readahead.record {
            self.as_user(|| crate::recording::check_appendable(&record.file))?;
        }
        if let Some(raw) = &self.raw {
            let others =
                self.readahead.record.iter().map(|record| &record.file).chain(&self.readahead.learning.save);
            let absolute = |path| std::path::absolute(path).ok();
            if others.map(absolute).any(|other| other == absolute(&raw.file)) {
                return Err(Error::Refused(format!(
                    "--raw {}: another flag names it too",
                    raw.file.display()
                )));
            }
            self.as_user(|| crate::raw::check_usable(&raw.file))?;
        }
        if self.readahead.off && self.readahead.learning.learn.is_some() {
            return Err(Error::refused("--learn and --save-model need readahead to be tuned"));
        }
        self.as_user(|| self.readahead.learning.check(&self.readahead.model))?;
        self.out.as_deref().map_or(Ok(()), |out| self.as_user(|| crate::folder::check_usable(out)))
    }

    /// The disks behind `--only`, or else behind the paths in the command, or else the working folder.
    pub(crate) fn launch_disks(&self, command: &[OsString]) -> Result<Vec<Disk>> {
        let mounts = Mounts::own()?;
        let behind = |paths: &[PathBuf]| {
            let mut disks: Vec<Disk> = paths
                .iter()
                .filter_map(|path| mounts.holding(path).ok())
                .flat_map(|found| mounts.disks(found))
                .collect();
            disks.sort();
            disks.dedup();
            Some(disks).filter(|disks| !disks.is_empty())
        };
        let after_equals = |word: &OsString| {
            word.as_bytes()
                .splitn(2, |byte| *byte == b'=')
                .last()
                .map(|value| PathBuf::from(std::ffi::OsStr::from_bytes(value)))
        };
        let found = if self.only.is_empty() {
            behind(&command.iter().skip(1).filter_map(after_equals).collect::<Vec<_>>())
                .or_else(|| behind(&[".".into()]))
        } else {
            behind(&self.only)
        };
        found.ok_or_else(|| Error::refused("--readahead found no disk to set; name a path on it with --only"))
    }
}
