//! How complete and how exact a recording is.

use std::path::Path;

use serde::Serialize;
use trimtab_mpi::format::Ending;
use trimtab_mpi::reader::{self, RankFile};

use super::causality::Repair;
use super::clock::{self, Alignment, Clock};
use super::matching::{Matched, Stray};
use super::rank::Rank;
use crate::{Error, Seconds};

/// How many ranks a warning names.
const NAMED: usize = 8;

/// Why a rank's records end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Finalized,
    Unfinished,
    SizeLimit,
    WriteFailed,
    FileCut,
}

#[derive(Clone, Debug, Serialize)]
pub struct RankSummary {
    pub rank: u32,
    pub host: String,
    pub stop: Stop,
    pub record_bytes: u64,
    pub alignment: Alignment,
    pub offset_s: Option<f64>,
    pub error_bound_s: Option<f64>,
    pub drift_ppm: Option<f64>,
    pub drift_error_ppm: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct JobSummary {
    pub world_size: u32,
    /// The ranks that were traced.
    pub ranks: Vec<RankSummary>,
    pub matched_messages: usize,
    /// Sends to and receives from ranks that were not traced.
    pub with_untraced_ranks: usize,
    pub unmatched_sends: usize,
    pub unmatched_receives: usize,
    /// Receives that still came before their send after the clocks were corrected, and were moved.
    pub moved_receives: usize,
    pub largest_move_s: f64,
}

/// What the headers of a folder's files say, without the counts of messages. It is quick at any size.
pub fn overview(folder: &Path) -> Result<Vec<JobSummary>, Error> {
    Ok(reader::jobs(folder)?
        .iter()
        .map(|files| JobSummary::of_headers(files, &clock::align(files)))
        .collect())
}

impl RankSummary {
    fn new(file: &RankFile, clock: &Clock) -> RankSummary {
        let seconds = |nanos| Seconds::from_nanos(nanos).0;
        let (drift_ppm, drift_error_ppm) = clock.drift_ppm().unzip();
        RankSummary {
            rank: file.rank,
            host: file.host.clone(),
            stop: match file.ending {
                _ if file.is_cut => Stop::FileCut,
                Ending::Finalized => Stop::Finalized,
                Ending::Unfinished => Stop::Unfinished,
                Ending::SizeLimit => Stop::SizeLimit,
                Ending::WriteFailed => Stop::WriteFailed,
            },
            record_bytes: file.length,
            alignment: clock.alignment(),
            offset_s: clock.offset_ns().map(seconds),
            error_bound_s: clock.error_bound_ns().map(seconds),
            drift_ppm,
            drift_error_ppm,
        }
    }
}

impl JobSummary {
    fn of_headers(files: &[RankFile], clocks: &[Clock]) -> JobSummary {
        JobSummary {
            world_size: files.iter().map(|file| file.world_size).max().unwrap_or(0),
            ranks: files.iter().zip(clocks).map(|(file, clock)| RankSummary::new(file, clock)).collect(),
            ..JobSummary::default()
        }
    }

    pub(super) fn new(
        files: &[RankFile],
        clocks: &[Clock],
        ranks: &[Rank],
        matched: &Matched,
        repair: Repair,
    ) -> Self {
        let is_traced = |number| ranks.binary_search_by_key(&number, |rank| rank.number).is_ok();
        let between_traced = |strays: &[Stray]| {
            strays.iter().filter(|stray| is_traced(stray.channel.from) && is_traced(stray.channel.to)).count()
        };
        let (sends, receives) =
            (between_traced(&matched.stray_sends), between_traced(&matched.stray_receives));
        JobSummary {
            matched_messages: matched.messages.len(),
            with_untraced_ranks: matched.stray_sends.len() + matched.stray_receives.len() - sends - receives,
            unmatched_sends: sends,
            unmatched_receives: receives,
            moved_receives: repair.receives,
            largest_move_s: Seconds::from_nanos(repair.largest_ns).0,
            ..JobSummary::of_headers(files, clocks)
        }
    }

    /// The largest error bound of any rank's clock, if all are known.
    pub fn error_bound(&self) -> Option<Seconds> {
        self.ranks
            .iter()
            .try_fold(Seconds(0.0), |largest, rank| Some(largest.max(Seconds(rank.error_bound_s?))))
    }

    /// What the recording lacks.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.ranks.len() < self.world_size as usize {
            warnings.push(format!("only {} of {} ranks were traced", self.ranks.len(), self.world_size));
        }
        let mut about = |what: &str, applies: &dyn Fn(&RankSummary) -> bool| {
            let ranks: Vec<u32> =
                self.ranks.iter().filter(|rank| applies(rank)).map(|rank| rank.rank).collect();
            warnings.extend((!ranks.is_empty()).then(|| format!("{}: {what}", listed(&ranks))));
        };
        for (stop, what) in [
            (Stop::Unfinished, "the trace ends before MPI_Finalize"),
            (Stop::SizeLimit, "the trace ends at the size limit; raise --max-size"),
            (Stop::WriteFailed, "the trace ends where the file could not grow"),
            (Stop::FileCut, "the file is cut short"),
        ] {
            about(what, &|rank| rank.stop == stop);
        }
        about("aligned by wall clock only, with no known error bound", &|rank| {
            rank.alignment == Alignment::WallClock
        });
        if self.unmatched_sends + self.unmatched_receives > 0 {
            let (sends, receives) = (self.unmatched_sends, self.unmatched_receives);
            warnings.push(format!("messages with no other end: {sends} sent, {receives} received"));
        }
        warnings
    }
}

fn listed(ranks: &[u32]) -> String {
    let named: Vec<String> = ranks.iter().take(NAMED).map(u32::to_string).collect();
    match ranks.len() {
        1 => format!("rank {}", named[0]),
        ..=NAMED => format!("ranks {}", named.join(", ")),
        count => format!("ranks {} and {} more", named.join(", "), count - NAMED),
    }
}
