//! Knobs that are an upper limit in sysfs: core frequency with turbo, uncore frequency, and the RAPL cap.
//!
//! A limit works under every driver and governor, unlike the userspace governor, which active intel_pstate and
//! amd-pstate lack. It also only ever lowers what the administrator allowed.

use std::path::{Path, PathBuf};

use super::knob::thinned;
use super::{CpuSet, Knob, Missing, Topology, rapl, sysfs};

const FREQUENCY_STEPS: usize = 8;
const OTHER_STEPS: usize = 3;

/// One limit, with its values in the file's own unit.
#[derive(Clone, Debug)]
struct Limit {
    max: PathBuf,
    found: u64,
    lowest: u64,
    /// A lower limit, which must not be left above the upper one.
    min: Option<(PathBuf, u64)>,
    /// The only values that the driver takes, if it has a table. Ascending.
    table: Vec<u64>,
}

/// All the limits behind one knob.
#[derive(Clone, Debug)]
pub struct Ceiling {
    pub values: Vec<u32>,
    /// File units in one unit of the knob.
    scale: u64,
    limits: Vec<Limit>,
    /// Switches for a turbo range that lies above the driver's table, where no limit reaches it.
    boosts: Vec<PathBuf>,
}

impl Ceiling {
    pub fn find(knob: Knob, root: &Path, topology: &Topology, given: &CpuSet) -> Result<Self, Missing> {
        match knob {
            Knob::UncoreMhz => uncore(root, topology, given),
            Knob::CapW => cap(root, topology, given),
            _ => frequency(root, topology, given),
        }
    }

    /// The files to write for `value`, in order: a minimum comes down before its maximum.
    pub fn writes(&self, value: u32) -> Vec<(PathBuf, u64)> {
        if self.values.last().is_none_or(|top| value >= *top) {
            return Vec::new();
        }
        let mut writes: Vec<_> = self.boosts.iter().map(|switch| (switch.clone(), 0)).collect();
        for limit in &self.limits {
            let wanted = (u64::from(value) * self.scale).max(limit.lowest);
            let step = limit.table.iter().rfind(|step| **step / self.scale <= wanted / self.scale);
            let wanted = step.copied().unwrap_or(wanted);
            if wanted < limit.found {
                let min = limit.min.iter().filter(|(_, found)| *found > wanted);
                writes.extend(min.map(|(path, _)| (path.clone(), wanted)));
                writes.push((limit.max.clone(), wanted));
            }
        }
        writes
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.limits.iter().map(|limit| limit.max.as_path())
    }

    /// Multiples of `step` from the lowest limit up to the highest, and then the highest itself.
    fn even(limits: Vec<Limit>, scale: u64, step: u32, count: usize) -> Self {
        let in_units =
            |value: Option<u64>| u32::try_from(value.unwrap_or(0) / scale).unwrap_or(0).min(100_000);
        let top = in_units(limits.iter().map(|limit| limit.found).max());
        // The very lowest states are slower than they are frugal.
        let bottom = in_units(limits.iter().map(|limit| limit.lowest).max()).max(top / 4).max(1);
        let values = (bottom.next_multiple_of(step)..top).step_by(step as usize).chain([top]).collect();
        Ceiling { values: thinned(values, count), scale, limits, boosts: Vec::new() }
    }
}

/// Each cpufreq policy's folder with its CPUs.
pub fn policies(root: &Path) -> Vec<(PathBuf, CpuSet)> {
    let folders = sysfs::numbered(root.join(sysfs::CPUS).join("cpufreq"), "policy").into_iter();
    folders.filter_map(|(_, path)| sysfs::list(path.join("related_cpus")).map(|cpus| (path, cpus))).collect()
}

fn limit(folder: &Path, max: &str, min: &str, lowest: &str) -> Option<Limit> {
    let (max, min) = (folder.join(max), folder.join(min));
    Some(Limit {
        found: sysfs::number(&max)?,
        lowest: sysfs::number(folder.join(lowest))?,
        min: sysfs::number(&min).map(|found| (min, found)),
        table: Vec::new(),
        max,
    })
}

fn frequency(root: &Path, topology: &Topology, given: &CpuSet) -> Result<Ceiling, Missing> {
    let mut limits = Vec::new();
    let mut folders = Vec::new();
    for (folder, cpus) in policies(root).into_iter().filter(|(_, cpus)| cpus.overlaps(given)) {
        // Threads of one core share a clock even when each has a policy of its own.
        let domain = sysfs::list(folder.join("freqdomain_cpus")).unwrap_or_default();
        if !given.covers(&topology.whole_cores(&cpus.iter().chain(domain.iter()).collect())) {
            return Err(Missing::shared("the frequency setting"));
        }
        if let Some(mut limit) = limit(&folder, "scaling_max_freq", "scaling_min_freq", "cpuinfo_min_freq") {
            let table = sysfs::text(folder.join("scaling_available_frequencies")).unwrap_or_default();
            limit.table = table.split_whitespace().filter_map(|khz| khz.parse().ok()).collect();
            limit.table.sort_unstable();
            limits.push(limit);
            folders.push(folder);
        }
    }
    let Some((fastest, folder)) = limits.iter().zip(&folders).max_by_key(|(limit, _)| limit.found) else {
        return Err(Missing::new(
            "the kernel has no cpufreq driver for these CPUs",
            "let the OS control frequency in the firmware's settings (virtual machines have none)",
        ));
    };
    let mhz = |khz: u64| u32::try_from(khz / 1000).unwrap_or(u32::MAX - 1);
    let (top, table) = (mhz(fastest.found), fastest.table.clone());
    let mut ceiling = Ceiling::even(limits, 1000, 100, FREQUENCY_STEPS);
    if let Some(&table_top) = table.last() {
        let allowed = table.iter().map(|khz| mhz(*khz)).filter(|step| *step < top);
        ceiling.values = thinned(allowed.chain([top]).collect(), FREQUENCY_STEPS);
        // Intel lists turbo in the table, as 1 MHz above the base frequency.
        let listed = table.contains(&table_top.saturating_sub(1000));
        if top >= mhz(table_top) && !listed {
            ceiling.boosts = boost_switches(root, &folders, given.covers(&topology.online()));
        }
        if !ceiling.boosts.is_empty() {
            let turbo = sysfs::number(folder.join("cpuinfo_max_freq")).map_or(0, mhz);
            ceiling.values.retain(|step| *step <= mhz(table_top));
            ceiling.values.push(turbo.max(mhz(table_top) + 1));
        }
    } else if let Some(base) = base_mhz(folder).filter(|base| *base < top) {
        // The nearest step moves to the base frequency, so that one step is exactly "turbo off".
        let steps = ceiling.values.len().saturating_sub(1);
        if let Some(nearest) = ceiling.values[..steps].iter_mut().min_by_key(|step| step.abs_diff(base)) {
            *nearest = base;
        }
    }
    Ok(ceiling)
}

/// The highest frequency without turbo, where the driver tells.
pub fn base_mhz(policy: &Path) -> Option<u32> {
    sysfs::number::<u32>(policy.join("base_frequency")).map(|khz| khz / 1000).filter(|mhz| *mhz > 0)
}

/// The machine's switch if the job has the machine, or else each policy's own (Linux 6.6 and later).
fn boost_switches(root: &Path, policies: &[PathBuf], whole_machine: bool) -> Vec<PathBuf> {
    let global = root.join(sysfs::CPUS).join("cpufreq/boost");
    let own: Vec<PathBuf> = policies.iter().map(|folder| folder.join("boost")).collect();
    let is_on = |switch: &PathBuf| sysfs::number(switch) == Some(1);
    if own.iter().all(is_on) {
        own
    } else if whole_machine && is_on(&global) && !own.iter().any(|switch| switch.exists()) {
        vec![global]
    } else {
        Vec::new()
    }
}

/// Keeps the limits of the job's sockets, which must be the job's alone.
fn of_own_packages(
    what: &str,
    all: Vec<(i64, Limit)>,
    topology: &Topology,
    given: &CpuSet,
) -> Result<Vec<Limit>, Missing> {
    let sockets = topology.sockets_of(given);
    if sockets.iter().any(|socket| !given.covers(&topology.package(*socket))) {
        return Err(Missing::shared(what));
    }
    Ok(all.into_iter().filter(|(socket, _)| sockets.contains(socket)).map(|(_, limit)| limit).collect())
}

fn uncore(root: &Path, topology: &Topology, given: &CpuSet) -> Result<Ceiling, Missing> {
    let domains = sysfs::entries(root.join(sysfs::CPUS).join("intel_uncore_frequency"), "package_");
    let read = |(name, folder): (String, PathBuf)| {
        let socket = name.split('_').next()?.parse().ok()?;
        Some((socket, limit(&folder, "max_freq_khz", "min_freq_khz", "initial_min_freq_khz")?))
    };
    let all: Vec<_> = domains.into_iter().filter_map(read).collect();
    if all.is_empty() {
        return Err(Missing::new(
            "there is no uncore frequency control",
            "on Intel, modprobe intel_uncore_frequency",
        ));
    }
    let mut limits = of_own_packages("the uncore frequency", all, topology, given)?;
    limits.iter_mut().for_each(|limit| limit.lowest = limit.lowest.max(limit.found / 2));
    Ok(Ceiling::even(limits, 1000, 100, OTHER_STEPS))
}

fn cap(root: &Path, topology: &Topology, given: &CpuSet) -> Result<Ceiling, Missing> {
    let read = |zone: rapl::Zone| {
        let usable = zone.part == rapl::Part::Package
            && sysfs::text(zone.folder.join("constraint_0_name"))? == "long_term"
            && sysfs::number(zone.folder.join("enabled")) != Some(0);
        let max = zone.folder.join("constraint_0_power_limit_uw");
        let found: u64 = sysfs::number(&max).filter(|_| usable)?;
        // Firmware often sets a limit of 4 kW to mean none. Steps below the design power are the useful ones.
        let design = sysfs::number(zone.folder.join("constraint_0_max_power_uw")).filter(|uw| *uw > 0);
        let found = design.map_or(found, |design: u64| design.min(found));
        Some((zone.socket, Limit { max, found, lowest: found / 2, min: None, table: Vec::new() }))
    };
    let all: Vec<_> = rapl::zones(root).into_iter().filter_map(read).collect();
    if all.is_empty() {
        return Err(Missing::new("there is no RAPL power limit", "on Intel, modprobe intel_rapl_msr"));
    }
    Ok(Ceiling::even(of_own_packages("the power limit", all, topology, given)?, 1_000_000, 1, OTHER_STEPS))
}
