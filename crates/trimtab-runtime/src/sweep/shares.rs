//! A sweep in shares, as for the tasks of a job array. They meet only in a folder.
//!
//! `shares.json` says what the whole sweep is, and is a stored format. A share writes `share-K.NODE.csv`, so one
//! that is run again on another node goes on in another file, which has its own runs at race.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use trimtab_host::At;
use trimtab_learn::sweep::{Point, Sweep, Workload};
use trimtab_learn::table::{MAX_BYTES, Table};

use super::SweepError;

const OUTLINE: &str = "shares.json";
const VERSION: u32 = 1;
const MOST_SHARES: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// From 1.
    number: usize,
    of: usize,
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Share, String> {
        let numbers =
            text.split_once('/').and_then(|(k, n)| k.trim().parse().ok().zip(n.trim().parse().ok()));
        match numbers {
            Some((number, of)) if (1..=of).contains(&number) && of <= MOST_SHARES => Ok(Share { number, of }),
            _ => Err(format!("give K/N, such as 3/8, with K from 1 to N and N up to {MOST_SHARES}")),
        }
    }
}

/// What all the shares must agree on.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Outline {
    version: u32,
    pub shares: usize,
    pub repeats: usize,
    base_watts: f64,
    pub workloads: Vec<String>,
    /// Each workload's words, and then the `--prepare` command.
    commands: Vec<String>,
    pub knobs: Vec<String>,
    /// Race, and then those that are dealt out in turn.
    pub settings: Vec<Vec<f64>>,
}

fn refused(path: &Path, problem: impl std::fmt::Display) -> SweepError {
    SweepError::Unavailable(format!("{}: {problem}", path.display()))
}

fn read_bounded(path: &Path) -> Result<Vec<u8>, SweepError> {
    let found = fs::metadata(path).at(path)?;
    if !found.is_file() || found.len() > MAX_BYTES as u64 {
        return Err(refused(path, format_args!("this is no plain file of at most {} MiB", MAX_BYTES >> 20)));
    }
    Ok(fs::read(path).at(path)?)
}

/// A file that takes its name once it is whole.
pub(super) fn draft_in(folder: &Path) -> Result<tempfile::NamedTempFile, SweepError> {
    Ok(tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder).at(folder)?)
}

impl Outline {
    pub fn new(plan: &super::Plan, share: Share, knobs: &[String], settings: Vec<Vec<f64>>) -> Outline {
        // Nodes may have a program at different paths.
        let words = |workload: &super::Workload| {
            let program = Path::new(&workload.program).file_name().unwrap_or_default();
            format!("{} {}", program.display(), workload.arguments.join(" ".as_ref()).display())
        };
        Outline {
            version: VERSION,
            shares: share.of,
            repeats: plan.repeats,
            base_watts: plan.base_watts,
            workloads: plan.workloads.iter().map(|workload| workload.name.clone()).collect(),
            commands: plan.workloads.iter().map(words).chain(plan.prepare.clone()).collect(),
            knobs: knobs.to_vec(),
            settings,
        }
    }

    pub fn read(folder: &Path) -> Result<Outline, SweepError> {
        let path = folder.join(OUTLINE);
        let bytes = read_bounded(&path)?;
        let json: serde_json::Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|cause| refused(&path, cause))?;
        if json["version"].as_u64() > Some(VERSION.into()) {
            return Err(refused(&path, "this format needs a newer trimtab"));
        }
        let outline: Outline = serde_json::from_value(json).map_err(|cause| refused(&path, cause))?;
        let is_sound = (1..=MOST_SHARES).contains(&outline.shares)
            && outline.repeats <= u16::MAX.into()
            && !outline.settings.is_empty()
            && outline.settings.iter().all(|values| values.len() == outline.knobs.len());
        if is_sound {
            Ok(outline)
        } else {
            Err(refused(&path, "its shares, knobs and settings do not agree"))
        }
    }

    /// The first share writes it, and the others are held to it.
    fn agree(&self, folder: &Path) -> Result<(), SweepError> {
        let path = folder.join(OUTLINE);
        fs::create_dir_all(folder).at(folder)?;
        let mut draft = draft_in(folder)?;
        writeln!(draft, "{}", serde_json::to_string(self).at(&path)?).at(&path)?;
        draft.as_file().sync_all().at(&path)?;
        let first = match draft.persist_noclobber(&path).map_err(|failed| failed.error) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Outline::read(folder)?,
            written => return Ok(written.map(drop).at(&path)?),
        };
        let difference = [
            (first.shares != self.shares, "another number of shares"),
            (first.repeats != self.repeats, "another --repeats"),
            ((first.base_watts - self.base_watts).abs() > 1e-6, "another --base-power"),
            (first.workloads != self.workloads, "other workloads"),
            (first.commands != self.commands, "other commands, or another --rounds or --prepare"),
            (first.knobs != self.knobs, "other knobs than this node offers"),
            (first.settings != self.settings, "other settings than this node offers"),
        ];
        match difference.into_iter().find(|(differs, _)| *differs) {
            Some((_, what)) => Err(refused(
                folder,
                format_args!(
                    "its sweep has {what}; every share needs the same command, on whole nodes of one kind"
                ),
            )),
            None => Ok(()),
        }
    }

    pub fn race(&self) -> &[f64] {
        &self.settings[0]
    }

    pub fn dealt_to(&self, share: usize) -> impl Iterator<Item = &Vec<f64>> {
        self.settings.iter().skip(share).step_by(self.shares)
    }
}

/// What one share has measured on one node.
pub(super) struct Part {
    pub share: usize,
    pub node: String,
    pub sweep: Sweep,
    /// Where each of the file's knobs stands in the outline.
    places: Vec<usize>,
}

impl Part {
    /// Those of the folder that have a run, for the shares that are `wanted`.
    pub fn all(
        folder: &Path,
        outline: &Outline,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<Part>, SweepError> {
        let mut paths: Vec<PathBuf> =
            fs::read_dir(folder).at(folder)?.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        let mut parts = Vec::new();
        for path in &paths {
            let named = || {
                let name = path.file_name()?.to_str()?.strip_prefix("share-")?.strip_suffix(".csv")?;
                let (share, node) = name.split_once('.')?;
                Some((share.parse().ok().filter(|share| wanted(*share))?, node.to_owned()))
            };
            let Some((share, node)) = named() else { continue };
            let Some(sweep) = whole_rows(path)? else { continue };
            let place = |knob: &String| outline.knobs.iter().position(|known| known == knob);
            let places = sweep.knobs.iter().map(place).collect::<Option<Vec<_>>>();
            let places = places.filter(|places| places.len() == outline.knobs.len());
            let places =
                places.ok_or_else(|| refused(path, format_args!("its knobs are not those of {OUTLINE}")))?;
            parts.push(Part { share, node, sweep, places });
        }
        Ok(parts)
    }

    pub fn workload(&self, name: &str) -> Option<&Workload> {
        let name = name.to_lowercase();
        self.sweep.workloads.iter().find(|workload| workload.name.to_lowercase() == name)
    }

    pub fn at(&self, workload: &str, values: &[f64]) -> Option<&Point> {
        self.workload(workload)?.at(&self.places.iter().map(|place| values[*place]).collect::<Vec<_>>())
    }
}

/// A task that was lost may have left nothing, a header alone, or half a row at the end.
fn whole_rows(path: &Path) -> Result<Option<Sweep>, SweepError> {
    let bytes = read_bounded(path)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let mut lines: Vec<&str> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    let commas = |line: &str| line.matches(',').count();
    let wanted = lines.first().map_or(0, |header| commas(header));
    lines.pop_if(|last| !text.ends_with(['\n', '\r']) && (commas(last) < wanted || last.ends_with(',')));
    if lines.len() < 2 {
        return Ok(None);
    }
    let read = Table::parse(&path.display().to_string(), lines.join("\n").as_bytes());
    Ok(Some(read.and_then(|table| Sweep::from_tables(&[table], &[]))?))
}

/// One share's place in the folder.
pub(super) struct Portion {
    outline: Outline,
    share: usize,
    node: String,
    parts: Vec<Part>,
    pub file: PathBuf,
}

impl Portion {
    pub fn take(folder: &Path, share: Share, outline: Outline) -> Result<Portion, SweepError> {
        outline.agree(folder)?;
        let (share, node) = (share.number, crate::node_name());
        let parts = Part::all(folder, &outline, |other| other == share)?;
        Ok(Portion { file: folder.join(format!("share-{share}.{node}.csv")), outline, share, node, parts })
    }

    pub fn includes(&self, values: &[f64]) -> bool {
        values == self.outline.race() || self.outline.dealt_to(self.share).any(|own| own == values)
    }

    /// The runs that this node is spared. Race is run on every node that has anything else to do.
    pub fn done_elsewhere(&self, workload: &str, values: &[f64]) -> usize {
        let runs = |part: &Part, values: &[f64]| part.at(workload, values).map_or(0, |point| point.repeats);
        if values != self.outline.race() {
            return self
                .parts
                .iter()
                .filter(|part| part.node != self.node)
                .map(|part| runs(part, values))
                .sum();
        }
        let is_done = |values: &Vec<f64>| {
            self.parts.iter().map(|part| runs(part, values)).sum::<usize>() >= self.outline.repeats
        };
        if self.outline.dealt_to(self.share).all(is_done) { self.outline.repeats } else { 0 }
    }
}
