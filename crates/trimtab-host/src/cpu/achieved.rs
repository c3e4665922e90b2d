//! The frequency that the CPUs really run at. Firmware, heat or a governor may overrule any limit.

use std::path::{Path, PathBuf};

use super::sysfs::{self, Gauge};
use super::{CpuSet, ceiling};

/// Reading every CPU of a large node would take most of a step's time, so each step reads the next few.
const READS_PER_STEP: usize = 4;

struct Policy {
    cpus: CpuSet,
    file: PathBuf,
    gauge: Option<Gauge>,
}

pub struct Achieved {
    policies: Vec<Policy>,
    next: usize,
    pub driver: Option<String>,
    pub nominal_mhz: Option<u32>,
    pub highest_mhz: Option<u32>,
}

impl Achieved {
    pub fn new(root: &Path, given: &CpuSet) -> Self {
        let mut found = ceiling::policies(root);
        found.retain(|(_, cpus)| cpus.overlaps(given));
        let highest =
            |folder: &Path| sysfs::number::<u32>(folder.join("cpuinfo_max_freq")).map(|khz| khz / 1000);
        let highest_mhz = found.iter().filter_map(|(folder, _)| highest(folder)).max().filter(|mhz| *mhz > 0);
        let nominal_mhz = found.first().and_then(|(folder, _)| ceiling::base_mhz(folder)).or(highest_mhz);
        let driver = found.first().and_then(|(folder, _)| sysfs::text(folder.join("scaling_driver")));
        let policy = |(folder, cpus): (PathBuf, CpuSet)| {
            // The average comes from the hardware's counters. On x86 the other file does too.
            let average = folder.join("cpuinfo_avg_freq");
            let file = if average.exists() { average } else { folder.join("scaling_cur_freq") };
            Policy { cpus, file, gauge: None }
        };
        Achieved {
            policies: found.into_iter().map(policy).collect(),
            next: 0,
            driver,
            nominal_mhz,
            highest_mhz,
        }
    }

    /// The highest frequency among a few of `in_use`. An idle CPU says little about what a busy one gets.
    pub fn read_mhz(&mut self, in_use: &CpuSet) -> Option<u32> {
        let count = self.policies.len();
        let order = (self.next..count).chain(0..self.next);
        let chosen: Vec<usize> =
            order.filter(|index| self.policies[*index].cpus.overlaps(in_use)).take(READS_PER_STEP).collect();
        self.next = chosen.last()? + 1;
        let khz = chosen.into_iter().filter_map(|index| {
            let policy = &mut self.policies[index];
            if policy.gauge.is_none() {
                policy.gauge = Gauge::open(&policy.file).ok();
            }
            policy.gauge.as_ref()?.read()
        });
        u32::try_from(khz.max()? / 1000).ok().filter(|mhz| *mhz > 0)
    }
}
