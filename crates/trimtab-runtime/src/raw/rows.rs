//! One row of features for each second of a raw file.

use std::collections::BTreeMap;
use std::path::Path;

use trimtab_host::storage::raw::Event;
use trimtab_host::storage::{KiB, Replay};
use trimtab_learn::Dataset;

use super::format::{Reader, Record};
use crate::live::readahead::features::{Interval, NAMES};
use crate::{Error, Result};

/// Long enough for a slow log to dirty a page.
const WINDOW_NS: u64 = 1_000_000_000;
/// No event carries these.
const UNSEEN: [&str; 2] = ["readahead", "latency"];
/// Dirtied pages a second as a base-2 logarithm, their share of all activity, and the share of dirtying
/// that does not continue where the last left off in its file.
const WRITE_NAMES: [&str; 3] = ["dirty_rate", "dirty_share", "dirty_jump_share"];

pub fn feature_names() -> Vec<&'static str> {
    NAMES.into_iter().filter(|name| !UNSEEN.contains(name)).chain(WRITE_NAMES).collect()
}

#[derive(Debug, Default)]
pub struct Run {
    pub workload: String,
    /// In the order of [`feature_names`].
    pub rows: Vec<Vec<f64>>,
    pub dropped: u64,
    /// Whether the collector ended the file.
    pub is_complete: bool,
}

#[derive(Default)]
struct Writes {
    events: u64,
    pages: u64,
    jumps: u64,
}

#[derive(Default)]
struct Windows {
    replay: Replay,
    writes: Writes,
    /// The page after each file's latest dirtied one.
    write_ends: BTreeMap<(u32, u64), u64>,
    origin_ns: Option<u64>,
    current: u64,
    rows: BTreeMap<u64, Vec<f64>>,
    /// Windows up to this one lack events. The first is the job's start, which is like any other job's.
    spoilt: u64,
}

impl Windows {
    fn window_of(&mut self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(*self.origin_ns.get_or_insert(time_ns)) / WINDOW_NS
    }

    fn advance(&mut self, time_ns: u64) {
        let window = self.window_of(time_ns);
        if window <= self.current {
            return;
        }
        let mut interval = Interval::default();
        interval.seconds = WINDOW_NS as f64 / 1e9;
        self.replay.take().for_each(|counters| interval.add(&counters, true));
        let (writes, reads) = (std::mem::take(&mut self.writes), interval.counters.events());
        if self.current > self.spoilt && reads + writes.events > 0 {
            let named = NAMES.iter().zip(interval.features(KiB(0), None));
            let row = named.filter(|(name, _)| !UNSEEN.contains(name)).map(|(_, value)| value).chain([
                (1.0 + writes.pages as f64 / interval.seconds).log2(),
                writes.events as f64 / (reads + writes.events) as f64,
                writes.jumps as f64 / writes.events.max(1) as f64,
            ]);
            self.rows.insert(self.current, row.collect());
        }
        self.current = window;
    }

    fn note(&mut self, event: &Event) {
        self.advance(event.time_ns);
        self.replay.note(event);
        if event.kind == Event::DIRTIED {
            let (first, pages) = (u64::from(event.first_page), u64::from(event.pages));
            let end = self.write_ends.insert((event.device, event.inode), first + pages).unwrap_or(first);
            self.writes.events += 1;
            self.writes.pages += pages;
            self.writes.jumps += u64::from(first.abs_diff(end) > pages);
        }
    }

    fn spoil(&mut self, from_ns: u64, to_ns: u64) {
        let first = self.window_of(from_ns);
        drop(self.rows.split_off(&first));
        self.spoilt = self.spoilt.max(self.window_of(to_ns));
    }
}

impl Run {
    /// Leaves out the first second, the unfinished last one, and those in which events were dropped.
    pub fn read(path: &Path) -> Result<Run> {
        let mut reader = Reader::open(path)?;
        let (mut run, mut windows) = (Run::default(), Windows::default());
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Event(event) => windows.note(&event),
                Record::Dropped { from_ns, to_ns, count } => {
                    run.dropped += u64::from(count);
                    windows.spoil(from_ns, to_ns);
                }
                Record::End { time_ns } => {
                    run.is_complete = true;
                    windows.advance(time_ns);
                }
            }
        }
        Ok(Run { workload: reader.workload, rows: windows.rows.into_values().collect(), ..run })
    }
}

/// Rows labelled by workload and grouped by run, without the features in `ignore`.
pub fn dataset(runs: &[Run], ignore: &[String]) -> Result<Dataset> {
    let names = feature_names();
    if let Some(unknown) = ignore.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(Error::Refused(format!(
            "there is no feature {unknown:?}; choose from {}",
            names.join(", ")
        )));
    }
    let kept: Vec<usize> =
        (0..names.len()).filter(|at| !ignore.iter().any(|name| name == names[*at])).collect();
    let mut classes: Vec<String> =
        runs.iter().filter(|run| !run.rows.is_empty()).map(|run| run.workload.clone()).collect();
    classes.sort();
    classes.dedup();
    if classes.len() < 2 {
        return Err(Error::refused("record at least two --workload names, each for 3 seconds or more"));
    }
    let (mut rows, mut labels, mut groups) = (Vec::new(), Vec::new(), Vec::new());
    for (number, run) in runs.iter().enumerate() {
        rows.extend(run.rows.iter().map(|row| kept.iter().map(|at| row[*at]).collect::<Vec<_>>()));
        labels.resize(rows.len(), classes.partition_point(|class| *class < run.workload));
        groups.resize(rows.len(), number.to_string());
    }
    let features = kept.iter().map(|at| names[*at].to_owned()).collect();
    Ok(Dataset { features, classes, rows, labels, groups: Some(groups) })
}

#[cfg(test)]
mod tests {
    use super::super::format::header;
    use super::*;

    /// Five seconds of a scan, at 100 faults and 10 dirtied pages a second.
    fn scan(extra: Option<Record>) -> Vec<u8> {
        let mut bytes = header("scan");
        for step in 0..500 {
            let time_ns = u64::from(step) * 10_000_000;
            let event = Event { time_ns, pages: 1, file_pages: 1 << 20, ..Event::default() };
            Record::Event(Event { first_page: step * 16, kind: Event::FAULTED, ..event }).write(&mut bytes);
            if step % 10 == 0 {
                Record::Event(Event { inode: 2, first_page: step / 10, kind: Event::DIRTIED, ..event })
                    .write(&mut bytes);
            }
            extra.iter().filter(|_| step == 350).for_each(|record| record.write(&mut bytes));
        }
        Record::End { time_ns: 5 * WINDOW_NS }.write(&mut bytes);
        bytes
    }

    fn read(bytes: &[u8]) -> Result<Run> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Run::read(file.path())
    }

    #[test]
    fn each_second_after_the_first_is_a_row_with_write_features() {
        let run = read(&scan(None)).unwrap();
        assert_eq!((run.workload.as_str(), run.rows.len(), run.is_complete), ("scan", 4, true));
        let row: BTreeMap<_, _> = feature_names().into_iter().zip(run.rows[0].clone()).collect();
        let found = ["event_rate", "jump_share", "dirty_rate", "dirty_share", "dirty_jump_share"]
            .map(|name| row[name]);
        assert_eq!(found, [101f64.log2(), 0.0, 11f64.log2(), 10.0 / 110.0, 0.0]);
    }

    #[test]
    fn seconds_with_drops_are_left_out() {
        let lost = Record::Dropped { from_ns: 2_900_000_000, to_ns: 3_500_000_000, count: 7 };
        let run = read(&scan(Some(lost))).unwrap();
        assert_eq!((run.rows.len(), run.dropped), (2, 7));
    }

    #[test]
    fn a_cut_file_keeps_its_whole_seconds_and_damage_never_panics() {
        let whole = scan(None);
        let cut = read(&whole[..whole.len() - 50]).unwrap();
        assert_eq!((cut.rows.len(), cut.is_complete), (3, false));
        let refusal = |at: usize| {
            let mut bytes = whole.clone();
            bytes[at] ^= 0xff;
            read(&bytes).map(|run| assert!(run.rows.iter().flatten().all(|value| value.is_finite()))).err()
        };
        for (at, cause) in [(0, "not a file from"), (8, "newer trimtab"), (19, "header"), (63, "record 1 ")] {
            assert!(refusal(at).unwrap().to_string().contains(cause), "{cause}");
        }
        (0..100).chain(8000..8080).for_each(|at| drop(refusal(at)));
    }
}
