//! The readahead tuner. Each step samples the job's files, sorts them into streams, lets the streams'
//! controllers judge their intervals, and applies what they ask for.

pub mod adviser;
pub mod features;
mod files;
mod gate;
pub mod model;
mod recall;
mod rest;
mod stream;
pub mod summary;
mod tempo;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use trimtab_host::storage::{Abilities, Bypass, Disk, FileId, KiB, LocalStorage, Reach, Storage};

use super::standing::Standing;
use super::{Context, Pace, Tuner};
use crate::plan::{Plan, Scope};
use crate::recording::{self, Row};
use crate::summary::{Summary, counted};
use crate::{Result, stall};
use adviser::Adviser;
use features::Pattern;
use files::{Files, StreamKey};
use gate::Gate;
use recall::Recall;
use stream::Stream;
use summary::{ReadaheadSummary, StreamSummary};
use tempo::{INTERVAL, SHORT_INTERVAL};

/// Most jobs begin to read this soon, so they are looked at often until then.
const START_S: f64 = 1.0;
/// Quiet for this long, the sensor is detached.
const QUIET_S: f64 = 1.5;
/// A job keeps a scarce sensor for at least this long, in which its streams are told apart.
const LEAST_WATCH: Duration = Duration::from_secs(2);
const MOST_BYPASSES: usize = 4;

pub struct ReadaheadTuner {
    plan: Plan,
    storage: Box<dyn Storage>,
    abilities: Option<Abilities>,
    adviser: Adviser,
    gate: Gate,
    watch: Option<Watch>,
    /// When the sensor was last attached or detached.
    switched: Instant,
    /// Until when the sensor is left to other jobs.
    absent_until: Instant,
    files: Files,
    streams: BTreeMap<StreamKey, Stream>,
    sampling: Pace,
    /// Values left on disks; `None` once an administrator has set their own.
    held: BTreeMap<Disk, Option<KiB>>,
    surveying: Pace,
    next_survey_s: f64,
    bypasses: BTreeSet<Bypass>,
    rows: Vec<Row>,
    recall: Recall,
}

/// The state while the sensor is attached.
struct Watch {
    sampled: Instant,
    counted: Option<u64>,
    /// [`super::context::Turn::changes`] at the last sample; `None` while a change is settling.
    changes: Option<u64>,
    quiet_s: f64,
}

impl ReadaheadTuner {
    pub fn new(plan: &Plan, command: &[OsString], context: &mut Context) -> Result<Self> {
        let mut storage = LocalStorage::new(context.target.clone(), context.journal.clone(), &plan.only)?;
        let mut held = BTreeMap::new();
        if let Some(value) = plan.readahead.at_launch {
            for disk in plan.readahead.launch_on.clone() {
                storage.hold(&disk, Some(value))?;
                context.note(format!("{disk} had a readahead of {value} from the launch, for every program that opened a file on it."));
                held.insert(disk, Some(value));
            }
        }
        Ok(ReadaheadTuner {
            plan: plan.clone(),
            storage: Box::new(storage),
            abilities: None,
            adviser: Adviser::new(plan, context),
            gate: Gate::new(),
            watch: None,
            switched: Instant::now(),
            absent_until: Instant::now(),
            files: Files::new(),
            streams: BTreeMap::new(),
            sampling: Pace::new(INTERVAL, 0.001),
            held,
            surveying: Pace::new(Duration::ZERO, 0.0002),
            next_survey_s: 0.5,
            bypasses: BTreeSet::new(),
            rows: Vec::new(),
            recall: Recall::new(plan, command),
        })
    }

    fn is_observing(&self) -> bool {
        self.plan.observe || self.plan.readahead.record.is_some()
    }

    fn is_experimenting(&self) -> bool {
        self.streams.values().any(Stream::is_experimenting)
    }

    fn wake(&mut self, context: &Context) -> Result<()> {
        self.abilities = Some(self.storage.watch()?);
        let unwatched =
            std::mem::replace(&mut self.switched, Instant::now()).elapsed().min(Duration::from_secs(10));
        self.files.excuse(unwatched);
        self.streams.values_mut().for_each(|stream| stream.ladder().pass(unwatched.as_secs_f64()));
        self.files.absorb(self.storage.sample()?);
        let changes = Some(context.turn.changes());
        self.watch =
            Some(Watch { sampled: Instant::now(), counted: context.counted_work(), changes, quiet_s: 0.0 });
        Ok(())
    }

    fn doze(&mut self, context: &mut Context, nap: Option<Duration>) {
        self.storage.doze();
        self.gate.close(nap);
        context.neighbours.leave_sensor();
        (self.watch, self.switched) = (None, Instant::now());
        if nap.is_none() {
            context.neighbours.stop_reading();
            self.streams.values_mut().for_each(|stream| stream.pause(context));
        }
    }

    /// Adds the files' fresh counters to their streams' intervals.
    fn gather(&mut self, context: &mut Context, seconds: f64, counted: u64) {
        let by_device = self.plan.readahead.scope == Scope::Device;
        for file in self.files.all.values().filter(|file| file.fresh != Default::default()) {
            let (Some(key), Some(info)) = (&file.stream, &file.info) else { continue };
            let at_launch = self.plan.readahead.at_launch.filter(|_| self.held.contains_key(&key.disk));
            let Some(untuned) = at_launch.or(info.untuned) else { continue };
            let stream = self.streams.entry(key.clone()).or_insert_with(|| {
                Stream::new(key.clone(), untuned, self.plan.readahead.sizes.as_ref(), seconds, context)
            });
            let follows_disk =
                by_device && info.reach == Reach::Closed && self.held.get(&key.disk) != Some(&None);
            stream.interval.add(&file.fresh, info.reach == Reach::Open || follows_disk);
            if Files::is_notable(file) && !(info.reach == Reach::Closed && file.was_open) {
                stream.files.entry(info.reach).or_default().add(info);
            }
        }
        for stream in self.streams.values_mut() {
            stream.interval.seconds += seconds;
            stream.counted += counted;
        }
    }

    fn share_disks(&mut self, context: &mut Context) {
        let mut reading = BTreeMap::<Disk, bool>::new();
        for stream in self.streams.values().filter(|stream| stream.is_complete()) {
            *reading.entry(stream.key.disk.clone()).or_default() |= stream.is_active();
        }
        for (disk, reading) in reading {
            let shared = context.neighbours.share_disk(&disk, reading);
            let streams = self.streams.values_mut().filter(|stream| stream.key.disk == disk);
            streams.for_each(|stream| stream.share_disk(shared, context));
        }
    }

    /// What sharing a disk asks of a job even while its sensor is detached.
    fn heed_neighbours(&mut self, context: &mut Context) -> Result<()> {
        if self.gate.is_quiet && !self.streams.is_empty() {
            context.neighbours.stop_reading();
        }
        let mut gave_way = false;
        for stream in self.streams.values_mut().filter(|stream| stream.kept() > stream.untuned) {
            if !self.gate.is_quiet && context.neighbours.others_read(&stream.key.disk) {
                stream.share_disk(true, context);
                gave_way = true;
            }
        }
        if gave_way && self.apply(context)?.is_some() {
            context.turn.changed();
        }
        Ok(())
    }

    fn judge(&mut self, context: &mut Context) {
        let observing = self.is_observing();
        self.share_disks(context);
        let mut complete: Vec<&mut Stream> =
            self.streams.values_mut().filter(|stream| stream.is_complete()).collect();
        // The stream that fetches most has most to gain, and gets the first turn.
        complete.sort_by_key(|stream| std::cmp::Reverse(stream.interval.counters.fetched));
        for stream in complete {
            if stream.is_active() && !stream.is_experimenting() {
                let now = self.storage.disk_counters(&stream.key.disk);
                let before = std::mem::replace(&mut stream.disk_counters, now).unwrap_or_default();
                let latency_us = now.filter(|now| now.reads > before.reads).map(|now| {
                    now.read_ms.saturating_sub(before.read_ms) as f64 * 1e3
                        / (now.reads - before.reads) as f64
                });
                let features = stream.interval.features(stream.value(), latency_us);
                let advised = self.adviser.advise(stream, &features);
                if let Some(size) = self.recall.guess(stream, context).or(advised) {
                    stream.suggest(size);
                }
                if self.plan.readahead.record.is_some() {
                    let work_per_s = stream.interval.work(stream.key.manner) as f64 / stream.interval.seconds;
                    let (disk, manner) = (stream.key.disk.to_string(), stream.key.manner);
                    self.rows.push(Row { disk, manner, readahead: stream.value(), work_per_s, features });
                }
            }
            if !observing {
                stream.judge(context);
                self.adviser.hear(stream, context);
            }
        }
    }

    /// Gives each stream's files its value. Returns the time to let a change settle, if there was one.
    fn apply(&mut self, context: &mut Context) -> Result<Option<Duration>> {
        let mut settle = None;
        for stream in self.streams.values_mut() {
            let value = stream.value();
            let wanted = Some(value)
                .filter(|value| *value != stream.untuned || self.held.contains_key(&stream.key.disk));
            let members =
                self.files.all.iter_mut().filter(|(_, file)| file.stream.as_ref() == Some(&stream.key));
            let behind = members.filter(|(_, file)| {
                file.reach() == Some(Reach::Open) && (file.asked != wanted || file.stale)
            });
            let behind: Vec<FileId> = behind
                .map(|(id, file)| {
                    (file.asked, file.stale) = (wanted, false);
                    *id
                })
                .collect();
            if !behind.is_empty() {
                self.storage.set(&behind, wanted)?;
            }
            let before = stream.show(context, value);
            if before != value {
                // A scan has up to two windows of the old size ahead of it.
                let in_flight = f64::from(before.0)
                    * 1024.0
                    * if stream.key.manner.pattern == Pattern::Scan { 2.0 } else { 1.0 };
                // A stream whose files have all gone to another has nothing under way.
                let is_empty = !self.files.all.values().any(|file| file.stream.as_ref() == Some(&stream.key));
                let in_flight_s = if is_empty { 0.0 } else { in_flight / stream.bytes_per_s().max(1.0) };
                settle = settle.max(Some(stream.tempo().settling(in_flight_s)));
            }
        }
        if self.plan.readahead.scope == Scope::Device {
            self.hold_disks(context)?;
        }
        Ok(settle)
    }

    /// Each disk follows the stream on trial, or else its busiest one.
    fn hold_disks(&mut self, context: &mut Context) -> Result<()> {
        let mut streams: Vec<&Stream> = self.streams.values().filter(|stream| stream.trials > 0).collect();
        streams.sort_by_key(|stream| (stream.is_experimenting(), stream.fetched));
        let leaders: BTreeMap<&Disk, &Stream> =
            streams.into_iter().map(|stream| (&stream.key.disk, stream)).collect();
        for (disk, stream) in leaders {
            if self.held.get(disk).is_none_or(|held| held.is_some_and(|held| held != stream.value())) {
                let holds = self.storage.hold(disk, Some(stream.value()))?;
                self.held.insert(disk.clone(), holds.then_some(stream.value()));
                if !holds {
                    stream.yield_disk(context);
                }
            }
        }
        Ok(())
    }

    fn step_watching(&mut self, context: &mut Context, before: Watch) -> Result<Duration> {
        let steady = self.adviser.rouse(context);
        let sample = self.sampling.run(|| self.storage.sample())?;
        let (sampled, counted) = (Instant::now(), context.counted_work());
        let seconds = (sampled - before.sampled).as_secs_f64();
        self.files.absorb(sample);
        let searching = self.is_experimenting();
        self.files.describe(self.storage.as_mut(), searching);
        let moved = self.files.assign();
        if moved {
            self.streams.values_mut().for_each(|stream| stream.pause(context));
        }
        self.gather(
            context,
            seconds,
            counted.zip(before.counted).map_or(0, |(now, before)| now.saturating_sub(before)),
        );

        let clean = steady && before.changes == Some(context.turn.changes());
        if clean {
            self.judge(context);
        }
        let settle = if self.is_observing() { None } else { self.apply(context)? };
        if settle.is_some() {
            context.turn.changed();
        }
        for stream in self.streams.values_mut() {
            if !clean || settle.is_some() || stream.is_complete() {
                stream.next_interval(context, clean);
            }
        }
        let idle = self.files.take_idle();
        if !idle.is_empty() {
            self.storage.forget(&idle)?;
        }

        let fresh = || self.files.all.values().map(|file| &file.fresh);
        let events: u64 = fresh().map(|fresh| fresh.events() + fresh.folios).sum();
        let reading = fresh().any(|fresh| fresh.fetched > 0 && fresh.events() > 0);
        let quiet_s = if reading { 0.0 } else { before.quiet_s + seconds };
        let changes = settle.is_none().then(|| context.turn.changes());
        self.watch = Some(Watch { sampled, counted, changes, quiet_s });
        let experiments_on =
            |disk: &Disk| self.streams.values().any(|one| one.key.disk == *disk && one.is_experimenting());
        context.neighbours.keep_turns(experiments_on);
        let waiting = self.streams.values().any(|stream| stream.waiting);
        let busy = self.is_experimenting()
            || waiting
            || context.turn.is_taken()
            || self.plan.readahead.record.is_some();
        let shifting = self.streams.values_mut().any(|stream| stream.ladder().is_shifting());
        if quiet_s >= QUIET_S {
            self.doze(context, None);
        } else if let Some(nap) = Gate::nap_after(events, seconds).filter(|_| clean && !busy && !shifting) {
            let looks = self.streams.values_mut().filter_map(|stream| stream.ladder().next_look_s());
            let nap = looks.map(Duration::from_secs_f64).fold(nap, Duration::min);
            self.doze(context, Some(nap));
        } else if (!busy || (waiting && !self.is_experimenting()))
            && self.switched.elapsed() >= LEAST_WATCH
            && let Some(absence) = context.neighbours.sensor_is_wanted()
        {
            self.absent_until = Instant::now() + absence;
            self.doze(context, Some(Duration::ZERO));
        }
        let calm = clean && !busy && settle.is_none() && self.watch.is_some();
        if let Some(sleep) = self.adviser.rest(calm, &self.files, context) {
            return Ok(sleep);
        }
        let interval =
            match self.streams.values().filter(|one| one.is_experimenting()).map(Stream::tempo).max() {
                Some(tempo) => tempo.interval(),
                None if moved || shifting => SHORT_INTERVAL,
                None if busy => INTERVAL,
                None => self.sampling.interval(),
            };
        // Timed from the sample, so that intervals keep their length however long acting took.
        Ok(settle.unwrap_or_else(|| interval.saturating_sub(sampled.elapsed())))
    }
}

impl Tuner for ReadaheadTuner {
    fn step(&mut self, context: &mut Context) -> Result<Duration> {
        let now = context.now().0;
        if now >= self.next_survey_s && self.surveying.is_due() && !self.is_experimenting() {
            self.bypasses.extend(
                self.surveying
                    .run(|| self.storage.bypasses())
                    .into_iter()
                    .take(MOST_BYPASSES.saturating_sub(self.bypasses.len())),
            );
            self.next_survey_s = now + now.min(30.0);
        }
        if let Some(watch) = self.watch.take() {
            return self.step_watching(context, watch);
        }
        if self.gate.opens(self.storage.as_mut())
            && Instant::now() >= self.absent_until
            && context.neighbours.take_sensor()
        {
            self.wake(context)?;
            return Ok(SHORT_INTERVAL);
        }
        self.heed_neighbours(context)?;
        let is_soon = now < START_S || self.gate.looks_again_soon();
        Ok(if is_soon { INTERVAL / 6 } else { context.neighbours.unhurried(INTERVAL) })
    }

    fn show(&self, standing: &mut Standing) {
        let notable = self.streams.values().filter(|stream| !stream.files.is_empty() || stream.trials > 0);
        standing.streams = notable.map(Stream::standing).collect();
    }

    fn waker(&self) -> Option<BorrowedFd<'_>> {
        self.adviser.waker()
    }

    fn restore(&mut self, context: &mut Context) -> Result<()> {
        self.adviser.rouse(context);
        self.doze(context, None);
        let tuned: Vec<FileId> =
            self.files.all.iter().filter(|(_, file)| file.asked.is_some()).map(|(id, _)| *id).collect();
        if !tuned.is_empty() {
            let stranded = self
                .storage
                .describe(&tuned)
                .into_iter()
                .filter(|info| info.reach == Reach::Closed && info.path.is_some());
            stranded.for_each(|info| self.files.stranded.add(&info));
        }
        for disk in self.held.keys() {
            self.storage.hold(disk, None)?;
        }
        Ok(self.storage.set(&tuned, None)?)
    }

    fn summarise(&mut self, context: &mut Context, summary: &mut Summary) {
        let mut streams: Vec<&Stream> =
            self.streams.values().filter(|stream| !stream.files.is_empty() || stream.trials > 0).collect();
        streams.sort_by_key(|stream| std::cmp::Reverse(stream.fetched));
        let (activity, at_launch) = (self.storage.activity(), self.plan.readahead.at_launch.is_some());
        let mut notes: Vec<String> = streams
            .iter()
            .flat_map(|stream| {
                summary::advice(stream, self.abilities.as_ref(), self.is_observing(), at_launch)
            })
            .collect();
        notes.extend(self.bypasses.iter().map(summary::bypass_note));
        let acting =
            self.abilities.as_ref().filter(|abilities| abilities.cannot_act.is_none() || streams.is_empty());
        notes.extend(
            acting
                .and_then(|abilities| abilities.sensor_limit.as_ref())
                .map(|cause| format!("Sensing was coarser than it could be: {cause}.")),
        );
        if streams.is_empty()
            && self.abilities.as_ref().is_some_and(|abilities| abilities.cannot_act.is_some())
        {
            notes.extend(summary::fault_note(activity));
        }
        if self.files.outside.count() > 0 {
            notes.push(format!(
                "--only left out {} that the job read.",
                counted(self.files.outside.count(), "file")
            ));
        }
        if self.files.stranded.count() > 0 {
            summary.restored &= summary.exit.is_some();
            let files = counted(self.files.stranded.count(), "mapped file");
            notes.push(format!(
                "The job closed the descriptors of {files} while tuned; the value ends with the mapping."
            ));
        }
        let idle = activity.cpu_seconds < 0.01 * summary.seconds && summary.exit.is_some();
        if idle && summary.seconds >= 2.0 && streams.is_empty() {
            notes.push("The watched processes did next to no work. If a daemon does it, as under `docker run`, use `trimtab attach --cgroup`.".into());
        }
        if let Some(record) = &self.plan.readahead.record {
            let append = || recording::append(record, &summary.started, &self.rows);
            notes.push(match stall::guarded(|| self.plan.as_user(append)) {
                Ok(()) => {
                    format!("Recorded {} in {}.", counted(self.rows.len(), "row"), record.file.display())
                }
                Err(error) => format!("The recording could not be written: {error}."),
            });
        }
        notes.into_iter().for_each(|note| context.note(note));
        self.recall.remember(&streams, context);
        let sensor = self.abilities.as_ref().map(|abilities| abilities.sensor);
        summary.learning = self.adviser.summarise(&self.plan, context);
        summary.readahead =
            Some(ReadaheadSummary { sensor, streams: streams.into_iter().map(StreamSummary::of).collect() });
    }
}
