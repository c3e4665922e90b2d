//! Every kind of journal entry. A new knob registers here.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Journal;
use crate::cpu::{ChangedAffinity, LoweredLimits};
use crate::storage::{ChangedDisk, ChangedOpen};
use crate::{At, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Undo {
    /// A kernel file that this run may have claimed.
    Value { path: PathBuf },
    /// A disk whose temporary readahead other programs' files may have picked up.
    Disk(ChangedDisk),
    /// An open file whose readahead was changed.
    Open(ChangedOpen),
    /// A process whose threads were confined to fewer CPUs.
    Affinity(ChangedAffinity),
    /// Frequency limits that Slurm may have saved, and would write back.
    LoweredLimits(LoweredLimits),
    /// The job's counter, which is left behind if all of trimtab is killed.
    Counter { path: PathBuf },
}

impl Undo {
    /// Undoing is idempotent. Disks and open files are undone together, by their own `undo_all`.
    pub(super) fn apply(&self, journal: &Journal) -> Result<()> {
        let result = match self {
            Undo::Value { path } => journal.release(path),
            Undo::Affinity(affinity) => affinity.undo(),
            Undo::LoweredLimits(limits) => limits.undo(journal),
            Undo::Disk(_) | Undo::Open(_) => Ok(()),
            Undo::Counter { .. } if journal.is_own() => Ok(()),
            Undo::Counter { path } => std::fs::remove_file(path).at(path),
        };
        // What no longer exists needs no restoring.
        result.or_else(|error| if error.is_missing() { Ok(()) } else { Err(error) })
    }
}
