//! Any path may lie on a server that has stalled or a disk that is frozen, where a call waits for ever.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trimtab_host::storage::nfs;

use crate::{Error, Result};

/// Long enough for an automounter or a busy server.
pub const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_WITH_A_BUSY_DISK: Duration = Duration::from_secs(25);

/// Does `work` on files, and gives up with [`Error::Stalled`] if it takes too long. It runs in another
/// process, so only its result and what it writes are kept.
pub fn guarded<T: Serialize + DeserializeOwned>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    within(PATIENCE, work)
}

/// The same for the report, which is synced to its disk, where it may queue behind all that the job wrote.
pub fn guarded_report<T: Serialize + DeserializeOwned>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    within(if nfs::is_mounted() { PATIENCE } else { PATIENCE_WITH_A_BUSY_DISK }, work)
}

fn within<T: Serialize + DeserializeOwned>(
    patience: Duration,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let answer = trimtab_host::job::within(patience, || work().map_err(|error| error.to_string()));
    answer.ok_or(Error::Stalled)?.map_err(Error::Refused)
}
