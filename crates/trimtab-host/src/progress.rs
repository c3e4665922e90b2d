//! The job's own count of work: a little-endian u64 in the file that `TRIMTAB_PROGRESS` names.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::job::User;
use crate::{At, Error, Process, Result};

pub const VARIABLE: &str = "TRIMTAB_PROGRESS";

#[derive(Debug)]
pub struct Counter {
    file: File,
    path: PathBuf,
}

impl Counter {
    /// Makes a counter at zero for a job that runs as `owner`. The caller removes the file.
    pub fn create(owner: Option<&User>) -> Result<Counter> {
        let shared = Path::new("/dev/shm");
        let folder = if shared.is_dir() { shared.to_owned() } else { std::env::temp_dir() };
        let me = Process::current()?;
        let path = folder.join(format!("trimtab-{}-{}.progress", me.pid, me.start));
        let file =
            OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&path).at(&path)?;
        let filled = file.write_all_at(&[0; 8], 0).and_then(|()| {
            std::os::unix::fs::fchown(&file, owner.map(|user| user.uid), owner.map(|user| user.gid))
        });
        filled.at(&path).inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        Ok(Counter { file, path })
    }

    /// Finds the counter in a running process's environment.
    pub fn of(process: Process) -> Option<Counter> {
        Counter::open(process.view_of(process.variable(VARIABLE)?.as_ref()))
    }

    pub fn open(path: PathBuf) -> Option<Counter> {
        // The job chose the name, so it may be a pipe or a device.
        std::fs::symlink_metadata(&path).ok().filter(|found| found.is_file())?;
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW)
            .open(&path)
            .ok()?;
        Some(Counter { file, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For a counter that trimtab keeps on the job's behalf.
    pub fn set(&self, work: u64) -> Result<()> {
        self.file.write_all_at(&work.to_le_bytes(), 0).at(&self.path)
    }

    pub fn read(&self) -> Result<u64> {
        let once = || {
            let mut bytes = [0; 8];
            self.file.read_exact_at(&mut bytes, 0).at(&self.path)?;
            Ok::<_, Error>(u64::from_le_bytes(bytes))
        };
        // The kernel may copy byte by byte while the job adds. The median of three drops a torn value.
        let mut values = [once()?, once()?, once()?];
        values.sort_unstable();
        Ok(values[1])
    }
}
