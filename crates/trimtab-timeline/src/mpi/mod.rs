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

use crate::warnings::Warnings;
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

/// The MPI call that a state of any tracer stands for, in lower case and without its prefix.
pub(crate) fn call_name(state: &str) -> Option<String> {
    let (prefix, call) = state.split_once('_')?;
    ["MPI", "PMPI"].iter().any(|known| prefix.eq_ignore_ascii_case(known)).then(|| call.to_ascii_lowercase())
}

pub fn is_recording(folder: &Path) -> bool {
    reader::holds_trace(folder)
}

pub fn read(folder: &Path) -> Result<Recording, Error> {
    let (jobs, blanks) = reader::jobs_and_blanks(folder)?;
    let jobs = jobs.iter().map(|files| read_job(files)).collect::<Result<Vec<_>, _>>()?;
    if jobs.is_empty() {
        let no_files = || Error::invalid(folder, "no MPI rank has left a trace here");
        return Err(blanks.into_iter().next().map_or_else(no_files, Error::from));
    }
    let summaries = jobs.iter().map(|job| job.summary.clone()).collect();
    let mut warnings = Warnings::default();
    blanks.iter().for_each(|blank| warnings.add("files without a header", || format!("left out {blank}")));
    Ok(Recording { trace: convert::to_trace(jobs, warnings), jobs: summaries })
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
