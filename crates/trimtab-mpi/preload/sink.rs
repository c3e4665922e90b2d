//! A rank's trace file, written through a window that slides along it.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::shared::call::Call;
use crate::shared::format::{self, Ending, HEADER_BYTES, HOST_BYTES, OPEN_CALLS, RoundTrip, word};
use crate::sys::{self, Mapping, now_ns, warn};

/// All the memory that the records ever take. A multiple of every page size.
const WINDOW_BYTES: u64 = 1 << 20;

/// The file's header, which any thread may update.
#[derive(Clone, Copy)]
pub struct Header(&'static [AtomicU64]);

impl Header {
    #[inline]
    pub fn set(self, position: usize, value: u64) {
        // Release: whenever the rank is killed, what a word announces has been stored before it.
        self.0[position].store(value, Ordering::Release);
    }

    pub fn set_trip(self, position: usize, trip: RoundTrip) {
        for (offset, time) in [trip.asked_ns, trip.reference_ns, trip.answered_ns].into_iter().enumerate() {
            self.set(position + offset, time);
        }
    }

    /// Shows the call that a thread is in, so that a killed rank's trace says where it was stuck.
    #[inline]
    pub fn open_call(self, thread: u32, call: Call, start_ns: u64) {
        if (thread as usize) < OPEN_CALLS {
            self.set(word::OPEN_CALLS + 2 * thread as usize + 1, call.code());
            self.set(word::OPEN_CALLS + 2 * thread as usize, start_ns);
        }
    }

    #[inline]
    pub fn close_call(self, thread: u32) {
        if (thread as usize) < OPEN_CALLS {
            self.set(word::OPEN_CALLS + 2 * thread as usize, 0);
        }
    }

    fn describe(self, rank: u32, world_size: u32) {
        let mut host = fs::read("/proc/sys/kernel/hostname").unwrap_or_default().trim_ascii().to_vec();
        host.resize(HOST_BYTES, 0);
        for (offset, chunk) in host.as_chunks().0.iter().enumerate() {
            self.set(word::HOST + offset, u64::from_le_bytes(*chunk));
        }
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        self.set(word::LOCAL_TIME, now_ns());
        self.set(word::WALL_TIME, wall.as_nanos() as u64);
        self.set(word::RANK, rank.into());
        self.set(word::WORLD_SIZE, world_size.into());
        self.set(word::VERSION, format::VERSION);
        self.set(word::MAGIC, format::MAGIC);
    }
}

pub struct Sink {
    pub header: Header,
    file: File,
    rank: u32,
    /// `None` once the records have ended.
    window: Option<Mapping>,
    window_offset: u64,
    /// The end of the last whole record.
    size: u64,
    max_size: u64,
}

impl Sink {
    pub fn create(path: &Path, rank: u32, world_size: u32, max_size: u64) -> io::Result<Sink> {
        let size = HEADER_BYTES as u64;
        let max_size = max_size.min(sys::largest_file());
        if max_size < size {
            return Err(io::Error::other(format!("the size limit leaves {max_size} bytes for each rank")));
        }
        if path.exists() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        // The file gets its name only once it is usable, because the name tells other ranks to wait for this one.
        let draft = path.with_extension("new");
        let file = sys::create_new(&draft)?;
        let header = Mapping::new(&file, 0, HEADER_BYTES)
            .map(|mapping| Header(mapping.into_words()))
            .inspect(|header| header.describe(rank, world_size))
            .and_then(|header| fs::rename(&draft, path).map(|()| header))
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        let mut sink = Sink { header, file, rank, window: None, window_offset: 0, size, max_size };
        if let Err(error) = sink.slide_to(0) {
            sink.fail(&error);
        }
        Ok(sink)
    }

    pub fn is_open(&self) -> bool {
        self.window.is_some()
    }

    /// Appends whole records: all of them or, ending the trace, none.
    #[inline]
    pub fn append(&mut self, mut records: &[u8]) {
        let size = self.size + records.len() as u64;
        if size > self.max_size {
            return self.end(Ending::SizeLimit);
        }
        while let Some(window) = &mut self.window {
            let position = size - records.len() as u64 - self.window_offset;
            records = &records[window.write_at(position as usize, records)..];
            if records.is_empty() {
                self.size = size;
                return self.header.set(word::LENGTH, size - HEADER_BYTES as u64);
            }
            if let Err(error) = self.slide_to(self.window_offset + WINDOW_BYTES) {
                self.fail(&error);
            }
        }
    }

    #[cold]
    fn slide_to(&mut self, offset: u64) -> io::Result<()> {
        let length = WINDOW_BYTES.min(self.max_size - offset);
        self.window = Some(Mapping::new(&self.file, offset, length as usize)?);
        self.window_offset = offset;
        Ok(())
    }

    #[cold]
    fn fail(&mut self, error: &io::Error) {
        warn(format_args!("rank {} stops tracing and runs on: {error}", self.rank));
        self.close(Ending::WriteFailed);
    }

    /// Ends the records, unless they have ended already.
    #[cold]
    pub fn end(&mut self, ending: Ending) {
        if self.is_open() {
            self.close(ending);
        }
    }

    fn close(&mut self, ending: Ending) {
        self.window = None;
        self.header.set(word::ENDING, ending as u64);
        // If this fails the file keeps some padding, which readers ignore.
        let _ = self.file.set_len(self.size);
    }
}
