//! What the sensor's programs cost, by the kernel's own statistics.

use std::time::Duration;

use aya::programs::{BtfTracePoint, ProgramInfo};
use aya::{Btf, Ebpf, EbpfLoader};

use super::kernel::Kernel;
use super::object::{Attempt, failure, guarded, program};
use crate::{Error, Result};

static EMPTY: &[u8] = aya::include_bytes_aligned!("../../bpf/empty.bpf.o");

/// The time includes that of reading the clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runs {
    pub count: u64,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct ProgramCost {
    pub name: &'static str,
    pub own: Runs,
    /// Of a program that does nothing, on the same tracepoint.
    pub empty: Runs,
}

impl Runs {
    fn of(info: &ProgramInfo) -> Runs {
        Runs { count: info.run_count(), time: info.run_time() }
    }
}

/// Runs `job` under the sensor, and again under empty programs. This process's descendants are the job.
pub fn time_sensor(mut job: impl FnMut() -> Result<()>) -> Result<Vec<ProgramCost>> {
    let sensor = guarded(Kernel::load).map_err(Error::Unavailable)?;
    let _timing = aya::sys::enable_stats(aya::sys::Stats::RunTime).map_err(|error| failure(error.into()))?;
    sensor.set_roots(vec![std::process::id()])?;
    sensor.attach()?;
    job()?;
    sensor.detach();
    let programs = sensor.programs()?;
    let btf = Btf::from_sys_fs().map_err(|error| failure(error.into()))?;
    let empties: Attempt<Vec<Ebpf>> =
        programs.iter().map(|(_, point, _)| attach_empty(point, &btf)).collect();
    let empties = empties.map_err(failure)?;
    job()?;
    let cost = |((name, _, own), mut empty): ((_, _, ProgramInfo), Ebpf)| -> Attempt<_> {
        let empty = program::<BtfTracePoint>(&mut empty, "empty")?.info()?;
        Ok(ProgramCost { name, own: Runs::of(&own), empty: Runs::of(&empty) })
    };
    programs.into_iter().zip(empties).map(cost).collect::<Attempt<_>>().map_err(failure)
}

fn attach_empty(tracepoint: &str, btf: &Btf) -> Attempt<Ebpf> {
    let mut ebpf = EbpfLoader::new().btf(None).load(EMPTY)?;
    let empty = program::<BtfTracePoint>(&mut ebpf, "empty")?;
    empty.load(tracepoint, btf)?;
    empty.attach()?;
    Ok(ebpf)
}
