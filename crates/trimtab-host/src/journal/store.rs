//! Where journals live, and how their files are written and locked.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{At, Error, Result, read_text};

const VERSION: u32 = 1;
const LARGEST_FILE: u64 = 16 << 20;

static BOOT: LazyLock<String> =
    LazyLock::new(|| read_text("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned());

#[derive(Clone, Debug)]
pub struct Store(PathBuf);

impl Store {
    pub fn at(folder: impl Into<PathBuf>) -> Store {
        Store(folder.into())
    }

    /// /run/trimtab for root, and a private folder for anyone else.
    pub fn of_this_node() -> Store {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        Store(match (variable("TRIMTAB_RUN_DIR"), variable("XDG_RUNTIME_DIR")) {
            (Some(chosen), _) => chosen,
            _ if crate::is_root() => "/run/trimtab".into(),
            (None, Some(private)) => private.join("trimtab"),
            (None, None) => format!("/tmp/trimtab-{}", rustix::process::geteuid().as_raw()).into(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub(super) fn values(&self) -> PathBuf {
        self.0.join("values")
    }

    pub(crate) fn prepare(&self) -> Result<()> {
        let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder).at(folder);
        make(&self.0)?;
        self.check_owner()?;
        make(&self.runs()).and_then(|()| make(&self.values()))
    }

    /// A journal says what to write where, so nobody else may be able to add to it.
    pub(super) fn check_owner(&self) -> Result<()> {
        let found = fs::symlink_metadata(&self.0).at(&self.0)?;
        if found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0 {
            return Ok(());
        }
        Err(Error::content(&self.0, "journals need a folder that only this user can write to"))
    }

    /// Whether the named run's tuner, or someone restoring for it, is alive.
    pub(super) fn is_live(&self, run: &str) -> bool {
        File::open(self.runs().join(run).join(super::LOCK)).is_ok_and(|lock| is_locked(&lock, 0..1))
    }

    /// Whether any journal waits to be undone.
    pub fn has_dead_runs(&self) -> bool {
        let names = fs::read_dir(self.runs()).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names
            .filter_map(|name| name.into_string().ok())
            .any(|name| !name.starts_with('.') && !self.is_live(&name))
    }

    /// One tuner at a time may have a knob of a process. The right lasts until the result is dropped.
    pub fn reservations(&self, knob: &str) -> Result<Reservations> {
        self.prepare()?;
        Ok(Reservations(open_lock(&self.0.join(format!("{knob}.owners")))?))
    }
}

#[derive(Debug)]
pub struct Reservations(File);

impl Reservations {
    /// `false` if another tuner has the process.
    pub fn take(&self, process: crate::Process) -> bool {
        try_lock(&self.0, ((process.start & 0xff_ffff_ffff) << 22 | u64::from(process.pid)) as i64)
    }
}

fn range(kind: libc::c_int, bytes: Range<i64>) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: bytes.start,
        l_len: bytes.end - bytes.start,
        l_pid: 0,
    }
}

pub(super) fn open_lock(path: &Path) -> Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}

/// Such a lock dies with its holder, works across pid namespaces, and can be tested without being taken.
pub(super) fn set_lock(file: &File, kind: libc::c_int, bytes: Range<i64>) -> bool {
    // SAFETY: the descriptor is open, and the range outlives the call.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range(kind, bytes)) == 0 }
}

/// Whether another open of the file has a lock on any of these bytes.
pub(super) fn is_locked(file: &File, bytes: Range<i64>) -> bool {
    let mut found = range(libc::F_WRLCK, bytes);
    // SAFETY: the descriptor is open, and `found` outlives the call.
    let asked = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut found) };
    asked != 0 || found.l_type != libc::F_UNLCK as libc::c_short
}

pub(super) fn try_lock(file: &File, offset: i64) -> bool {
    set_lock(file, libc::F_WRLCK, offset..offset + 1)
}

pub(super) fn lock_within(file: &File, patience: Duration) -> bool {
    let start = Instant::now();
    while !try_lock(file, 0) {
        if start.elapsed() >= patience {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    boot: String,
    content: T,
}

/// Replaces the file whole, so that a crash never leaves half of one.
pub(super) fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let text = serde_json::to_vec(&Stored { version: VERSION, boot: BOOT.clone(), content }).at(path)?;
    let draft = path.with_extension("draft");
    fs::write(&draft, text).at(&draft)?;
    // Renaming over a file makes ext4 flush it. An exchange does not.
    let exchange = rustix::fs::RenameFlags::EXCHANGE;
    match rustix::fs::renameat_with(rustix::fs::CWD, &draft, rustix::fs::CWD, path, exchange) {
        Ok(()) => fs::remove_file(&draft).at(&draft),
        Err(_) => fs::rename(&draft, path).at(path),
    }
}

/// `None` for a file that is absent, or from before the last boot.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::metadata(path).at(path) {
        Err(error) if error.is_missing() => return Ok(None),
        Ok(found) if found.len() > LARGEST_FILE => {
            return Err(Error::content(path, "damaged: larger than 16 MiB"));
        }
        found => found?,
    };
    let damaged = |cause| Error::content(path, format_args!("damaged: {cause}"));
    let stored: Stored<serde_json::Value> =
        serde_json::from_slice(&fs::read(path).at(path)?).map_err(damaged)?;
    if stored.version != VERSION {
        return Err(Error::content(path, format_args!("format {} needs a newer trimtab", stored.version)));
    }
    (stored.boot == *BOOT).then(|| serde_json::from_value(stored.content)).transpose().map_err(damaged)
}
