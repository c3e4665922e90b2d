//! Every kind of journal entry. A new knob registers here.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Journal;
use crate::Result;
use crate::cpu::ChangedAffinity;
use crate::storage::{ChangedDisk, ChangedOpen};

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
}

impl Undo {
    /// Undoing is idempotent. Open files are undone together, by [`ChangedOpen::undo_all`].
    pub(super) fn apply(&self, journal: &Journal) -> Result<()> {
        let result = match self {
            Undo::Value { path } => journal.release(path),
            Undo::Disk(disk) => disk.undo(journal),
            Undo::Affinity(affinity) => affinity.undo(),
            Undo::Open(_) => Ok(()),
        };
        // What no longer exists needs no restoring.
        result.or_else(|error| if error.is_missing() { Ok(()) } else { Err(error) })
    }
}
