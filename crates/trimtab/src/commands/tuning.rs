//! The flags that `run`, `attach` and `compare` share.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use trimtab_host::job::User;
use trimtab_host::storage::KiB;
use trimtab_runtime::folder::REPORT;
use trimtab_runtime::plan::{LearningPlan, Place, Plan, ProgressPattern, Scope, Size};
use trimtab_runtime::supervise::Report;

use super::cpu_flags::CpuArgs;
use crate::output;

#[derive(Clone, Copy, ValueEnum)]
enum ScopeFlag {
    /// Only the job's open files.
    File,
    /// The disk too while the job runs, which reaches files opened later, by any program.
    Device,
}

#[derive(Clone, Copy, ValueEnum)]
enum InferFlag {
    /// Sleep while settled, until the kernel sees a change.
    Kernel,
    /// Wake for every interval.
    User,
}

#[derive(Clone, Copy, ValueEnum)]
enum LearnFlag {
    Kernel,
    User,
    Off,
}

#[derive(clap::Args)]
pub struct TuningArgs {
    #[command(flatten)]
    cpu: CpuArgs,
    /// Change nothing, and say what would be tried.
    #[arg(long)]
    observe: bool,
    /// Tune only the filesystem that holds PATH. May be repeated.
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
    /// What a readahead value is set on.
    #[arg(long, value_enum, default_value = "file")]
    scope: ScopeFlag,
    /// A model from `trimtab train`, or `none` to search without one.
    #[arg(long, value_name = "FILE")]
    model: Vec<PathBuf>,
    /// Where the readahead model runs. By default it moves into the kernel after 30 s of being settled.
    #[arg(long, value_enum)]
    infer: Option<InferFlag>,
    /// Where a network adapts to the values that were verified. By default off, or user with --save-model.
    #[arg(long, value_enum, conflicts_with = "observe")]
    learn: Option<LearnFlag>,
    /// Write the adapted model here at the end.
    #[arg(long, value_name = "FILE", conflicts_with = "observe")]
    save_model: Option<PathBuf>,
    /// The folder for summary.json, timeline.paje and report.html.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The flags that only make sense before a job starts.
#[derive(clap::Args)]
pub struct LaunchArgs {
    /// Set the job's disk to this readahead before the job starts, for mappings whose descriptor it closes.
    #[arg(long, value_name = "KIB|remembered", conflicts_with = "observe", value_parser = |text: &str| size(text, 65536))]
    readahead: Option<Size>,
    /// Give the job a read-only mount of its own, with this rsize, over the NFS mount that --only names.
    #[arg(long, value_name = "KIB|remembered", conflicts_with = "observe", requires = "only", value_parser = |text: &str| size(text, 1024))]
    rsize: Option<Size>,
    /// Measure work by the job's stdout: the lines that match, or the growing number that a group captures.
    #[arg(long, value_name = "REGEX")]
    progress: Option<ProgressPattern>,
    /// Under sudo, run the job as root rather than as the invoking user.
    #[arg(long)]
    keep_root: bool,
    /// Measure how long MPI ranks wait, so that their spinning does not count as work.
    #[arg(long)]
    mpi: bool,
}

impl TuningArgs {
    pub fn plan(&self, launch: Option<&LaunchArgs>) -> Result<Plan> {
        let mut plan = Plan {
            observe: self.observe,
            only: self.only.clone(),
            out: self.out.clone(),
            user: User::invoking()?,
            ..Plan::default()
        };
        plan.readahead.scope = match self.scope {
            ScopeFlag::File => Scope::File,
            ScopeFlag::Device => Scope::Device,
        };
        plan.readahead.learning = self.learning()?;
        self.model.iter().for_each(|path| plan.ask_for_model(path));
        self.cpu.add_to(&mut plan)?;
        if let Some(launch) = launch {
            match launch.readahead {
                Some(Size::Given(value)) => plan.readahead.at_launch = Some(value.in_whole_pages()),
                other => plan.readahead.remembered = other.is_some(),
            }
            plan.nfs.rsize = launch.rsize;
            plan.progress = launch.progress.clone();
            plan.keep_root = launch.keep_root;
            plan.mpi = launch.mpi;
        }
        Ok(plan)
    }

    fn learning(&self) -> Result<LearningPlan> {
        let infer = self.infer.map(|flag| match flag {
            InferFlag::Kernel => Place::Kernel,
            InferFlag::User => Place::User,
        });
        let learn = match self.learn {
            Some(LearnFlag::Kernel) => Some(Place::Kernel),
            Some(LearnFlag::User) => Some(Place::User),
            Some(LearnFlag::Off) => None,
            None => self.save_model.as_ref().map(|_| Place::User),
        };
        ensure!(
            learn.is_some() || self.save_model.is_none(),
            "with --learn off, --save-model has nothing to save"
        );
        Ok(LearningPlan { infer, learn, save: self.save_model.clone() })
    }
}

fn size(text: &str, largest_kib: u32) -> Result<Size, String> {
    match text.parse() {
        Ok(kib) if (4..=largest_kib).contains(&kib) => Ok(Size::Given(KiB(kib))),
        _ if text == "remembered" => Ok(Size::Remembered),
        _ => Err(format!("expected a number of KiB in 4..={largest_kib}, or `remembered`")),
    }
}

pub fn warn(message: &str) {
    output::note(message);
}

/// The few lines that end a run.
pub fn closing_lines(report: &Report) -> String {
    let place = report.folder.as_ref().map(|folder| format!("\n  Report: {}", folder.join(REPORT).display()));
    format!("{}{}", report.summary, place.unwrap_or_default())
}
