//! Processors: sensing a job's energy and counters, and setting its sockets, cores, SMT and frequency.
//!
//! CPUs are taken away by affinity, never by hotplug, which shrinks v1 cpusets for good.

mod achieved;
mod ceiling;
mod counters;
mod deference;
mod held;
mod knob;
mod local;
mod meter;
mod packer;
mod placement;
mod pmu;
mod rapl;
mod reading;
mod set;
mod sysfs;
#[cfg(test)]
mod tests;
mod topology;
mod undo;
mod usage;

use serde::{Deserialize, Serialize};

pub use counters::Event;
pub use deference::LoweredLimits;
pub use knob::{Knob, Missing, Offer, Setting};
pub use local::{LocalProcessors, online, own_meter, probe, sysroot};
pub use meter::{Energy, Meter, MeterKind};
pub use reading::{Reading, Span};
pub use set::CpuSet;
use topology::Topology;
pub use undo::ChangedAffinity;

use crate::Result;

/// How much of a machine is online.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub sockets: usize,
    pub cores: usize,
    pub threads: usize,
}

/// What can be sensed and set for one job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Abilities {
    pub topology: Shape,
    /// The job's own CPUs.
    pub given: CpuSet,
    pub offer: Offer,
    pub meter: Result<MeterKind, Missing>,
    pub counters: Result<(), Missing>,
    /// The rates that [`Span::features`] will give.
    pub features: Vec<String>,
    /// cpufreq's driver.
    pub driver: Option<String>,
    /// The base frequency, or failing that the highest.
    pub nominal_mhz: Option<u32>,
    pub highest_mhz: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Applied {
    pub cpus: CpuSet,
    /// Knobs that someone else has set. They are left alone from then on.
    pub yielded: Vec<Knob>,
    /// `false` if all the job's working processes are pinned or MPI ranks, and `None` while none works.
    pub movable: Option<bool>,
}

/// All privileged sensing and acting for one job's processors. Every argument and result can be serialised, so
/// that another process can serve it.
pub trait Processors {
    fn abilities(&self) -> Abilities;
    fn sense(&mut self) -> Reading;
    /// Call this after every `sense`, even with the same setting, so that new threads follow it.
    /// The default setting puts everything back.
    fn apply(&mut self, setting: &Setting) -> Result<Applied>;
    /// The time that any program has spent on the job's CPUs. On a large node this is slow.
    fn busy_seconds(&mut self) -> Option<f64>;
}
