//! Which of the job's CPUs a setting uses.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::topology::Cpu;
use super::{CpuSet, Knob, Offer, Setting, Topology};

/// The job's CPUs by socket and core, the faster cores first.
#[derive(Clone, Debug)]
pub struct Placement {
    sockets: Vec<Vec<Vec<Cpu>>>,
}

/// KiB of the job's memory on each NUMA node.
pub type Residence = BTreeMap<u32, u64>;

impl Placement {
    pub fn new(topology: &Topology, given: &CpuSet) -> Self {
        let mut cpus: Vec<Cpu> =
            topology.cpus().iter().filter(|cpu| given.contains(cpu.id)).copied().collect();
        cpus.sort_by_key(|cpu| (cpu.socket, Reverse(cpu.capacity), cpu.core, cpu.id));
        let cores = |socket: &[Cpu]| socket.chunk_by(|a, b| a.core == b.core).map(<[Cpu]>::to_vec).collect();
        Placement { sockets: cpus.chunk_by(|a, b| a.socket == b.socket).map(cores).collect() }
    }

    pub fn offer(&self, offer: &mut Offer) {
        let cores = self.sockets.iter().map(Vec::len).max();
        let threads = self.sockets.iter().flatten().map(Vec::len).max();
        for (knob, most) in
            [(Knob::Sockets, Some(self.sockets.len())), (Knob::Cores, cores), (Knob::Smt, threads)]
        {
            offer.add(knob, Ok(counts(most.unwrap_or(0) as u32)));
        }
    }

    pub fn spans_nodes(&self) -> bool {
        let mut nodes = self.sockets.iter().flatten().flatten().map(|cpu| cpu.node);
        nodes.next().is_some_and(|first| nodes.any(|node| node != first))
    }

    /// Prefers the sockets, and then the cores, next to most of the job's memory.
    pub fn cpus(&self, setting: &Setting, residence: &Residence) -> CpuSet {
        let limit = |knob| setting.get(knob).map_or(usize::MAX, |count| count.max(1) as usize);
        let near = |cpu: &Cpu| cpu.node.and_then(|node| residence.get(&node)).copied().unwrap_or(0);
        let mut sockets: Vec<_> = self.sockets.iter().collect();
        sockets.sort_by_cached_key(|cores| {
            let nodes: BTreeMap<_, _> = cores.iter().flatten().map(|cpu| (cpu.node, near(cpu))).collect();
            Reverse((nodes.values().sum::<u64>(), cores.len()))
        });
        let chosen = sockets.into_iter().take(limit(Knob::Sockets)).flat_map(|cores| {
            let mut cores: Vec<_> = cores.iter().collect();
            cores.sort_by_key(|core| Reverse((core[0].capacity, near(&core[0]))));
            cores.into_iter().take(limit(Knob::Cores))
        });
        chosen.flat_map(|core| core.iter().take(limit(Knob::Smt))).map(|cpu| cpu.id).collect()
    }
}

/// 1, and then halvings of `most`, with three quarters of it where that is a useful step.
fn counts(most: u32) -> Vec<u32> {
    let mut counts =
        vec![1, most.div_ceil(8), most.div_ceil(4), most.div_ceil(2), (most * 3).div_ceil(4), most];
    counts.retain(|count| (1..=most).contains(count));
    counts.dedup();
    counts
}
