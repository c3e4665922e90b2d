//! Energy meters: RAPL through powercap or perf, hwmon's socket counters, and the ACPI power meter.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::pmu::{self, Described};
use super::rapl::{self, Part};
use super::sysfs::{self, Gauge};
use super::{CpuSet, Missing, Topology};

/// No package or memory bank draws this much. Guests show counters that jump.
const MOST_PART_WATTS: f64 = 2_000.0;
const MOST_NODE_WATTS: f64 = 30_000.0;
/// Counters advance in steps, so a very short interval may hold more than its share.
const UPDATE_SECONDS: f64 = 0.01;
const LONGEST_STILL_SECONDS: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MeterKind {
    RaplPowercap,
    RaplPerf,
    Hwmon,
    Acpi,
}

impl MeterKind {
    pub fn describe(self) -> &'static str {
        match self {
            MeterKind::RaplPowercap => "RAPL, through powercap",
            MeterKind::RaplPerf => "RAPL, through perf",
            MeterKind::Hwmon => "hwmon socket counters",
            MeterKind::Acpi => "the ACPI power meter",
        }
    }
}

/// Joules since the meter was opened, over the intervals that it could measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Energy {
    pub joules: f64,
    pub package_joules: Option<f64>,
    pub dram_joules: Option<f64>,
    /// The length of the intervals that were dropped.
    pub dropped_seconds: f64,
}

impl Energy {
    /// The joules in between. `None` if the meter dropped any part of that time, or did not move.
    pub fn since(&self, earlier: &Energy) -> Option<f64> {
        Some(self.joules - earlier.joules)
            .filter(|joules| *joules > 0.0 && self.dropped_seconds == earlier.dropped_seconds)
    }
}

enum Source {
    /// Microjoules, which wrap at `range`.
    Counter {
        gauge: Gauge,
        range: Option<u64>,
    },
    Perf(pmu::Open),
    Microwatts(Gauge),
}

struct Channel {
    part: Part,
    source: Source,
    last: Option<f64>,
}

pub struct Meter {
    pub kind: MeterKind,
    channels: Vec<Channel>,
    energy: Energy,
    read_at: Option<f64>,
    still_seconds: f64,
}

/// A channel that may have failed to open, with its socket. The node's meter has none.
type Found = (Option<i64>, Part, io::Result<Source>);

impl Meter {
    /// The best meter that covers all of `given` and no other CPU.
    pub(super) fn open(root: &Path, topology: &Topology, given: &CpuSet) -> Result<Self, Missing> {
        let sockets = topology.sockets_of(given);
        let mut obstacle = None;
        for kind in [MeterKind::RaplPowercap, MeterKind::RaplPerf, MeterKind::Hwmon, MeterKind::Acpi] {
            let mut found = match kind {
                MeterKind::RaplPowercap => powercap(root),
                MeterKind::RaplPerf => perf(root, topology),
                MeterKind::Hwmon => socket_counters(root),
                MeterKind::Acpi => acpi(root).into_iter().collect(),
            };
            found.retain(|(socket, ..)| socket.is_none_or(|socket| sockets.contains(&socket)));
            let metered = topology.select(|cpu| {
                let covers =
                    |(socket, part, _): &Found| *part != Part::Dram && socket.is_none_or(|s| s == cpu.socket);
                found.iter().any(covers)
            });
            if !metered.covers(given) {
                continue;
            }
            if !given.covers(&metered) {
                obstacle.get_or_insert(Missing::shared("the energy meter"));
                continue;
            }
            let channels =
                found.into_iter().map(|(_, part, source)| Ok(Channel { part, source: source?, last: None }));
            match channels.collect::<io::Result<Vec<_>>>() {
                Ok(channels) => {
                    return Ok(Meter {
                        kind,
                        channels,
                        energy: Energy::default(),
                        read_at: None,
                        still_seconds: 0.0,
                    });
                }
                Err(error) => drop(obstacle.get_or_insert(Missing::new(
                    format!("the energy meter ({}) cannot be read: {error}", kind.describe()),
                    "run as root: since Linux 5.10 only root may read energy_uj",
                ))),
            }
        }
        Err(obstacle.unwrap_or_else(|| {
            Missing::new(
                "this machine has no energy meter",
                "modprobe intel_rapl_msr or acpi_power_meter (virtual machines have none)",
            )
        }))
    }

    /// A reading that shows which parts the meter tells apart.
    pub(super) fn example(&self) -> Energy {
        let has = |part| self.channels.iter().any(|channel| channel.part == part).then_some(0.0);
        Energy { package_joules: has(Part::Package), dram_joules: has(Part::Dram), ..Energy::default() }
    }

    /// Call this more often than a counter wraps, which takes minutes. `now` is in seconds on any steady clock.
    pub fn read(&mut self, now: f64) -> Energy {
        let seconds = now - self.read_at.replace(now).unwrap_or(now);
        let spent: Vec<_> = self.channels.iter_mut().map(|channel| channel.advance(seconds)).collect();
        let spent: Option<Vec<f64>> = spent.into_iter().collect();
        // A counter that stands still is broken, or a guest's dummy. It does not mean that no energy was used.
        let stands_still = spent.as_ref().is_some_and(|spent| spent.iter().all(|joules| *joules == 0.0));
        self.still_seconds = if stands_still { self.still_seconds + seconds } else { 0.0 };
        let spent = spent.filter(|_| self.still_seconds < LONGEST_STILL_SECONDS);
        if spent.is_none() {
            self.energy.dropped_seconds += seconds;
        }
        for (index, channel) in self.channels.iter().enumerate() {
            let joules = spent.as_ref().map_or(0.0, |spent| spent[index]);
            self.energy.joules += joules;
            match channel.part {
                Part::Package => *self.energy.package_joules.get_or_insert(0.0) += joules,
                Part::Dram => *self.energy.dram_joules.get_or_insert(0.0) += joules,
                Part::Node => {}
            }
        }
        self.energy
    }
}

impl Channel {
    /// Joules since the last call, if they can be known and are possible.
    fn advance(&mut self, seconds: f64) -> Option<f64> {
        let now = match &mut self.source {
            Source::Counter { gauge, .. } | Source::Microwatts(gauge) => {
                gauge.read().map(|micro| micro as f64 / 1e6)
            }
            Source::Perf(event) => event.read(),
        };
        let (last, now) = (std::mem::replace(&mut self.last, now)?, now?);
        let joules = match self.source {
            Source::Microwatts(_) => (last + now) / 2.0 * seconds,
            Source::Counter { range, .. } if now < last => now - last + range? as f64 / 1e6,
            _ => now - last,
        };
        let most_watts = if self.part == Part::Node { MOST_NODE_WATTS } else { MOST_PART_WATTS };
        (0.0..=most_watts * (seconds + UPDATE_SECONDS)).contains(&joules).then_some(joules)
    }
}

fn powercap(root: &Path) -> Vec<Found> {
    let open = |zone: rapl::Zone| {
        let range = sysfs::number(zone.folder.join("max_energy_range_uj"));
        let source = Gauge::open(zone.folder.join("energy_uj")).map(|gauge| Source::Counter { gauge, range });
        (Some(zone.socket), zone.part, source)
    };
    rapl::zones(root).into_iter().map(open).collect()
}

fn perf(root: &Path, topology: &Topology) -> Vec<Found> {
    let mut found = Vec::new();
    // Events are opened on the running kernel, which a copy of another machine's tree says nothing about.
    for pmu in pmu::named(root, "power").iter().filter(|_| root == Path::new("/")) {
        for (name, part) in [("energy-pkg", Part::Package), ("energy-ram", Part::Dram)] {
            let Some(event) = Described::read(pmu, name) else { continue };
            let mut readers: Vec<_> =
                topology.cpus().iter().filter(|cpu| event.cpus.contains(cpu.id)).collect();
            if !rapl::is_intel(root) {
                readers.sort_by_key(|cpu| cpu.socket);
                readers.dedup_by_key(|cpu| cpu.socket);
            }
            found.extend(
                readers.iter().map(|cpu| (Some(cpu.socket), part, event.open(cpu.id).map(Source::Perf))),
            );
        }
    }
    found
}

/// The counters labelled `Esocket0` and so on, from amd_energy and its successors.
fn socket_counters(root: &Path) -> Vec<Found> {
    let devices = sysfs::numbered(root.join("sys/class/hwmon"), "hwmon");
    let files = devices.iter().flat_map(|(_, folder)| sysfs::entries(folder, "energy"));
    let open = |(name, path): (String, std::path::PathBuf)| {
        let channel = name.strip_suffix("_label")?;
        let socket = sysfs::text(&path)?.strip_prefix("Esocket")?.parse().ok()?;
        let gauge = Gauge::open(path.with_file_name(format!("energy{channel}_input")));
        Some((Some(socket), Part::Package, gauge.map(|gauge| Source::Counter { gauge, range: None })))
    };
    files.filter_map(open).collect()
}

fn acpi(root: &Path) -> Option<Found> {
    let devices = sysfs::numbered(root.join("sys/class/hwmon"), "hwmon");
    // Older kernels keep the attributes on the parent device.
    let mut folders = devices.into_iter().flat_map(|(_, folder)| [folder.join("device"), folder]);
    let folder = folders.find(|folder| {
        sysfs::text(folder.join("name")).is_some_and(|name| name == "power_meter")
            && folder.join("power1_average").exists()
    })?;
    Some((None, Part::Node, Gauge::open(folder.join("power1_average")).map(Source::Microwatts)))
}
