//! Reads the files of a recorded folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::call::Call;
use crate::format::{self, Codec, Ending, HEADER_BYTES, HEADER_WORDS, HOST_BYTES, Record, RoundTrip, word};

/// Times past this (the year 2116 on the wall clock) are damage. Below it, sums of two cannot overflow.
pub const LATEST_NS: u64 = 1 << 62;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{}: {fault}", path.display())]
    Invalid { path: PathBuf, fault: Fault },
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it has no header, as when its rank died at once or a copy was cut short")]
    Blank,
    #[error("this is not a rank's trace")]
    NotATrace,
    #[error("its format has version {0}, and this trimtab reads version {known}", known = format::VERSION)]
    Version(u64),
    #[error("damaged at byte {0}")]
    Damaged(usize),
}

impl Fault {
    fn of(self, path: &Path) -> ReadError {
        ReadError::Invalid { path: path.to_owned(), fault: self }
    }
}

/// A call that had not returned when its rank stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenCall {
    pub thread: u32,
    pub call: Call,
    pub start_ns: u64,
}

/// One rank's file, with its header read.
#[derive(Clone, Debug)]
pub struct RankFile {
    pub path: PathBuf,
    pub rank: u32,
    pub world_size: u32,
    pub host: String,
    pub ending: Ending,
    /// The bytes of records that the rank wrote.
    pub length: u64,
    /// Whether the file is shorter than that, as after an interrupted copy.
    pub is_cut: bool,
    /// One instant, on the rank's clock and on the wall clock.
    pub local_ns: u64,
    pub wall_ns: u64,
    /// The rank whose clock the trips read. That rank names itself and has no trips.
    pub reference: Option<u32>,
    pub first_trip: Option<RoundTrip>,
    pub last_trip: Option<RoundTrip>,
    pub open_calls: Vec<OpenCall>,
}

/// The ranks of each job in a folder, in order of rank, and the jobs in the order they started. The folder may
/// also be that of one job.
pub fn jobs(folder: &Path) -> Result<Vec<Vec<RankFile>>, ReadError> {
    jobs_and_blanks(folder).map(|(jobs, _)| jobs)
}

/// The [`jobs`], and why each file that is [`Fault::Blank`] was left out of them.
pub fn jobs_and_blanks(folder: &Path) -> Result<(Vec<Vec<RankFile>>, Vec<ReadError>), ReadError> {
    let (mut jobs, mut blanks) = (Vec::new(), Vec::new());
    for job in job_folders(folder)? {
        let mut ranks = Vec::new();
        for path in rank_files(&job)? {
            match RankFile::open(&path) {
                Err(blank @ ReadError::Invalid { fault: Fault::Blank, .. }) => blanks.push(blank),
                file => ranks.push(file?),
            }
        }
        ranks.sort_by_key(|file| file.rank);
        ranks.dedup_by_key(|file| file.rank);
        jobs.extend((!ranks.is_empty()).then_some(ranks));
    }
    jobs.sort_by_key(|ranks| ranks.iter().map(|file| file.wall_ns).min());
    Ok((jobs, blanks))
}

/// Whether any rank has left a file in the folder.
pub fn holds_trace(folder: &Path) -> bool {
    let has_ranks = |job: &PathBuf| rank_files(job).is_ok_and(|files| !files.is_empty());
    job_folders(folder).is_ok_and(|jobs| jobs.iter().any(has_ranks))
}

fn job_folders(folder: &Path) -> Result<Vec<PathBuf>, ReadError> {
    let mut folders = entries(folder, |name| name.starts_with(format::JOB_PREFIX))?;
    folders.retain(|path| path.is_dir());
    folders.push(folder.to_owned());
    Ok(folders)
}

fn rank_files(job: &Path) -> Result<Vec<PathBuf>, ReadError> {
    entries(job, |name| {
        name.starts_with(format::RANK_PREFIX) && name.trim_end_matches(".gz").ends_with(format::TRACE_SUFFIX)
    })
}

fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

/// Copies up to `limit` bytes of what a file holds, and says whether it had so many.
fn copy(path: &Path, limit: u64, out: &mut impl io::Write) -> Result<bool, ReadError> {
    let copied = File::open(path).and_then(|file| match is_gzipped(path) {
        true => io::copy(&mut MultiGzDecoder::new(file).take(limit), out),
        false => io::copy(&mut file.take(limit), out),
    });
    match copied {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        Err(source) => Err(ReadError::Io { path: path.to_owned(), source }),
        Ok(count) => Ok(count == limit),
    }
}

fn entries(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>, ReadError> {
    let failed = |source| ReadError::Io { path: folder.to_owned(), source };
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        if entry.file_name().to_str().is_some_and(&is_wanted) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

impl RankFile {
    pub fn open(path: &Path) -> Result<RankFile, ReadError> {
        let failed = |source| ReadError::Io { path: path.to_owned(), source };
        let mut bytes = [[0; 8]; HEADER_WORDS];
        // After a crash, a file system may give zeros for what it had not yet written.
        if !copy(path, HEADER_BYTES as u64, &mut bytes.as_flattened_mut())? || bytes == [[0; 8]; HEADER_WORDS]
        {
            return Err(Fault::Blank.of(path));
        }
        let words = bytes.map(u64::from_le_bytes);
        if words[word::MAGIC] != format::MAGIC {
            return Err(Fault::NotATrace.of(path));
        }
        if words[word::VERSION] != format::VERSION {
            return Err(Fault::Version(words[word::VERSION]).of(path));
        }
        let damaged = |position: usize| Fault::Damaged(position * 8).of(path);
        let below = |position: usize, limit: u64| {
            Some(words[position]).filter(|&value| value < limit).ok_or_else(|| damaged(position))
        };
        let time = |position| below(position, LATEST_NS);
        let trip = |at| -> Result<_, ReadError> {
            let trip =
                RoundTrip { asked_ns: time(at)?, reference_ns: time(at + 1)?, answered_ns: time(at + 2)? };
            Ok((trip.answered_ns != 0).then_some(trip))
        };
        let ending = [Ending::Unfinished, Ending::Finalized, Ending::SizeLimit, Ending::WriteFailed]
            .into_iter()
            .find(|&ending| ending as u64 == words[word::ENDING])
            .ok_or_else(|| damaged(word::ENDING))?;
        let mut open_calls = Vec::new();
        for thread in (0..format::OPEN_CALLS).filter(|_| ending == Ending::Unfinished) {
            let at = word::OPEN_CALLS + 2 * thread;
            let call = Call::from_code(words[at + 1]).ok_or_else(|| damaged(at + 1))?;
            let start_ns = time(at)?;
            open_calls.extend((start_ns != 0).then_some(OpenCall { thread: thread as u32, call, start_ns }));
        }
        let world_size = below(word::WORLD_SIZE, 1 << 31)?;
        let length = below(word::LENGTH, 1 << 62)?;
        let host = String::from_utf8_lossy(&bytes[word::HOST..].as_flattened()[..HOST_BYTES]);
        let size = HEADER_BYTES as u64 + length;
        let is_whole = match is_gzipped(path) {
            true => copy(path, size, &mut io::sink())?,
            false => fs::metadata(path).map_err(failed)?.len() >= size,
        };
        Ok(RankFile {
            path: path.to_owned(),
            rank: below(word::RANK, world_size)? as u32,
            world_size: world_size as u32,
            host: host.trim_end_matches('\0').to_owned(),
            ending,
            length,
            is_cut: !is_whole,
            local_ns: time(word::LOCAL_TIME)?,
            wall_ns: time(word::WALL_TIME)?,
            reference: (below(word::REFERENCE, world_size + 1)? as u32).checked_sub(1),
            first_trip: trip(word::FIRST_TRIP)?,
            last_trip: trip(word::LAST_TRIP)?,
            open_calls,
        })
    }

    /// Gives each record to `visit`. A record's communicator has been introduced before it, its peer is in the
    /// job, and its times are below [`LATEST_NS`]. A file that [`is_cut`](Self::is_cut) gives its whole records.
    pub fn for_each(&self, mut visit: impl FnMut(Record)) -> Result<(), ReadError> {
        let mut bytes = Vec::new();
        copy(&self.path, HEADER_BYTES as u64 + self.length, &mut bytes)?;
        let mut rest = bytes.get(HEADER_BYTES..).unwrap_or_default();
        let (mut codec, mut communicators) = (Codec::default(), 0_u64);
        while !rest.is_empty() {
            let offset = bytes.len() - rest.len();
            match codec.decode(&mut rest) {
                Some(record) if self.is_sound(record, communicators) => {
                    communicators += u64::from(matches!(record, Record::Communicator(_)));
                    visit(record);
                }
                None if self.is_cut && rest.is_empty() => {}
                _ => return Err(Fault::Damaged(offset).of(&self.path)),
            }
        }
        Ok(())
    }

    fn is_sound(&self, record: Record, communicators: u64) -> bool {
        match record {
            Record::Call { end_ns, .. } => end_ns < LATEST_NS,
            Record::Thread(_) | Record::Communicator(_) => true,
            Record::Sent { envelope, .. }
            | Record::Received { envelope, .. }
            | Record::Abandoned { envelope, .. } => {
                u64::from(envelope.comm) < communicators && envelope.peer < self.world_size
            }
            Record::Collective { comm, .. } => u64::from(comm) < communicators,
        }
    }
}
