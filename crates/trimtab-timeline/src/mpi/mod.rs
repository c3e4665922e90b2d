//! Turns the files of `trimtab trace record` into a timeline.
//!
//! Each rank's times are put on one axis (`clock`), sends are paired with receives (`matching`), what error
//! remains is removed so that no message arrives before it left (`causality`), and the result is drawn
//! (`convert`).

mod causality;
mod clock;
mod convert;
mod matching;
mod rank;
mod summary;

use std::path::Path;

use trimtab_mpi::reader::{self, RankFile, ReadError};

use crate::{Error, Input, Trace};
pub use clock::{Alignment, Clock};
use rank::Rank;
pub use summary::{JobSummary, RankSummary, Stop, overview};

/// A recorded folder, read.
#[derive(Debug)]
pub struct Recording {
    pub trace: Trace,
    pub jobs: Vec<JobSummary>,
}

/// One job's ranks, on the common axis and with their messages paired.
struct Job {
    ranks: Vec<Rank>,
    matched: matching::Matched,
    summary: JobSummary,
}

pub(crate) fn recognises(input: &Input) -> bool {
    input.is_folder() && is_recording(&input.path)
}

pub fn is_recording(folder: &Path) -> bool {
    reader::holds_trace(folder)
}

pub fn read(folder: &Path) -> Result<Recording, Error> {
    let jobs = reader::jobs(folder)?.iter().map(|files| read_job(files)).collect::<Result<Vec<_>, _>>()?;
    if jobs.is_empty() {
        return Err(Error::invalid(folder, "no MPI rank has left a trace here"));
    }
    let summaries = jobs.iter().map(|job| job.summary.clone()).collect();
    Ok(Recording { trace: convert::to_trace(jobs), jobs: summaries })
}

fn read_job(files: &[RankFile]) -> Result<Job, Error> {
    let clocks = clock::align(files);
    let mut ranks = files
        .iter()
        .zip(&clocks)
        .map(|(file, clock)| Rank::read(file, clock))
        .collect::<Result<Vec<_>, _>>()?;
    let mut matched = matching::pair(&mut ranks);
    let repair = causality::enforce(&mut ranks, &mut matched);
    let summary = JobSummary::new(files, &clocks, &ranks, &matched, repair);
    Ok(Job { ranks, matched, summary })
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Error {
        match error {
            ReadError::Io { path, source } => Error::Read { path, source },
            ReadError::Invalid { path, fault } => Error::Invalid { path, cause: fault.to_string() },
        }
    }
}

#[cfg(test)]
mod tests;
