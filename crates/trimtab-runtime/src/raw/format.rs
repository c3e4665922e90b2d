//! The file: a header, then records of 40 bytes, all little-endian. docs/kernel.md gives the fields.

use std::fs::{File, OpenOptions};
use std::io::{BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use trimtab_host::At;
use trimtab_host::storage::page_bytes;
use trimtab_host::storage::raw::Event;

use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"TRIMRAW\n";
const VERSION: u32 = 1;
const LONGEST_NAME: usize = 4096;
const RECORD_BYTES: usize = 40;
/// Kinds of record that are no events.
const DROPPED: u32 = 100;
const END: u32 = 101;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record {
    Event(Event),
    /// Events were lost between these times.
    Dropped {
        from_ns: u64,
        to_ns: u64,
        count: u32,
    },
    /// Absent if the collector was cut short.
    End {
        time_ns: u64,
    },
}

impl Record {
    pub fn write(self, bytes: &mut Vec<u8>) {
        let blank = Event::default();
        let event = match self {
            Record::Event(event) => event,
            Record::Dropped { from_ns, to_ns, count } => {
                Event { time_ns: to_ns, inode: from_ns, pages: count, kind: DROPPED, ..blank }
            }
            Record::End { time_ns } => Event { time_ns, kind: END, ..blank },
        };
        for long in [event.time_ns, event.inode] {
            bytes.extend_from_slice(&long.to_le_bytes());
        }
        for word in [event.device, event.thread, event.first_page, event.pages, event.file_pages, event.kind]
        {
            bytes.extend_from_slice(&word.to_le_bytes());
        }
    }

    fn parse(bytes: &[u8; RECORD_BYTES]) -> Option<Record> {
        let (longs, words) = (bytes.as_chunks::<8>().0, bytes.as_chunks::<4>().0);
        let [time_ns, inode] = [0, 1].map(|at| u64::from_le_bytes(longs[at]));
        let [device, thread, first_page, pages, file_pages, kind] =
            [4, 5, 6, 7, 8, 9].map(|at| u32::from_le_bytes(words[at]));
        Some(match kind {
            ..=Event::DIRTIED => {
                Record::Event(Event { time_ns, inode, device, thread, first_page, pages, file_pages, kind })
            }
            DROPPED => Record::Dropped { from_ns: inode, to_ns: time_ns, count: pages },
            END => Record::End { time_ns },
            _ => return None,
        })
    }
}

pub fn header(workload: &str) -> Vec<u8> {
    let name = &workload[..workload.floor_char_boundary(LONGEST_NAME)];
    let words = [VERSION, page_bytes() as u32, name.len() as u32].map(u32::to_le_bytes);
    [&MAGIC[..], words.as_flattened(), name.as_bytes()].concat()
}

/// A pipe is never looked into, since that would use up its start.
pub fn is_raw(path: &Path) -> bool {
    let mut magic = [0; MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *MAGIC
}

pub fn check_usable(path: &Path) -> Result<()> {
    match path.metadata() {
        Ok(found) if !found.is_file() || found.len() > 0 => {
            Err(Error::Refused(format!("--raw {}: it exists; name a new file for each run", path.display())))
        }
        _ => Ok(()),
    }
}

/// Only its owner may read it: which pages a job touched, and when, says much about its input.
pub fn create(path: &Path) -> Result<File> {
    check_usable(path)?;
    Ok(OpenOptions::new().append(true).create(true).mode(0o600).open(path).at(path)?)
}

pub struct Reader {
    pub workload: String,
    path: PathBuf,
    file: BufReader<File>,
    records: u64,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Reader> {
        let file = BufReader::new(File::open(path).at(path)?);
        let mut reader = Reader { workload: String::new(), path: path.to_owned(), file, records: 0 };
        let mut head = [0; 20];
        if !reader.fill(&mut head)? || !head.starts_with(MAGIC) {
            return Err(reader.refusal("it is not a file from `trimtab run --raw`"));
        }
        let [version, length] = [2, 4].map(|at| u32::from_le_bytes(head.as_chunks::<4>().0[at]));
        if version != VERSION {
            return Err(reader.refusal(&format!("format {version} needs a newer trimtab")));
        }
        let mut name = vec![0; (length as usize).min(LONGEST_NAME)];
        if length as usize > LONGEST_NAME || !reader.fill(&mut name)? {
            return Err(reader.refusal("its header is damaged"));
        }
        reader.workload = String::from_utf8_lossy(&name).into_owned();
        Ok(reader)
    }

    /// `None` at the end of the file, even within a record.
    pub fn next_record(&mut self) -> Result<Option<Record>> {
        let mut bytes = [0; RECORD_BYTES];
        if !self.fill(&mut bytes)? {
            return Ok(None);
        }
        self.records += 1;
        let damaged = || self.refusal(&format!("record {} is damaged", self.records));
        Record::parse(&bytes).ok_or_else(damaged).map(Some)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<bool> {
        match self.file.read_exact(bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
            read => Ok(read.at(&self.path).map(|()| true)?),
        }
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::Refused(format!("{}: {cause}", self.path.display()))
    }
}
