//! The sensor for machines and users without eBPF: sampled page faults for mappings, and /proc for read().

use std::collections::HashMap;
use std::time::{Duration, Instant};

use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, SampleFlag, Sampler};

use super::cursor::{Cursors, note_place};
use super::descriptor::Descriptor;
use super::mappings::{Mapping, mappings};
use super::{Counters, FileId, SMALL_BYTES, page_bytes};
use crate::{Process, Tree};

/// Each sampled thread takes a descriptor and a locked buffer.
const MOST_THREADS: usize = 32;
const BUFFER_BYTES: usize = 128 << 10;
const MOST_FILES: usize = 2048;

struct Watched {
    threads: HashMap<u32, (Sampler, HashMap<FileId, Cursors>)>,
    mappings: Vec<Mapping>,
    /// With the file's size and the last position.
    descriptors: Vec<(Descriptor, u64, u64)>,
    disk_bytes: u64,
}

#[derive(Default)]
pub struct Faults {
    watched: HashMap<Process, Watched>,
    files: HashMap<FileId, Counters>,
    next_survey: Option<Instant>,
}

fn open_sampler(thread: u32) -> std::io::Result<Sampler> {
    let mut builder = Builder::new(Software::PAGE_FAULTS);
    builder.observe_pid(thread as i32).any_cpu().enabled(true).sample_period(1).sample(SampleFlag::ADDR);
    builder.build()?.sampled(BUFFER_BYTES)
}

/// Why faults cannot be sampled, with the fix.
pub fn sampling_limit() -> Option<String> {
    let cause = open_sampler(0).err()?;
    Some(format!("page faults cannot be sampled ({cause}); `sysctl kernel.perf_event_paranoid=2` allows it"))
}

impl Faults {
    pub fn doze(&mut self) {
        self.watched.clear();
        self.next_survey = None;
    }

    pub fn readers(&self) -> Vec<Process> {
        self.watched.keys().copied().collect()
    }

    pub fn forget(&mut self, file: FileId) {
        self.files.remove(&file);
    }

    /// Follows the processes that have read from a disk, as they come and go.
    fn survey(&mut self, tree: &mut Tree) {
        let started = Instant::now();
        let mut before = std::mem::take(&mut self.watched);
        let mut room = MOST_THREADS;
        for &process in tree.processes() {
            let Some(activity) =
                process.activity().ok().filter(|seen| seen.major_faults > 0 || seen.disk_bytes > Some(0))
            else {
                continue;
            };
            let mut old = before.remove(&process);
            let mut maps = mappings(process);
            maps.retain(|mapping| {
                !mapping.executable && mapping.addresses.end - mapping.addresses.start >= SMALL_BYTES
            });
            let threads =
                if maps.is_empty() { Vec::new() } else { process.numbered("task").unwrap_or_default() };
            // Workers usually start last.
            let threads: HashMap<_, _> = (threads.into_iter().rev().take(room))
                .filter_map(|thread| {
                    let kept = old.as_mut().and_then(|old| old.threads.remove(&thread));
                    Some((thread, kept.or_else(|| Some((open_sampler(thread).ok()?, HashMap::new())))?))
                })
                .collect();
            room -= threads.len();
            let positions: HashMap<Descriptor, u64> = old
                .iter()
                .flat_map(|old| &old.descriptors)
                .map(|(descriptor, _, at)| (*descriptor, *at))
                .collect();
            let descriptors = Descriptor::all_of(process).into_iter().filter_map(|(descriptor, size)| {
                let details =
                    descriptor.details().filter(|details| details.reads_ahead() && !details.is_writable())?;
                Some((descriptor, size, positions.get(&descriptor).copied().unwrap_or(details.position)))
            });
            let disk_bytes = old.map(|old| old.disk_bytes).or(activity.disk_bytes).unwrap_or(0);
            let descriptors = descriptors.take(64).collect();
            self.watched.insert(process, Watched { threads, mappings: maps, descriptors, disk_bytes });
        }
        self.next_survey = Some(started + (started.elapsed() * 500).max(Duration::from_millis(500)));
    }

    pub fn sample(&mut self, tree: &mut Tree) -> Vec<(FileId, Counters)> {
        for (process, watched) in &mut self.watched {
            let mut fresh = HashMap::new();
            watched.drain_faults(&mut fresh);
            watched.follow_positions(&mut fresh);
            // /proc gives one total of bytes fetched, which is shared out by the files' activity.
            let disk_bytes =
                process.activity().ok().and_then(|seen| seen.disk_bytes).unwrap_or(watched.disk_bytes);
            let fetched = disk_bytes.saturating_sub(std::mem::replace(&mut watched.disk_bytes, disk_bytes))
                / page_bytes();
            let weight = |counters: &Counters| counters.jumps + counters.covered();
            let total: u64 = fresh.values().map(weight).sum();
            for (file, mut counters) in fresh {
                counters.fetched = (fetched as f64 * weight(&counters) as f64 / total.max(1) as f64) as u64;
                if self.files.len() < MOST_FILES || self.files.contains_key(&file) {
                    let sum = self.files.entry(file).or_default();
                    *sum = sum.plus(&counters);
                }
            }
        }
        if self.next_survey.is_none_or(|due| Instant::now() >= due) {
            self.survey(tree);
        }
        self.files.iter().map(|(file, counters)| (*file, *counters)).collect()
    }
}

impl Watched {
    fn drain_faults(&mut self, fresh: &mut HashMap<FileId, Counters>) {
        for (sampler, cursors) in self.threads.values_mut() {
            cursors.retain(|file, _| self.mappings.iter().any(|mapping| mapping.file == *file));
            // Bounded, since a busy job refills the buffer as it is read.
            for _ in 0..BUFFER_BYTES / 16 {
                let Some(record) = sampler.next_record() else { break };
                let Ok(Record::Sample(sample)) = record.parse_record() else { continue };
                let Some(address) = sample.addr() else { continue };
                let index = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
                if let Some(mapping) =
                    self.mappings.get(index).filter(|mapping| mapping.addresses.contains(&address))
                {
                    let page_at =
                        |address: u64| (mapping.offset + (address - mapping.addresses.start)) / page_bytes();
                    let counters = fresh.entry(mapping.file).or_default();
                    cursors.entry(mapping.file).or_default().note_fault(
                        counters,
                        page_at(address),
                        page_at(mapping.addresses.end),
                    );
                }
            }
        }
    }

    /// A position that moves forward is a scan. pread() moves none, and gains nothing from readahead if random.
    fn follow_positions(&mut self, fresh: &mut HashMap<FileId, Counters>) {
        for (descriptor, size, last) in &mut self.descriptors {
            let Some(position) = descriptor.details().map(|details| details.position) else { continue };
            let pages =
                (position / page_bytes()).saturating_sub(std::mem::replace(last, position) / page_bytes());
            if pages > 0 {
                let counters = fresh.entry(descriptor.shown).or_default();
                *counters = counters.plus(&Counters {
                    reads: 1,
                    forward: pages,
                    returned: pages,
                    ..Counters::default()
                });
                note_place(counters, position / page_bytes(), *size / page_bytes(), 1);
            }
        }
    }
}
