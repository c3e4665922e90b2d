//! A cgroup that keeps a job's cache small, and may make its disk slow. It works on v1 and v2.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::storage::Disk;
use crate::{At, Result, read_text};

const ROOT: &str = "/sys/fs/cgroup";

/// Limits on reading.
#[derive(Clone, Copy, Debug)]
pub struct Cap {
    pub per_second: u64,
    pub bytes_per_second: u64,
}

impl Cap {
    /// A small cloud volume: 750 reads and 31.25 MiB a second.
    pub const CLOUD: Cap = Cap { per_second: 750, bytes_per_second: 32_768_000 };
}

#[derive(Debug, Default)]
pub struct Limits {
    folders: Vec<PathBuf>,
}

fn set(folder: &Path, file: &str, value: impl ToString) -> Result<()> {
    fs::write(folder.join(file), value.to_string()).at(folder.join(file))
}

impl Limits {
    pub fn new(memory_mib: u64, cap: Option<(&Disk, Cap)>) -> Result<Limits> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("trimtab-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let (mut limits, root) = (Limits::default(), Path::new(ROOT));
        if root.join("cgroup.controllers").exists() {
            set(root, "cgroup.subtree_control", "+memory +io")?;
            let folder = limits.make(root.join(name))?;
            set(&folder, "memory.max", memory_mib << 20)?;
            if let Some((disk, cap)) = cap {
                set(
                    &folder,
                    "io.max",
                    format!("{} riops={} rbps={}", disk.name(), cap.per_second, cap.bytes_per_second),
                )?;
            }
            return Ok(limits);
        }
        set(&limits.make(own_v1("memory")?.join(&name))?, "memory.limit_in_bytes", memory_mib << 20)?;
        if let Some((disk, cap)) = cap {
            let folder = limits.make(own_v1("blkio")?.join(&name))?;
            set(&folder, "blkio.throttle.read_iops_device", format!("{} {}", disk.name(), cap.per_second))?;
            set(
                &folder,
                "blkio.throttle.read_bps_device",
                format!("{} {}", disk.name(), cap.bytes_per_second),
            )?;
        }
        Ok(limits)
    }

    fn make(&mut self, folder: PathBuf) -> Result<PathBuf> {
        fs::create_dir(&folder).at(&folder)?;
        self.folders.push(folder.clone());
        Ok(folder)
    }

    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// A command that enters the cgroup and then becomes `command`.
    pub fn around(&self, command: impl IntoIterator<Item: Into<OsString>>) -> Vec<OsString> {
        let script =
            r#"while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@""#;
        let shell = ["sh", "-c", script, "sh"].map(OsString::from).into_iter();
        shell
            .chain(self.folders.iter().map(OsString::from))
            .chain(["--".into()])
            .chain(command.into_iter().map(Into::into))
            .collect()
    }
}

/// Under the caller's own cgroup, so that its limits still hold.
fn own_v1(controller: &str) -> Result<PathBuf> {
    let (table, top) = (read_text("/proc/self/cgroup")?, Path::new(ROOT).join(controller));
    let own = table.lines().find_map(|line| Some(top.join(line.split_once(&format!(":{controller}:/"))?.1)));
    Ok(own.filter(|own| own.is_dir()).unwrap_or(top))
}

impl Drop for Limits {
    fn drop(&mut self) {
        for folder in &self.folders {
            // A killed process takes a moment to leave.
            for _ in (0..200).take_while(|_| fs::remove_dir(folder).is_err() && folder.exists()) {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
