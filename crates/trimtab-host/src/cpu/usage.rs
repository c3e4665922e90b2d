//! What /proc says of where a job's memory lies, and of who else uses its CPUs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::placement::Residence;
use super::{CpuSet, sysfs};
use crate::Process;

pub fn seconds_of(ticks: u64) -> f64 {
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}

/// Whether the process is one of several MPI ranks. Ranks spin for each other, so sharing a CPU ruins them.
pub fn is_mpi_rank(process: Process) -> bool {
    const RANKS: [&str; 5] =
        ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "MV2_COMM_WORLD_RANK"];
    const SIZES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];
    RANKS.iter().any(|name| process.variable(name).is_some())
        && !SIZES.iter().any(|name| process.variable(name).is_some_and(|size| size == "1"))
}

/// Adds up a `numa_maps` file by node.
pub fn add_residence(numa_maps: &str, residence: &mut Residence) {
    for mapping in numa_maps.lines() {
        let pairs = || mapping.split(' ').filter_map(|word| word.split_once('='));
        let page_kib =
            pairs().find(|(key, _)| *key == "kernelpagesize_kB").and_then(|(_, kib)| kib.parse().ok());
        for (key, pages) in pairs() {
            if let (Some(Ok(node)), Ok(pages)) = (key.strip_prefix('N').map(str::parse), pages.parse::<u64>())
            {
                *residence.entry(node).or_default() += pages * page_kib.unwrap_or(4);
            }
        }
    }
}

/// The kernel walks the page tables for this, so ask seldom.
pub fn residence(processes: impl Iterator<Item = Process>) -> Residence {
    let mut residence = Residence::new();
    for numa_maps in processes.filter_map(|process| sysfs::text(process.path("numa_maps"))) {
        add_residence(&numa_maps, &mut residence);
    }
    residence
}

/// The time that `cpus` have spent running any program, the job or another.
pub fn busy_seconds(root: &Path, cpus: &CpuSet) -> Option<f64> {
    let lines = BufReader::new(File::open(root.join("proc/stat")).ok()?).lines().map_while(Result::ok);
    let busy = |line: String| {
        let mut fields = line.split(' ');
        let cpu = fields.next()?.strip_prefix("cpu")?.parse().ok()?;
        // User, nice and system.
        cpus.contains(cpu).then(|| fields.take(3).filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>())
    };
    let ticks = lines.take_while(|line| line.starts_with("cpu")).filter_map(busy).reduce(|a, b| a + b)?;
    Some(seconds_of(ticks))
}
