//! Which online CPUs share a core, a socket and memory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{CpuSet, Missing, sysfs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    pub id: u32,
    /// The kernel's package id. These need not count from 0.
    pub socket: i64,
    /// The lowest CPU of the same core.
    pub core: u32,
    pub node: Option<u32>,
    /// Higher for the faster cores of a hybrid processor.
    pub capacity: u64,
}

#[derive(Clone, Debug)]
pub struct Topology {
    cpus: Vec<Cpu>,
}

impl Topology {
    pub fn read(root: &Path) -> Result<Self, Missing> {
        let folder = root.join(sysfs::CPUS);
        let online = sysfs::list(folder.join("online"));
        let mut cpus: Vec<Cpu> = sysfs::numbered(&folder, "cpu")
            .into_iter()
            .filter_map(|(id, path)| from_sysfs(id, &path))
            .collect();
        if cpus.is_empty() {
            cpus = from_cpuinfo(&sysfs::text(root.join("proc/cpuinfo")).unwrap_or_default());
        }
        cpus.retain(|cpu| online.as_ref().is_none_or(|online| online.contains(cpu.id)));
        if cpus.is_empty() {
            return Err(Missing::new(
                format!("no CPUs are described under {}", folder.display()),
                "give a folder that holds a machine's sys and proc",
            ));
        }
        for (node, path) in sysfs::numbered(root.join("sys/devices/system/node"), "node") {
            let members = either_notation(&path, "cpulist", "cpumap").unwrap_or_default();
            cpus.iter_mut().filter(|cpu| members.contains(cpu.id)).for_each(|cpu| cpu.node = Some(node));
        }
        Ok(Topology { cpus })
    }

    pub fn cpus(&self) -> &[Cpu] {
        &self.cpus
    }

    pub fn select(&self, wanted: impl Fn(&Cpu) -> bool) -> CpuSet {
        self.cpus.iter().filter(|cpu| wanted(cpu)).map(|cpu| cpu.id).collect()
    }

    pub fn online(&self) -> CpuSet {
        self.select(|_| true)
    }

    pub fn package(&self, socket: i64) -> CpuSet {
        self.select(|cpu| cpu.socket == socket)
    }

    /// The sockets on which `cpus` lie.
    pub fn sockets_of(&self, cpus: &CpuSet) -> BTreeSet<i64> {
        self.cpus.iter().filter(|cpu| cpus.contains(cpu.id)).map(|cpu| cpu.socket).collect()
    }

    /// The online CPUs of every core that `cpus` touch.
    pub fn whole_cores(&self, cpus: &CpuSet) -> CpuSet {
        let cores: CpuSet =
            self.cpus.iter().filter(|cpu| cpus.contains(cpu.id)).map(|cpu| cpu.core).collect();
        self.select(|cpu| cores.contains(cpu.core))
    }

    pub fn core_count(&self) -> usize {
        self.cpus.iter().map(|cpu| cpu.core).collect::<CpuSet>().len()
    }
}

fn either_notation(folder: &Path, list: &str, hex: &str) -> Option<CpuSet> {
    sysfs::list(folder.join(list)).or_else(|| CpuSet::from_hex(&sysfs::text(folder.join(hex))?))
}

fn from_sysfs(id: u32, folder: &Path) -> Option<Cpu> {
    if sysfs::number(folder.join("online")) == Some(0) {
        return None;
    }
    let topology = folder.join("topology");
    let socket = sysfs::number(topology.join("physical_package_id"))?;
    // `core_id` repeats across dies and clusters, so the siblings name the core.
    let siblings = either_notation(&topology, "thread_siblings_list", "thread_siblings").unwrap_or_default();
    let core = siblings.iter().next().unwrap_or(id);
    let capacity = ["cpufreq/cpuinfo_max_freq", "cpu_capacity"]
        .into_iter()
        .map(|name| sysfs::number::<u32>(folder.join(name)).map_or(1, u64::from))
        .product();
    Some(Cpu { id, socket, core, node: None, capacity })
}

/// For containers and copies that have no `topology` folders.
fn from_cpuinfo(text: &str) -> Vec<Cpu> {
    let mut first_of_core = BTreeMap::new();
    let cpu = |block: &str| {
        let field = |name: &str| -> Option<u32> {
            let mut fields = block.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(key, _)| key.trim() == name)?.1.trim().parse().ok()
        };
        let id = field("processor")?;
        let socket = field("physical id").unwrap_or(0).into();
        let core = field("core id").map_or(id, |core| *first_of_core.entry((socket, core)).or_insert(id));
        Some(Cpu { id, socket, core, node: None, capacity: 1 })
    };
    text.split("\n\n").filter_map(cpu).collect()
}
