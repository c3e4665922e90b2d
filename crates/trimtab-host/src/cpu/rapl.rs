//! RAPL's zones in powercap.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::sysfs;

/// What a meter covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Package,
    Dram,
    /// The whole node, at its power supply.
    Node,
}

#[derive(Debug)]
pub struct Zone {
    pub part: Part,
    pub socket: i64,
    pub folder: PathBuf,
}

/// Each package and its DRAM, once.
///
/// Zones are chosen by name, because their numbers mean nothing. `psys` contains the package, `core` and
/// `uncore` are contained in it, and `intel-rapl-mmio` repeats it.
pub fn zones(root: &Path) -> Vec<Zone> {
    let class = root.join("sys/class/powercap");
    let mut zones: Vec<Zone> = Vec::new();
    for (id, folder) in sysfs::entries(&class, "intel-rapl:") {
        let name = sysfs::text(folder.join("name")).unwrap_or_default();
        let Some(numbers) = name.strip_prefix("package-") else { continue };
        let Some(socket) = numbers.split('-').next().and_then(|number| number.parse().ok()) else { continue };
        // Each Intel die has a counter of its own, while AMD's dies all show the socket's.
        if zones.iter().any(|zone| zone.socket == socket) && !is_intel(root) {
            continue;
        }
        let prefix = format!("intel-rapl:{id}:");
        let mut children =
            sysfs::entries(&folder, &prefix).into_iter().chain(sysfs::entries(&class, &prefix));
        let dram =
            children.find(|(_, child)| sysfs::text(child.join("name")).is_some_and(|name| name == "dram"));
        zones.push(Zone { part: Part::Package, socket, folder });
        zones.extend(dram.map(|(_, folder)| Zone { part: Part::Dram, socket, folder }));
    }
    zones
}

pub fn is_intel(root: &Path) -> bool {
    sysfs::text(root.join("proc/cpuinfo")).is_some_and(|text| text.contains("GenuineIntel"))
}
