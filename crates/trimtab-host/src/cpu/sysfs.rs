//! Reading attributes that a machine may well lack: absent, unreadable and garbled are all `None`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::CpuSet;

pub const CPUS: &str = "sys/devices/system/cpu";

pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned())
}

pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

pub fn list(path: impl AsRef<Path>) -> Option<CpuSet> {
    CpuSet::from_list(&text(path)?)
}

/// A folder's entries whose names start with `prefix`, sorted, each with the rest of its name.
pub fn entries(folder: impl AsRef<Path>, prefix: &str) -> Vec<(String, PathBuf)> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = all
        .filter_map(|entry| {
            Some((entry.file_name().to_str()?.strip_prefix(prefix)?.to_owned(), entry.path()))
        })
        .collect();
    found.sort();
    found
}

/// The entries named `prefix` and a number, such as `cpu12`, in order of number.
pub fn numbered(folder: impl AsRef<Path>, prefix: &str) -> Vec<(u32, PathBuf)> {
    let mut found: Vec<_> = entries(folder, prefix)
        .into_iter()
        .filter_map(|(rest, path)| Some((rest.parse().ok()?, path)))
        .collect();
    found.sort();
    found
}

/// A number that is read at every step. Keeping its file open spares the path walk, which is most of the cost.
#[derive(Debug)]
pub struct Gauge(File);

impl Gauge {
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        File::open(path).map(Gauge)
    }

    pub fn read(&self) -> Option<u64> {
        let mut bytes = [0; 32];
        let length = self.0.read_at(&mut bytes, 0).ok()?;
        str::from_utf8(&bytes[..length]).ok()?.trim().parse().ok()
    }
}
