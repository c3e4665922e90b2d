//! A fixed-point model in the kernel: bpf/learn.bpf.c. The words are those of trimtab-learn's `fixed`.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use aya::maps::{Array, Map, MapData};
use aya::programs::{SchedClassifier, TestRun, TestRunOptions, TestRunResult};
use aya::{Ebpf, EbpfLoader};
use bytemuck::{Pod, Zeroable};

use super::kernel::Kernel;
use super::object::{Attempt, Plain, failure, guarded, map, program};
use crate::{Error, Result};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/learn.bpf.o");

pub type Words = [i32; 1024];
pub type Inputs = [i32; 16];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    inputs: Inputs,
    hidden: [[i64; 16]; 3],
    logits: [i64; 16],
    slopes: [[i64; 16]; 3],
    label: u32,
    rate: i32,
}

/// Each program is loaded when it is first run.
pub struct Engine {
    pub(super) ebpf: Ebpf,
    weights: Array<MapData, Plain<Words>>,
    request: Array<MapData, Plain<Request>>,
}

impl Engine {
    /// The error gives the cause and the fix.
    pub fn new(words: &Words) -> Result<Engine> {
        let sensor = Kernel::shared().map_err(Error::Unavailable)?;
        let mut engine = guarded(|| Engine::open(&sensor.counter_maps()?)).map_err(Error::Unavailable)?;
        engine.swap(words).map(|()| engine)
    }

    fn open(counters: &[(&str, OwnedFd)]) -> Attempt<Engine> {
        let mut loader = EbpfLoader::new();
        let mut ebpf =
            loader.btf(None).map_max_entries("files", 1).map_max_entries("states", 1).load(OBJECT)?;
        for (name, shared) in counters {
            let Some(Map::HashMap(stand_in) | Map::Array(stand_in)) = ebpf.map(name) else {
                return Err(format!("no map {name}").into());
            };
            // Programs name a map by its descriptor, so this makes them read the sensor's, without a bpffs.
            // SAFETY: both descriptors are open, and the second stays open under its owner.
            if unsafe { libc::dup3(shared.as_raw_fd(), stand_in.fd().as_fd().as_raw_fd(), libc::O_CLOEXEC) }
                < 0
            {
                return Err(std::io::Error::last_os_error().into());
            }
        }
        Ok(Engine { weights: map(&mut ebpf, "weights")?, request: map(&mut ebpf, "request")?, ebpf })
    }

    /// Replaces the model. No program is loaded again.
    pub fn swap(&mut self, words: &Words) -> Result<()> {
        self.weights.set(0, Plain(*words), 0).map_err(|error| failure(error.into()))
    }

    pub fn words(&self) -> Result<Words> {
        Ok(self.weights.get(&0, 0).map_err(|error| failure(error.into()))?.0)
    }

    pub fn predict(&mut self, inputs: &Inputs) -> Result<u32> {
        Ok(self.ask("predict", inputs, 0, 0, 1)?.return_value)
    }

    /// One step of SGD. Gives the class predicted before the step.
    pub fn learn(&mut self, inputs: &Inputs, label: u32, rate: i32) -> Result<u32> {
        Ok(self.ask("teach", inputs, label, rate, 1)?.return_value)
    }

    /// A network's outputs for the latest inputs.
    pub fn logits(&self) -> Result<[i64; 16]> {
        Ok(self.request.get(&0, 0).map_err(|error| failure(error.into()))?.0.logits)
    }

    /// The mean time of one inference, as the kernel measures it.
    pub fn time_inference(&mut self, inputs: &Inputs, repeat: u32) -> Result<Duration> {
        Ok(self.ask("predict", inputs, 0, 0, repeat)?.duration)
    }

    fn ask(
        &mut self,
        name: &str,
        inputs: &Inputs,
        label: u32,
        rate: i32,
        repeat: u32,
    ) -> Result<TestRunResult> {
        let request = Request { inputs: *inputs, label, rate, ..Request::zeroed() };
        self.request.set(0, Plain(request), 0).map_err(|error| failure(error.into()))?;
        self.run(name, repeat).map_err(failure)
    }

    pub(super) fn run(&mut self, name: &str, repeat: u32) -> Attempt<TestRunResult> {
        let program = program::<SchedClassifier>(&mut self.ebpf, name)?;
        if program.fd().is_err() {
            program.load()?;
        }
        // The kernel runs a classifier only on a packet. This one is never read or sent.
        Ok(program.test_run(TestRunOptions { data_in: Some(&[0; 64]), repeat, ..TestRunOptions::new() })?)
    }
}
