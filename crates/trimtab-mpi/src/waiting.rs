//! Reads the waiting time that ranks publish while they run. See [`launch::for_waiting`](crate::launch::for_waiting).

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::format::waiting;

/// The state of a job's ranks on this host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits {
    /// The ranks that have initialised MPI and are still alive.
    pub ranks: usize,
    /// How many of those are inside MPI at this moment.
    pub waiting_now: usize,
    /// The sum over all ranks so far, with waits in progress and ranks that have ended. It never falls.
    pub waited: Duration,
}

#[derive(Debug, Default)]
struct Rank {
    waited_ns: u64,
    ended: bool,
}

/// Follows the ranks that publish in some folders.
#[derive(Debug)]
pub struct Monitor {
    folders: Vec<PathBuf>,
    ranks: BTreeMap<PathBuf, Rank>,
}

impl Monitor {
    pub fn new(folder: &Path) -> Monitor {
        Monitor { folders: vec![folder.to_owned()], ranks: BTreeMap::new() }
    }

    /// For a job whose tasks each have a folder.
    pub fn follow(&mut self, folder: &Path) {
        self.folders.push(folder.to_owned());
    }

    pub fn sample(&mut self) -> io::Result<Waits> {
        let mut waits = Waits::default();
        // A task that has ended has removed its folder.
        let (listed, mut failed): (Vec<_>, Vec<_>) =
            self.folders.iter().map(fs::read_dir).partition(Result::is_ok);
        if listed.is_empty() {
            failed.pop().transpose()?;
        }
        for entry in listed.into_iter().flatten().flatten() {
            let path = entry?.path();
            let has_ended = self.ranks.get(&path).is_some_and(|rank| rank.ended);
            if has_ended || !path.as_os_str().as_bytes().ends_with(waiting::SUFFIX.as_bytes()) {
                continue;
            }
            let Some(Published { word, now_ns, alive }) = read(&path) else { continue };
            let rank = self.ranks.entry(path).or_default();
            rank.ended = !alive;
            // When a rank dies waiting, nothing says when that wait ended, so the last sample stands.
            if alive || !waiting::is_waiting(word) {
                rank.waited_ns = rank.waited_ns.max(waiting::waited_ns(word, now_ns));
            }
            waits.ranks += usize::from(alive);
            waits.waiting_now += usize::from(alive && waiting::is_waiting(word));
        }
        let total_ns = self.ranks.values().fold(0_u64, |sum, rank| sum.saturating_add(rank.waited_ns));
        Ok(Waits { waited: Duration::from_nanos(total_ns), ..waits })
    }
}

struct Published {
    word: u64,
    now_ns: u64,
    alive: bool,
}

/// `None` for a file that is not ready or is not a rank's. The job owns the folder and the reader may be
/// root, so the file is read rather than mapped, and links and pipes lead nowhere.
fn read(path: &Path) -> Option<Published> {
    let file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()?;
    // The clock comes first: if this process is then delayed, a wait is cut short rather than stretched.
    let now_ns = Duration::try_from(clock_gettime(ClockId::Monotonic)).ok()?.as_nanos() as u64;
    let mut words = [[0; 8]; 2];
    file.read_exact_at(words.as_flattened_mut(), 0).ok()?;
    let [magic, word] = words.map(u64::from_le_bytes);
    (magic == waiting::MAGIC).then(|| {
        let alive = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        Published { word, now_ns, alive }
    })
}
