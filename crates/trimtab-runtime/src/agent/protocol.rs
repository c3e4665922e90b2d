//! What callers and the agent say to each other, framed as on any line. Internal: a caller of another version
//! is declined, and its job runs untuned.
//!
//! A caller sends one [`Call`] and gets one [`Answer`]. After `Accepted` it goes on with the supervisor's
//! orders, and `Finish` is answered with `Left` or `Closed`.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use trimtab_control::Goal;
use trimtab_host::Target;
use trimtab_host::storage::{Disk, KiB};

use super::slurm::Allocation;
use super::status::Status;
use crate::folder::Files;
use crate::memory::Job;
use crate::plan::Place;

pub const VERSION: u32 = 1;
pub const SOCKET: &str = "/run/trimtab-agent/socket";
pub const LARGEST_CALL: usize = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub version: u32,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Tune(Box<Tune>),
    Status,
    /// This and those below are for root alone.
    Reload,
    Prolog(Allocation),
    Epilog {
        job: u32,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tune {
    pub target: Target,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub terms: Terms,
    #[serde(default)]
    pub task: Task,
    /// The caller keeps its own memory of jobs, lends this command's, and gets it back.
    pub memory: Option<Job>,
}

/// What one of a job's tasks brings. Paths are as the caller sees them, and are read with its rights.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub counter: Option<OsString>,
    pub mpi_folder: Option<OsString>,
}

/// The caller's flags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    pub observe: bool,
    /// The filesystems of `--only`, by device, which means the same in every mount namespace.
    pub only: Vec<u64>,
    pub no_io: bool,
    pub device_scope: bool,
    pub at_launch: Option<KiB>,
    pub remembered: bool,
    pub launch_on: Vec<Disk>,
    pub infer: Option<Place>,
    pub models: Vec<OsString>,
    pub cpu: bool,
    pub goal: Goal,
    pub policy: Option<String>,
    /// Absent if the flag was not given.
    pub max_slowdown: Option<f64>,
    pub base_watts: f64,
    pub power_model: Option<String>,
    /// The caller is one of several tasks that srun started.
    pub among_tasks: bool,
    pub among_nodes: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Accepted {
        warnings: Vec<String>,
    },
    /// The request is wrong, and its job must not start.
    Refused(String),
    /// The agent will not tune now, and the job goes on without it.
    Declined(String),
    Status(Box<Status>),
    Done,
    /// Other tasks go on under the controller, and the last of them gets the report.
    Left,
    Closed(Box<Closed>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Closed {
    pub files: Files,
    /// The lent memory, if the run changed it.
    pub learned: Option<Job>,
}

/// Why a request was turned down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ground {
    Malformed,
    Oversized,
    /// It names another user's process, or is for root alone.
    NotOwner,
    OutsidePolicy,
    UntrustedModel,
    /// The node lacks what it asks for.
    Unavailable,
    /// The agent is off, full or of another version. The job goes on.
    Declined,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub ground: Ground,
    pub cause: String,
}

impl Ground {
    pub(super) fn because(self, cause: impl ToString) -> Rejection {
        Rejection { ground: self, cause: cause.to_string() }
    }
}

impl Rejection {
    pub(super) fn answer(&self) -> Answer {
        let cause = self.cause.clone();
        if self.ground == Ground::Declined { Answer::Declined(cause) } else { Answer::Refused(cause) }
    }
}

impl Call {
    /// The version is looked at first, since the rest of another version's call may mean anything.
    pub(super) fn read(json: &[u8]) -> Result<Request, Rejection> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let malformed = |cause| Ground::Malformed.because(format_args!("the request is malformed: {cause}"));
        let Versioned { version } = serde_json::from_slice(json).map_err(malformed)?;
        if version != VERSION {
            return Err(Ground::Declined.because("the agent is of another version; it needs a restart"));
        }
        serde_json::from_slice(json).map(|call: Call| call.request).map_err(malformed)
    }
}
