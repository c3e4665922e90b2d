//! The counter of completed work that `trimtab run` names in `TRIMTAB_PROGRESS`.

use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A little-endian u64 in a file that other processes map too. It orders nothing, so it is `Relaxed`.
#[derive(Clone, Copy)]
pub(crate) struct Progress(&'static AtomicU64);

impl Progress {
    /// None if the variable is not set, or does not name a counter: the job must run all the same.
    #[inline]
    pub(crate) fn of_this_process() -> Option<Self> {
        static COUNTER: OnceLock<Option<Progress>> = OnceLock::new();
        *COUNTER.get_or_init(|| {
            let file =
                File::options().read(true).write(true).open(std::env::var_os("TRIMTAB_PROGRESS")?).ok()?;
            file.metadata().ok().filter(|found| found.is_file() && found.len() >= 8)?;
            crate::os::map_counter(&file).map(Progress)
        })
    }

    pub(crate) fn add(self, units: u64) {
        if cfg!(target_endian = "little") {
            self.0.fetch_add(units, Relaxed);
        } else {
            self.0.update(Relaxed, Relaxed, |count| u64::from_le(count).wrapping_add(units).to_le());
        }
    }
}
