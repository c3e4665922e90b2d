//! Throw-away disks and cgroups, for the demo, the tests and the benchmarks.

mod disk;
mod limits;
mod mapped;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

pub use disk::{ScratchDisk, own_mount_namespace};
pub use limits::{Cap, Limits};
pub use mapped::Mapped;

use crate::{At, Error, Result};

/// Drops a file, or every file under a folder, from the page cache. It needs no privilege.
pub fn evict(path: &Path) -> Result<()> {
    let mut pending = vec![path.canonicalize().at(path)?];
    while let Some(path) = pending.pop() {
        let kind = fs::symlink_metadata(&path).at(&path)?.file_type();
        if kind.is_dir() {
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        } else if kind.is_file() {
            // Dirty pages cannot be dropped.
            let file = File::open(&path).and_then(|file| file.sync_data().map(|()| file)).at(&path)?;
            rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).at(&path)?;
        }
    }
    Ok(())
}

/// Runs one of the system's tools, and returns what it prints.
pub fn tool(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let search = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
    let output = command
        .env("PATH", search)
        .output()
        .map_err(|cause| Error::Unavailable(format!("cannot run {program}: {cause}")))?;
    if !output.status.success() {
        return Err(Error::Unavailable(format!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
