//! Any path may lie on an NFS server that has stalled, where a call waits for ever. Home folders often do.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trimtab_host::storage::nfs;

use crate::{Error, Result};

/// Long enough for an automounter or a busy server.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// Does `work` on files, and gives up with [`Error::Stalled`] if it takes too long. On a node with NFS mounts
/// it runs in another process, so only its result and what it writes are kept.
pub fn guarded<T: Serialize + DeserializeOwned>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    if !nfs::is_mounted() {
        return work();
    }
    let answer = trimtab_host::job::within(PATIENCE, || work().map_err(|error| error.to_string()));
    answer.ok_or(Error::Stalled)?.map_err(Error::Refused)
}
