//! What is remembered of one command. This is the stored format.

use std::fmt;

use serde::{Deserialize, Serialize};
use trimtab_host::storage::KiB;

use crate::live::readahead::features::Manner;
use crate::provenance::Origin;

pub const VERSION: u32 = 1;
/// Of streams, and of exports. The latest stay.
const MOST_ENTRIES: usize = 32;
const SIZES_KIB: std::ops::RangeInclusive<u32> = 4..=65536;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub version: u32,
    /// From a hash of the command's words, which are not stored.
    pub id: String,
    pub program: String,
    /// RFC 3339, in UTC.
    pub updated: String,
    pub readahead: Vec<Kept>,
    /// For mappings whose descriptor the job closes.
    pub launch: Option<Launch>,
    pub nfs: Vec<Rsize>,
}

/// A value that won its trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub device: String,
    #[serde(flatten)]
    pub manner: Manner,
    pub kib: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub device: String,
    pub kib: u32,
    pub source: Source,
    /// The model behind a guess, which counts only while the node trusts that model.
    #[serde(default)]
    pub guessed_by: Origin,
}

/// Where a launch-time value comes from, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Model,
    Given,
    Verified,
}

/// The model's choice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rsize {
    pub export: String,
    pub kib: u32,
}

impl Job {
    pub(crate) fn kept(&self, device: &str, manner: Manner) -> Option<KiB> {
        let found = self.readahead.iter().find(|kept| kept.device == device && kept.manner == manner);
        found.map(|kept| KiB(kept.kib))
    }

    /// `None` forgets the value.
    pub(crate) fn keep(&mut self, device: &str, manner: Manner, value: Option<KiB>) {
        self.readahead.retain(|kept| kept.device != device || kept.manner != manner);
        if let Some(KiB(kib)) = value.filter(|value| SIZES_KIB.contains(&value.0)) {
            self.readahead.insert(0, Kept { device: device.to_owned(), manner, kib });
            self.readahead.truncate(MOST_ENTRIES);
        }
    }

    /// The model's guess never replaces what a person chose or a trial showed on that device.
    pub(crate) fn launch_with(&mut self, new: Launch) {
        let stands =
            |old: &Launch| old.device == new.device && new.source == Source::Model && old.source > new.source;
        if SIZES_KIB.contains(&new.kib) && !self.launch.as_ref().is_some_and(stands) {
            self.launch = Some(new);
        }
    }

    pub(crate) fn rsize_for(&self, export: &str) -> Option<KiB> {
        self.nfs.iter().find(|known| known.export == export).map(|known| KiB(known.kib))
    }

    pub(crate) fn advise_rsize(&mut self, export: &str, size: KiB) {
        self.nfs.retain(|known| known.export != export);
        self.nfs.insert(0, Rsize { export: export.to_owned(), kib: size.0 });
        self.nfs.truncate(MOST_ENTRIES);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.readahead.is_empty() && self.launch.is_none() && self.nfs.is_empty()
    }

    /// Root acts on these numbers, and the file is the user's.
    pub(super) fn check(&self) -> Result<(), String> {
        let sizes = self.readahead.iter().map(|kept| kept.kib).chain(self.launch.iter().map(|one| one.kib));
        match sizes.chain(self.nfs.iter().map(|one| one.kib)).find(|kib| !SIZES_KIB.contains(kib)) {
            Some(kib) => Err(format!("{kib} KiB is outside {} to {}", SIZES_KIB.start(), SIZES_KIB.end())),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![format!("{}  {}  {}", self.id, self.updated, self.program)];
        let kept = |kept: &Kept| format!("readahead {} KiB for {} on {}", kept.kib, kept.manner, kept.device);
        lines.extend(self.readahead.iter().map(kept));
        lines.extend(self.launch.iter().map(|Launch { device, kib, source, .. }| {
            let source = match source {
                Source::Model => "the model's guess",
                Source::Given => "given with --readahead",
                Source::Verified => "verified",
            };
            format!("readahead {kib} KiB at launch ({source}) on {device}")
        }));
        let rsize = |one: &Rsize| format!("rsize {} KiB (the model's guess) for {}", one.kib, one.export);
        lines.extend(self.nfs.iter().map(rsize));
        let lines: Vec<String> = lines.iter().map(|line| line.replace(char::is_control, "?")).collect();
        out.write_str(&lines.join("\n  "))
    }
}
