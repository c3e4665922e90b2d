//! What the user asked for, checked before the job starts.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use trimtab_host::cpu::CpuSet;
use trimtab_host::job::User;
use trimtab_host::storage::nfs::Outside;
use trimtab_host::storage::{Disk, KiB, Mounts};
use trimtab_host::{Target, Tree};
use trimtab_learn::sweep::SweepModel;
use trimtab_learn::{Model, envelope};

use crate::agent::client;
pub use crate::live::cpu::plan::{CpuPlan, DEFAULT_SLOWDOWN, PowerModel, parse_watts};
pub use crate::live::readahead::adviser::{LearningPlan, Place};
pub use crate::live::readahead::model::ReadaheadModel;
use crate::memory::{self, Lent};
use crate::provenance::{self, Origin};
use crate::supervise::Warn;
pub use crate::supervise::relay::ProgressPattern;
use crate::{Error, Result, stall};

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
    /// The files that `--model` named, which the agent reads for itself.
    pub model_files: Vec<PathBuf>,
    /// Why one of them was not loaded. The agent is asked even so, so that it can log the attempt.
    pub model_error: Option<String>,
    /// Never ask the agent.
    pub alone: bool,
    /// One of them lies where nothing answers.
    pub model_stalled: bool,
    /// Who signed each, for the summary.
    pub model_notes: Vec<String>,
    /// The socket of the agent, if that tunes the job.
    pub agent: Option<PathBuf>,
    /// In the agent, the caller's memory of this command.
    pub lent_memory: Option<Lent>,
    pub slurm_job: Option<u32>,
    /// The job's CPUs, where the masks of its first processes do not tell.
    pub cpus: Option<CpuSet>,
    /// srun has started the same command several times.
    pub among_tasks: bool,
    /// The job spans nodes, which make their trials at the same times.
    pub among_nodes: bool,
    /// This very command runs on each of them.
    pub on_each_node: bool,
    /// Arbitrate with the other jobs that the agent tunes.
    pub among_jobs: bool,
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
    /// The only values that may be tried, where a policy says so.
    pub sizes: Option<std::ops::RangeInclusive<KiB>>,
    pub model: ReadaheadModel,
    /// It means nothing for the built-in model.
    pub model_file_origin: Origin,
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

impl Record {
    /// The program, and a hash that tells its commands apart. Arguments may hold secrets.
    pub fn default_workload(command: &[OsString]) -> String {
        format!("{}-{}", memory::program(command), &memory::id(command)[..8])
    }
}

impl Plan {
    /// The same as [`Self::use_model`] for a file that the user named. An error waits for the start of the run.
    pub fn ask_for_model(&mut self, path: &Path) {
        self.model_files.push(path.to_owned());
        match self.use_model(path) {
            Ok(()) => {}
            Err(Error::Stalled) => self.model_stalled = true,
            Err(error) => drop(self.model_error.get_or_insert(error.to_string())),
        }
    }

    pub(crate) fn check_models(&self) -> Result<()> {
        self.model_error.clone().map_or(Ok(()), |cause| Err(Error::Refused(cause)))
    }

    /// Takes a model for whichever knob it was trained for. `none` turns the built-in model off.
    pub fn use_model(&mut self, path: &Path) -> Result<()> {
        if path == Path::new("none") {
            self.readahead.model = ReadaheadModel::None;
            return Ok(());
        }
        let (text, origin) = provenance::read_model(self, path)?;
        self.take_model(path, text.as_bytes(), origin)
    }

    /// For bytes that a trusted key has signed.
    pub(crate) fn use_model_bytes(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.take_model(path, bytes, Origin::Verified)
    }

    fn take_model(&mut self, path: &Path, bytes: &[u8], origin: Origin) -> Result<()> {
        let named = |cause: &dyn std::fmt::Display| Error::Refused(format!("{}: {cause}", path.display()));
        self.model_notes.push(format!("The model {} is {origin}.", path.display()));
        if envelope::kind_of(bytes).is_ok_and(|kind| kind == SweepModel::KIND) {
            self.cpu.model = Some(SweepModel::from_bytes(bytes).map_err(|cause| named(&cause))?);
            return Ok(());
        }
        let model = Model::from_bytes(bytes).map_err(|cause| named(&cause))?;
        self.readahead.model = ReadaheadModel::from_model(model).map_err(|cause| named(&cause))?;
        self.readahead.model_file_origin = origin;
        Ok(())
    }

    /// Settles who tunes the job, and its place under Slurm.
    pub(crate) fn with_tuner(mut self, warn: Warn) -> Plan {
        self.slurm_job = std::env::var("SLURM_JOB_ID").ok().and_then(|id| id.parse().ok());
        (self.among_tasks, self.on_each_node) =
            (client::slurm_has_several("STEP_NUM_TASKS"), client::slurm_has_several("STEP_NUM_NODES"));
        self.among_nodes = self.on_each_node || client::slurm_has_several("JOB_NUM_NODES");
        self.agent = (!self.alone).then(|| client::offered(warn)).flatten();
        let needs_own = self.raw.is_some()
            || self.readahead.record.is_some()
            || self.readahead.learning.learn.is_some()
            || self.nfs.rsize.is_some();
        if self.agent.take_if(|_| needs_own).is_some() && !trimtab_host::is_root() {
            warn(
                "the agent does not serve --raw, --record, --learn or --rsize, so this run has only your rights",
            );
        }
        self
    }

    pub(crate) fn cpus_of(&self, target: &Target) -> CpuSet {
        self.cpus.clone().unwrap_or_else(|| Tree::new(target.clone()).cpus())
    }

    /// What the report shows.
    pub(crate) fn shown_command(&self, command: &[OsString]) -> Vec<String> {
        let words = || command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        self.job_name.clone().map_or_else(words, |name| vec![name])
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

    /// Gives [`Error::Stalled`] if a path that the plan names gives no answer.
    pub(crate) fn check(&self) -> Result<()> {
        if self.model_stalled {
            return Err(Error::Stalled);
        }
        let readahead = &self.readahead;
        let outputs = [
            self.out.is_some(),
            self.raw.is_some(),
            readahead.record.is_some(),
            readahead.learning.save.is_some(),
        ];
        let names_paths = !self.only.is_empty() || outputs.contains(&true);
        if names_paths { stall::guarded(|| self.check_here()) } else { self.check_here() }
    }

    fn check_here(&self) -> Result<()> {
        if self.agent.is_none() {
            self.check_models()?;
        }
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
        let may_set_disks = trimtab_host::is_root() || self.agent.is_some();
        if (self.readahead.at_launch.is_some() || self.readahead.remembered) && !may_set_disks {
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
