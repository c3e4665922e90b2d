//! The files that the job reads from a disk, and how it reads each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use trimtab_host::storage::{Counters, Disk, FileId, FileInfo, KiB, Reach, Storage};

use super::features::{Access, Manner, Pattern};
use crate::live::Pace;

/// A file that is not read for this long gets its own value back, and makes room in the sensor.
const IDLE: Duration = Duration::from_secs(60);
/// The sensor has room for 2,048 files. Past this many, those unread for longest go early.
const CROWD: usize = 1900;
/// Pages that a file must have fetched to be mentioned in the summary.
const WORTH_MENTIONING: u64 = 256;
const MOST_COUNTED: usize = 100_000;

/// Files on one disk that are read in one manner. They share a controller.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamKey {
    pub disk: Disk,
    pub manner: Manner,
}

#[derive(Debug)]
pub struct File {
    total: Counters,
    /// Since the previous sample.
    pub fresh: Counters,
    /// Since the pattern was last judged.
    evidence: Counters,
    manner: Option<Manner>,
    pub info: Option<FileInfo>,
    pub stream: Option<StreamKey>,
    /// The value that was last asked for; `None` for the file's own.
    pub asked: Option<KiB>,
    /// Whether its descriptors were found again after `asked` was last applied.
    pub stale: bool,
    pub was_open: bool,
    last_read: Instant,
}

impl File {
    pub fn reach(&self) -> Option<Reach> {
        self.info.as_ref().map(|info| info.reach)
    }

    /// The thresholds leave a gap, so that a file between the patterns does not flap.
    fn judge(&mut self) {
        self.evidence = self.evidence.plus(&self.fresh);
        let (covered, jumps) = (self.evidence.covered(), self.evidence.jumps);
        let pattern = match jumps {
            _ if covered >= 256.max(128 * jumps) => Some(Pattern::Scan),
            ..4 => return,
            _ if covered < 48 * jumps => Some(Pattern::Random),
            _ => self.manner.map(|manner| manner.pattern),
        };
        self.manner = Some(Manner { access: self.access(), pattern: pattern.unwrap_or(Pattern::Random) });
        self.evidence = Counters::default();
    }

    fn access(&self) -> Access {
        if self.evidence.faults >= self.evidence.reads { Access::Mapped } else { Access::Read }
    }
}

/// Files that shared a fate.
#[derive(Debug, Default)]
pub struct Tally {
    files: HashSet<FileId>,
    pub example: Option<PathBuf>,
}

impl Tally {
    pub fn add(&mut self, info: &FileInfo) {
        if self.files.len() < MOST_COUNTED {
            self.files.insert(info.id);
        }
        if self.example.is_none() {
            self.example.clone_from(&info.path);
        }
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }
}

pub struct Files {
    pub all: HashMap<FileId, File>,
    describing: Pace,
    /// Mappings that lost their descriptor while they had trimtab's value.
    pub stranded: Tally,
    pub outside: Tally,
}

impl Files {
    pub fn new() -> Self {
        Files {
            all: HashMap::new(),
            describing: Pace::new(Duration::from_secs(2), 0.0002),
            stranded: Tally::default(),
            outside: Tally::default(),
        }
    }

    pub fn absorb(&mut self, sample: Vec<(FileId, Counters)>) {
        let now = Instant::now();
        for (id, total) in sample {
            let none = Counters::default();
            let unseen = || File {
                total: none,
                fresh: none,
                evidence: none,
                manner: None,
                info: None,
                stream: None,
                asked: None,
                stale: false,
                was_open: false,
                last_read: now,
            };
            let file = self.all.entry(id).or_insert_with(unseen);
            file.fresh = total.since(&std::mem::replace(&mut file.total, total));
            if file.fresh.events() > 0 {
                file.last_read = now;
                file.judge();
            }
        }
    }

    /// Finds the descriptors of new files at once, and of the others now and then.
    pub fn describe(&mut self, storage: &mut dyn Storage, searching: bool) {
        let matters = |file: &File| file.total.fetched > 0 && file.total.events() > 0;
        let is_new =
            |file: &File| file.fresh.events() > 0 && matches!(file.reach(), None | Some(Reach::Locked));
        let everything = self.describing.is_due() || (searching && self.describing.affords(0.002));
        let wanted = self.all.iter().filter(|(_, file)| matters(file) && (everything || is_new(file)));
        let wanted: Vec<FileId> = wanted.map(|(id, _)| *id).collect();
        if wanted.is_empty() || !(everything || self.describing.affords(0.02)) {
            return;
        }
        for info in self.describing.run(|| storage.describe(&wanted)) {
            let Some(file) = self.all.get_mut(&info.id) else { continue };
            if info.reach == Reach::Outside && file.total.fetched >= WORTH_MENTIONING {
                self.outside.add(&info);
            }
            // A closed file tells less than it did while open.
            let earlier = file.info.take().filter(|_| info.reach == Reach::Closed);
            file.was_open |= info.reach != Reach::Closed;
            file.stale = file.asked.is_some();
            file.info = Some(match earlier {
                Some(earlier) if earlier.reach != Reach::Outside => {
                    FileInfo { reach: Reach::Closed, ..earlier }
                }
                _ => info,
            });
        }
    }

    /// Sorts the files into streams, and says whether files that carry much of the reading changed theirs.
    pub fn assign(&mut self) -> bool {
        let mut busiest = BTreeMap::<StreamKey, u64>::new();
        for file in self.all.values() {
            if let (Some(manner), Some(disk)) =
                (file.manner, file.info.as_ref().and_then(|info| info.disk.clone()))
            {
                *busiest.entry(StreamKey { disk, manner }).or_default() += file.fresh.events();
            }
        }
        let (mut moved, mut all) = (0, 0);
        for file in self.all.values_mut().filter(|file| file.fresh.events() > 0) {
            let Some(info) =
                file.info.as_ref().filter(|info| ![Reach::Outside, Reach::Executable].contains(&info.reach))
            else {
                continue;
            };
            let Some(disk) = info.disk.clone() else { continue };
            // Too little is known of this file, so it goes with its busiest neighbours.
            let manner = file.manner.or(file.stream.as_ref().map(|key| key.manner)).unwrap_or_else(|| {
                let alike = busiest.iter().filter(|(key, events)| {
                    key.disk == disk && key.manner.access == file.access() && **events > 0
                });
                let alone = if file.evidence.covered() < 48 * file.evidence.jumps {
                    Pattern::Random
                } else {
                    Pattern::Scan
                };
                alike
                    .max_by_key(|(_, events)| **events)
                    .map_or(Manner { access: file.access(), pattern: alone }, |(key, _)| key.manner)
            });
            let key = StreamKey { disk, manner };
            all += file.fresh.fetched;
            if file.stream.as_ref().is_some_and(|old| *old != key) {
                moved += file.fresh.fetched;
            }
            file.stream = Some(key);
        }
        moved * 4 > all
    }

    /// Takes out the files that the job no longer reads.
    pub fn take_idle(&mut self) -> Vec<FileId> {
        let mut limit = IDLE;
        if self.all.len() > CROWD {
            let mut ages: Vec<Duration> = self.all.values().map(|file| file.last_read.elapsed()).collect();
            limit = (*ages.select_nth_unstable(CROWD * 9 / 10).1).clamp(Duration::from_secs(1), IDLE);
        }
        self.all.extract_if(|_, file| file.last_read.elapsed() > limit).map(|(id, _)| id).collect()
    }

    /// While the sensor was detached, nothing could be seen.
    pub fn excuse(&mut self, unwatched: Duration) {
        self.all.values_mut().for_each(|file| file.last_read += unwatched);
    }

    /// Whether a file has fetched enough for the summary to speak of it.
    pub fn is_notable(file: &File) -> bool {
        file.total.fetched >= WORTH_MENTIONING
    }
}
