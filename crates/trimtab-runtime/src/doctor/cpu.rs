//! What a machine can sense and set for its processors, and how to unlock the rest.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Serialize;
use trimtab_host::cpu::{CpuSet, Knob, MeterKind, Shape, probe};

use crate::Result;
use crate::summary::counted;

#[derive(Debug, Serialize)]
pub struct CpuDiagnosis {
    /// What is online.
    pub topology: Shape,
    pub cpu: CpuOffer,
}

#[derive(Debug, Serialize)]
pub struct CpuOffer {
    /// The CPUs that a job started from here would have.
    pub cpus: CpuSet,
    pub driver: Option<String>,
    pub knobs: BTreeMap<Knob, Vec<u32>>,
    /// The number of their combinations.
    pub settings: usize,
    pub meter: Option<MeterKind>,
    pub counters: Vec<String>,
    /// What is missing, each with its fix.
    pub limits: Vec<String>,
}

/// This machine, or the one whose sys and proc are under `sysroot`.
pub fn cpu(sysroot: Option<&Path>) -> Result<CpuDiagnosis> {
    let abilities = probe(sysroot)?;
    let missing = abilities.meter.as_ref().err().into_iter().chain(abilities.counters.as_ref().err());
    let limits = missing.chain(abilities.offer.withheld.values()).map(ToString::to_string).collect();
    let cpu = CpuOffer {
        cpus: abilities.given,
        driver: abilities.driver,
        settings: abilities.offer.knobs.values().map(Vec::len).product(),
        knobs: abilities.offer.knobs,
        meter: abilities.meter.ok(),
        counters: abilities.features,
        limits,
    };
    Ok(CpuDiagnosis { topology: abilities.topology, cpu })
}

impl fmt::Display for CpuDiagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Shape { sockets, cores, threads }, cpu) = (self.topology, &self.cpu);
        let shape =
            [counted(sockets, "socket"), counted(cores, "core"), counted(threads, "thread")].join(", ");
        writeln!(out, "CPUs: {shape}; {} on CPUs {}", counted(cpu.settings, "setting"), cpu.cpus)?;
        for (knob, values) in &cpu.knobs {
            writeln!(
                out,
                "  {}: {}",
                knob.name(),
                values.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")
            )?;
        }
        cpu.driver
            .iter()
            .try_for_each(|driver| writeln!(out, "  driver: {}", trimtab_learn::printable(driver)))?;
        cpu.meter.iter().try_for_each(|meter| writeln!(out, "  meter: {}", meter.describe()))?;
        if !cpu.counters.is_empty() {
            writeln!(out, "  counters: {}", cpu.counters.join(" "))?;
        }
        cpu.limits.iter().try_for_each(|limit| writeln!(out, "  limit: {limit}"))
    }
}
