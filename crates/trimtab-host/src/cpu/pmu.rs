//! Events that count for a whole package: RAPL through perf, and memory traffic.

use std::io;
use std::path::{Path, PathBuf};

use perf_event::events::Software;
use perf_event::{Builder, Counter};

use super::{CpuSet, sysfs};

const DEVICES: &str = "sys/bus/event_source/devices";

/// An event as a PMU describes it in sysfs.
#[derive(Debug, PartialEq)]
pub struct Described {
    kind: u32,
    config: u64,
    /// From counts to the event's unit: joules or MiB.
    scale: f64,
    /// One CPU of each package.
    pub cpus: CpuSet,
}

pub struct Open {
    counter: Counter,
    scale: f64,
}

/// The PMUs whose names start with `prefix`.
pub fn named(root: &Path, prefix: &str) -> Vec<PathBuf> {
    sysfs::entries(root.join(DEVICES), prefix).into_iter().map(|(_, path)| path).collect()
}

/// The type of each PMU that counts on cores. A hybrid processor has several.
pub fn core_types(root: &Path) -> Vec<u32> {
    let of_cores = named(root, "").into_iter().filter(|pmu| pmu.join("cpus").exists());
    of_cores.filter_map(|pmu| sysfs::number(pmu.join("type"))).collect()
}

impl Described {
    /// perf-event2 has a reader for these too, but it refuses split fields, which Xeons have since Ice Lake.
    pub fn read(pmu: &Path, event: &str) -> Option<Self> {
        let mut config = 0;
        for term in sysfs::text(pmu.join("events").join(event))?.split(',') {
            let (field, value) = term.split_once('=').unwrap_or((term, "1"));
            let value = match value.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).ok()?,
                None => value.parse().ok()?,
            };
            let format = sysfs::text(pmu.join("format").join(field))?;
            // Bit ranges are written like lists of CPUs.
            let bits = CpuSet::from_list(format.strip_prefix("config:")?)?;
            for (from, to) in (0..64).zip(bits.iter()) {
                config |= (value >> from & 1).checked_shl(to)?;
            }
        }
        Some(Described {
            kind: sysfs::number(pmu.join("type"))?,
            config,
            scale: sysfs::number(pmu.join(format!("events/{event}.scale"))).unwrap_or(1.0),
            cpus: sysfs::list(pmu.join("cpumask"))?,
        })
    }

    pub fn open(&self, cpu: u32) -> io::Result<Open> {
        let mut builder = Builder::new(Software::DUMMY);
        // These PMUs refuse every filter.
        builder.any_pid().one_cpu(cpu as usize).include_kernel().include_hv().enabled(true);
        builder.attrs_mut().type_ = self.kind;
        builder.attrs_mut().config = self.config;
        Ok(Open { counter: builder.build()?, scale: self.scale })
    }
}

impl Open {
    pub fn read(&mut self) -> Option<f64> {
        Some(self.counter.read().ok()? as f64 * self.scale)
    }
}

/// Reads and writes at the memory controllers of the given CPUs' packages.
pub struct Traffic([Vec<Open>; 2]);

impl Traffic {
    pub fn open(root: &Path, cpus: &CpuSet) -> Option<Self> {
        let pmus = named(root, "uncore_imc");
        // A controller may be listed under two PMUs, with other event names, so only one name is used.
        let open = |names: [&str; 3]| {
            let described =
                |name| pmus.iter().filter_map(|pmu| Described::read(pmu, name)).collect::<Vec<_>>();
            let events = names.into_iter().map(described).find(|events| !events.is_empty())?;
            let each = events.iter().flat_map(|event| event.cpus.iter().map(move |cpu| (event, cpu)));
            let opened = each.filter(|(_, cpu)| cpus.contains(*cpu)).map(|(event, cpu)| event.open(cpu).ok());
            opened.collect::<Option<Vec<_>>>().filter(|opened| !opened.is_empty())
        };
        Some(Traffic([
            open(["cas_count_read", "data_reads", "data_read"])?,
            open(["cas_count_write", "data_writes", "data_write"])?,
        ]))
    }

    /// MiB read and written so far.
    pub fn read(&mut self) -> Option<[f64; 2]> {
        let [reads, writes] =
            self.0.each_mut().map(|events| events.iter_mut().map(Open::read).sum::<Option<f64>>());
        Some([reads?, writes?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_may_be_split_over_two_ranges() {
        let pmu = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("type", "17"),
            ("cpumask", "0,28"),
            ("format/event", "config:0-7"),
            ("format/umask", "config:8-15,32-57"),
            ("events/reads", "event=0x04,umask=0x30f"),
            ("events/reads.scale", "6.103515625e-5"),
        ] {
            let path = pmu.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let cpus = CpuSet::from_iter([0, 28]);
        let wanted = Described { kind: 17, config: 0x3_0000_0f04, scale: 1.0 / 16384.0, cpus };
        assert_eq!(Described::read(pmu.path(), "reads"), Some(wanted));
    }
}
