//! A kernel file that several runs may set. One record keeps its original and every run's claim, so the
//! runs can end in any order.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::store::{self, Store};
use crate::{At, Error, Result, read_text};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Hold,
    /// Lasts only while the record is locked.
    Window,
}

#[derive(Debug, Serialize, Deserialize)]
struct Claim {
    owner: String,
    kind: Kind,
    value: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    original: String,
    /// What the file may show as a result of trimtab's writes. Anything else is an administrator's.
    expected: Vec<String>,
    claims: Vec<Claim>,
}

pub struct Shared<'a> {
    store: &'a Store,
    path: PathBuf,
    record_path: PathBuf,
    record: Record,
    current: String,
    _lock: File,
}

impl<'a> Shared<'a> {
    pub fn lock(store: &'a Store, path: &Path) -> Result<Self> {
        let name = store.values().join(flat_name(path));
        let lock = store::open_lock(&name.with_extension("lock"))?;
        if !store::lock_within(&lock, PATIENCE) {
            return Err(Error::content(path, "another trimtab has held this setting's lock for 5 s"));
        }
        let record_path = name.with_extension("json");
        let current = read_value(path).inspect_err(|error| {
            // The device is gone, and its successor must not inherit the record.
            if error.is_missing() {
                let _ = fs::remove_file(&record_path);
            }
        })?;
        let (record, foreign) = match store::read::<Record>(&record_path)? {
            Some(record) if !record.expected.contains(&current) => (None, Some(record)),
            record => (record, None),
        };
        if let Some(outdated) = foreign {
            lift_hidden_limit(path, &outdated, &current)?;
            let _ = fs::remove_file(&record_path);
        }
        let record = record.unwrap_or_else(|| Record {
            original: current.clone(),
            expected: Vec::new(),
            claims: Vec::new(),
        });
        Ok(Shared { store, path: path.to_owned(), record_path, record, current, _lock: lock })
    }

    pub fn original(&self) -> &str {
        &self.record.original
    }

    pub fn current(&self) -> &str {
        &self.current
    }

    pub fn is_held_by(&self, owner: &str) -> bool {
        !self.values_of(owner).is_empty()
    }

    pub fn claimed_values(&self) -> impl Iterator<Item = String> {
        self.record.claims.iter().map(|claim| claim.value.clone())
    }

    pub fn values_of(&self, owner: &str) -> Vec<String> {
        self.record
            .claims
            .iter()
            .filter(|claim| claim.owner == owner)
            .map(|claim| claim.value.clone())
            .collect()
    }

    /// Returns the value as it was read back.
    pub fn push(&mut self, owner: &str, kind: Kind, value: &str) -> Result<String> {
        self.record.claims.retain(|claim| claim.owner != owner || claim.kind != kind);
        self.record.claims.push(Claim { owner: owner.to_owned(), kind, value: value.to_owned() });
        self.settle()?;
        Ok(self.current.clone())
    }

    /// Drops the owner's claims of one kind, or all of them.
    pub fn withdraw(&mut self, owner: &str, kind: Option<Kind>) -> Result<()> {
        let latest = read_value(&self.path)?;
        if latest != self.current && !self.record.expected.contains(&latest) {
            lift_hidden_limit(&self.path, &self.record, &latest)?;
            self.record = Record { original: latest.clone(), expected: Vec::new(), claims: Vec::new() };
        }
        self.current = latest;
        self.record
            .claims
            .retain(|claim| claim.owner != owner || kind.is_some_and(|kind| claim.kind != kind));
        self.settle()
    }

    /// Makes the file show the latest living claim, or else the original.
    fn settle(&mut self) -> Result<()> {
        self.record.claims.retain(|claim| self.store.is_live(&claim.owner));
        let wanted = self.record.claims.last().map_or(&self.record.original, |claim| &claim.value).clone();
        if wanted != self.current {
            self.record.expected = vec![wanted.clone(), self.current.clone()];
            store::write(&self.record_path, &self.record)?;
            write_value(&self.path, &wanted)?;
            self.current = read_value(&self.path)?;
        }
        if self.record.claims.is_empty() {
            let _ = fs::remove_file(&self.record_path);
            return Ok(());
        }
        self.record.expected = vec![wanted, self.current.clone()];
        store::write(&self.record_path, &self.record)
    }
}

/// `scaling_max_freq` shows the lowest of all limits. Under a thermal or firmware cap, trimtab's own would stay
/// unseen and outlast the run. Writing the original tells the two apart: a cap still shows, and an
/// administrator's value does not and is put back.
fn lift_hidden_limit(path: &Path, record: &Record, shown: &str) -> Result<()> {
    let is_above = |value: &String| value.parse::<u64>().ok() > shown.parse().ok();
    if !path.ends_with("scaling_max_freq") || !record.expected.iter().all(is_above) {
        return Ok(());
    }
    // cpufreq applies a limit from a work queue.
    let soon = |shows: bool| {
        (0..100).any(|_| {
            read_value(path).is_ok_and(|now| (now == shown) == shows) || {
                std::thread::sleep(Duration::from_millis(1));
                false
            }
        })
    };
    write_value(path, &record.original)?;
    if soon(false) {
        write_value(path, shown)?;
        soon(true);
    }
    Ok(())
}

fn write_value(path: &Path, value: &str) -> Result<()> {
    let (mut file, line) = (fs::OpenOptions::new().write(true).open(path).at(path)?, format!("{value}\n"));
    file.write_all(line.as_bytes()).at(path)?;
    // For an ordinary file that stands in for the kernel's, which a kill must not leave empty either.
    let _ = file.set_len(line.len() as u64);
    Ok(())
}

fn read_value(path: &Path) -> Result<String> {
    Ok(read_text(path)?.trim().to_owned())
}

/// The end of the path for people, and a hash (FNV-1a) of all of it to keep names apart.
fn flat_name(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    });
    let tail = bytes[bytes.len().saturating_sub(80)..].iter();
    let tail: String =
        tail.map(|byte| if byte.is_ascii_alphanumeric() { *byte as char } else { '_' }).collect();
    format!("{tail}-{hash:016x}")
}
