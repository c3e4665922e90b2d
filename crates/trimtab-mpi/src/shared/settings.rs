//! How trimtab tells the preloaded library what to do: an environment variable for each mode.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub const TRACE_VARIABLE: &str = "TRIMTAB_MPI";
pub const WAITING_VARIABLE: &str = "TRIMTAB_MPI_WAITING";

/// What a rank may write when the job has no limit of its own.
pub const DEFAULT_BYTES_PER_RANK: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Record a trace. The job's ranks share `max_bytes` equally.
    Trace { max_bytes: Option<u64> },
    /// Publish the time spent waiting.
    Waiting,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub mode: Mode,
    pub folder: PathBuf,
}

impl Settings {
    /// The modes do not share a variable, so that a job can have both.
    pub fn variable(&self) -> &'static str {
        if self.mode == Mode::Waiting { WAITING_VARIABLE } else { TRACE_VARIABLE }
    }

    pub fn encode(&self) -> OsString {
        let mut text = OsString::from(match self.mode {
            Mode::Trace { max_bytes: None } => "trace:".to_owned(),
            Mode::Trace { max_bytes: Some(bytes) } => format!("trace-{bytes}:"),
            Mode::Waiting => "waiting:".to_owned(),
        });
        text.push(&self.folder);
        text
    }

    pub fn decode(text: &OsStr) -> Option<Settings> {
        let mut parts = text.as_bytes().splitn(2, |&byte| byte == b':');
        let mode = match str::from_utf8(parts.next()?).ok()? {
            "waiting" => Mode::Waiting,
            "trace" => Mode::Trace { max_bytes: None },
            other => Mode::Trace { max_bytes: Some(other.strip_prefix("trace-")?.parse().ok()?) },
        };
        Some(Settings { mode, folder: OsStr::from_bytes(parts.next()?).into() })
    }
}
