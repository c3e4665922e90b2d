//! What a run did: `summary.json`, and the few lines that end the run.

use std::fmt;

use serde::{Deserialize, Serialize};

pub use crate::live::cpu::summary::CpuSummary;
pub use crate::live::mpi::MpiSummary;
pub use crate::live::nfs::NfsSummary;
pub use crate::live::readahead::adviser::LearningSummary;
pub use crate::live::readahead::summary::{ReadaheadSummary, StreamSummary};
pub use crate::raw::RawSummary;

pub const VERSION: u32 = 1;

/// Where a number comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    Measured,
    Estimated,
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Label::Measured { "measured" } else { "estimated" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// A phase began.
    Phase,
    Try,
    Keep,
    Undo,
    Settle,
    /// Someone else set the knob, and trimtab left it to them.
    Yield,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub time_s: f64,
    /// What was being tuned, such as `mapped random reads on sda`.
    pub subject: String,
    pub action: Action,
    /// The decision and its evidence, as a sentence.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl From<std::process::ExitStatus> for Exit {
    fn from(status: std::process::ExitStatus) -> Exit {
        use std::os::unix::process::ExitStatusExt;
        status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Exit::Code(code) => write!(out, "exited with status {code}"),
            Exit::Signal(signal) => write!(out, "was ended by signal {signal}"),
        }
    }
}

/// A field that is added later needs a default, so that older runs still open.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub version: u32,
    pub command: Vec<String>,
    #[serde(default)]
    pub node: String,
    pub slurm_job: Option<u32>,
    /// RFC 3339, in UTC.
    pub started: String,
    pub seconds: f64,
    /// Absent when the job was attached to, or outlived trimtab.
    pub exit: Option<Exit>,
    /// Whether every setting is back.
    pub restored: bool,
    /// Measured CPU time of the tuner's process.
    pub tuner_cpu_s: f64,
    pub readahead: Option<ReadaheadSummary>,
    pub cpu: Option<CpuSummary>,
    pub mpi: Option<MpiSummary>,
    #[serde(default)]
    pub learning: LearningSummary,
    /// Present with `--raw`.
    pub raw: Option<RawSummary>,
    #[serde(default)]
    pub nfs: Vec<NfsSummary>,
    pub decisions: Vec<Decision>,
    /// What was left alone or went wrong, each with its cause and the fix.
    pub notes: Vec<String>,
}

impl Summary {
    pub fn job_name(&self) -> String {
        job_name(&self.command)
    }

    /// What happened, a sentence or two for each thing.
    pub fn lines(&self) -> Vec<String> {
        let exit = self
            .exit
            .filter(|exit| *exit != Exit::Code(0))
            .map(|exit| format!(" and {exit}"))
            .unwrap_or_default();
        let verb = if self.exit.is_some() { "ran" } else { "was watched" };
        let mut lines = vec![format!("{} {verb} for {:.1} s{exit}.", self.job_name(), self.seconds)];
        lines.extend(self.readahead.iter().flat_map(ReadaheadSummary::lines));
        lines.extend(self.cpu.iter().flat_map(CpuSummary::lines));
        lines.extend(self.mpi.iter().map(MpiSummary::line));
        lines.extend(self.nfs.iter().flat_map(NfsSummary::lines));
        lines.extend(self.notes.iter().cloned());
        if !self.restored {
            lines.push("Some settings are NOT restored, as said above. `sudo trimtab restore` tries a kept journal again.".into());
        } else if self.decisions.iter().any(|decision| decision.action == Action::Try) {
            lines.push("Every setting is restored.".into());
        }
        lines
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // File names come from the job, and must not steer the terminal.
        let lines: Vec<String> =
            self.lines().iter().map(|line| line.replace(char::is_control, "?")).collect();
        out.write_str(&lines.join("\n  "))
    }
}

pub(crate) fn job_name(command: &[String]) -> String {
    let program = command.first().map_or("the job", |path| path.rsplit('/').next().unwrap_or(path));
    trimtab_learn::printable(program).to_string()
}

/// `1 file`, `2 files`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
