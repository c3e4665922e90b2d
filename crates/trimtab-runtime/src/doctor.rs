//! What this machine can sense and set, and how to unlock the rest.

mod agent;
mod cpu;
mod signatures;

use std::fmt;

use serde::Serialize;
use trimtab_host::storage::{Mounts, Sensor, probe};

use crate::Result;
pub use agent::{AgentDiagnosis, agent};
pub use cpu::{CpuDiagnosis, cpu};
pub use signatures::{SignatureDiagnosis, signatures};

#[derive(Debug, Serialize)]
pub struct ReadaheadDiagnosis {
    pub sensor: Sensor,
    pub can_tune: bool,
    /// What is missing, each with its fix.
    pub limits: Vec<String>,
    pub filesystems: Vec<Filesystem>,
}

#[derive(Debug, Serialize)]
pub struct Filesystem {
    pub path: String,
    pub kind: String,
    /// Absent where the filesystem prefetches by its own rules.
    pub disk: Option<String>,
    pub readahead_kib: Option<u32>,
}

pub fn readahead() -> Result<ReadaheadDiagnosis> {
    let (abilities, mounts) = (probe(), Mounts::own()?);
    let mut filesystems = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for found in mounts.all().iter().filter(|found| seen.insert(found.device)) {
        let disks = if found.has_own_prefetch() {
            vec![None]
        } else {
            mounts.disks(found).into_iter().map(Some).collect()
        };
        filesystems.extend(disks.into_iter().map(|disk| Filesystem {
            path: found.mount_point.display().to_string(),
            kind: found.kind.clone(),
            readahead_kib: disk.as_ref().and_then(|disk| disk.readahead().ok()).map(|size| size.0),
            disk: disk.map(|disk| disk.to_string()),
        }));
    }
    let can_tune = abilities.cannot_act.is_none();
    let limits = abilities.sensor_limit.into_iter().chain(abilities.cannot_act).collect();
    Ok(ReadaheadDiagnosis { sensor: abilities.sensor, can_tune, limits, filesystems })
}

impl fmt::Display for ReadaheadDiagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sensor = match self.sensor {
            Sensor::Ebpf => "eBPF on the page cache's tracepoints",
            Sensor::EbpfOlder => "eBPF on page faults and system calls",
            Sensor::Proc => "/proc and sampled page faults",
        };
        writeln!(out, "Readahead: {}", if self.can_tune { "can be tuned" } else { "observed only" })?;
        writeln!(out, "  sensor: {sensor}")?;
        self.limits.iter().try_for_each(|limit| writeln!(out, "  limit: {limit}"))?;
        for found in &self.filesystems {
            let place = format!("{} ({})", found.path.replace(char::is_control, "?"), found.kind);
            match (&found.disk, found.readahead_kib) {
                (Some(disk), Some(kib)) => writeln!(out, "  {place}: {kib} KiB on {disk}")?,
                _ => writeln!(out, "  {place}: prefetches by its own rules, observed only")?,
            }
        }
        Ok(())
    }
}
