//! The readahead tuner's use of the memory of jobs.

use std::collections::BTreeMap;
use std::ffi::OsString;

use trimtab_host::storage::{Disk, KiB, Mounts, Reach};

use super::features::Access;
use super::stream::Stream;
use crate::live::Context;
use crate::memory::{Job, Launch, Memory, Source};
use crate::plan::{Plan, ReadaheadModel};
use crate::provenance::Origin;

/// With this many trials and nothing kept, a remembered value has had its chance.
const REFUTING_TRIALS: usize = 2;

pub struct Recall {
    /// `None` if it is turned off or cannot be used.
    memory: Option<Memory>,
    /// Read when the first stream needs a guess, so that a short job never pays for it.
    job: Option<Job>,
    identities: BTreeMap<Disk, Option<String>>,
    /// The value that the user gave for the launch.
    given: Option<KiB>,
    launched_on: Vec<Disk>,
    model_origin: Origin,
}

impl Recall {
    pub fn new(plan: &Plan, command: &[OsString]) -> Self {
        Recall {
            memory: Memory::of(plan, command),
            job: None,
            identities: BTreeMap::new(),
            given: plan.readahead.at_launch.filter(|_| !plan.readahead.remembered),
            launched_on: plan.readahead.launch_on.clone(),
            model_origin: match plan.readahead.model {
                ReadaheadModel::Own(_) => plan.readahead.model_file_origin.clone(),
                _ => Origin::BuiltIn,
            },
        }
    }

    fn identity(&mut self, disk: &Disk) -> Option<String> {
        let find = || disk.identity(&Mounts::own().ok()?);
        self.identities.entry(disk.clone()).or_insert_with(find).clone()
    }

    /// The value that an earlier run kept, for a stream that has yet to try one.
    pub fn guess(&mut self, stream: &Stream, context: &mut Context) -> Option<KiB> {
        if self.job.is_none() {
            match self.memory.as_ref()?.recall() {
                Ok(job) => self.job = Some(job),
                Err(error) => {
                    context.note(format!("The memory of this job was not used: {error}."));
                    self.memory = None;
                }
            }
        }
        let device = self.identity(&stream.key.disk).filter(|_| stream.trials == 0)?;
        let size = self.job.as_ref()?.kept(&device, stream.key.manner)?;
        let (manner, disk) = (stream.key.manner, &stream.key.disk);
        context.note(format!("The first guess for {manner} on {disk} was {size}, from an earlier run."));
        Some(size)
    }

    /// What would serve a stream's mappings that cannot be reached once the job runs.
    fn launch_value(&mut self, stream: &Stream) -> Option<Launch> {
        let count = |reach| stream.files.get(&reach).map_or(0, |tally| tally.count());
        let closed = if stream.key.manner.access == Access::Mapped { count(Reach::Closed) } else { 0 };
        if closed + count(Reach::RemoteWritable) < count(Reach::Open).max(1) {
            return None;
        }
        let (size, source) = if stream.kept() != stream.untuned {
            (stream.kept(), Source::Verified)
        } else if self.launched_on.contains(&stream.key.disk) {
            (self.given?, Source::Given)
        } else {
            (stream.suggested.filter(|size| *size != stream.untuned)?, Source::Model)
        };
        let guessed_by = if source == Source::Model { self.model_origin.clone() } else { Origin::default() };
        Some(Launch { device: self.identity(&stream.key.disk)?, kib: size.0, source, guessed_by })
    }

    /// Stores what the run learned. The streams come with the busiest first.
    pub fn remember(&mut self, streams: &[&Stream], context: &mut Context) {
        let Some(memory) = self.memory.take() else { return };
        let mut outcomes = Vec::new();
        for stream in streams.iter().rev() {
            let kept = Some(stream.kept()).filter(|kept| *kept != stream.untuned);
            // Where the launch set a value, trials say nothing of the disk's own.
            let refuted = stream.trials >= REFUTING_TRIALS && !self.launched_on.contains(&stream.key.disk);
            if kept.is_some() || refuted {
                outcomes
                    .extend(self.identity(&stream.key.disk).map(|device| (device, stream.key.manner, kept)));
            }
        }
        let launch = streams.iter().find_map(|stream| self.launch_value(stream));
        if outcomes.is_empty() && launch.is_none() {
            return;
        }
        let offers_launch = launch.is_some() && self.launched_on.is_empty();
        let stored = memory.update(|job| {
            outcomes.iter().for_each(|(device, manner, kept)| job.keep(device, *manner, *kept));
            launch.into_iter().for_each(|launch| job.launch_with(launch));
        });
        match stored {
            Err(error) => context.note(format!("What was learned is not remembered: {error}.")),
            Ok(()) if offers_launch => context.note(
                "A launch-time value is remembered; `--readahead remembered` sets it on the whole disk."
                    .into(),
            ),
            Ok(()) => {}
        }
    }
}
