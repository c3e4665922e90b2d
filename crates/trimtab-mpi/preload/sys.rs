//! The little that the tracer needs from the C library.

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr;
use std::sync::atomic::AtomicU64;

const CLOCK_MONOTONIC: c_int = 1;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const RLIMIT_FSIZE: c_int = 1;

unsafe extern "C" {
    safe fn clock_gettime(clock: c_int, seconds_and_nanoseconds: &mut [i64; 2]) -> c_int;
    safe fn getrlimit(resource: c_int, soft_and_hard: &mut [u64; 2]) -> c_int;
    safe fn posix_fallocate(fd: c_int, offset: u64, length: u64) -> c_int;
    fn mmap(at: *mut c_void, length: usize, prot: c_int, flags: c_int, fd: c_int, offset: u64)
    -> *mut c_void;
    fn munmap(at: *mut c_void, length: usize) -> c_int;
}

#[inline]
pub fn now_ns() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

pub fn warn(message: impl Display) {
    // One write, so that the lines of several ranks do not mix. With stderr gone there is nobody to tell.
    let _ = io::stderr().write_all(format!("trimtab: {message}\n").as_bytes());
}

/// The size past which writing a file would kill the process (`ulimit -f`).
pub fn largest_file() -> u64 {
    let mut limits = [u64::MAX; 2];
    getrlimit(RLIMIT_FSIZE, &mut limits);
    limits[0]
}

/// Creates a file that can be mapped, and fails if it exists.
pub fn create_new(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).open(path)
}

/// A writable view of part of a file. What is stored in it outlives the process, however that ends.
pub struct Mapping {
    start: *mut u8,
    length: usize,
}

// SAFETY: the mapping is owned like a box, and belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    pub fn new(file: &File, offset: u64, length: usize) -> io::Result<Mapping> {
        // With the blocks reserved, a full disk is an error here rather than a SIGBUS in the program.
        loop {
            match posix_fallocate(file.as_raw_fd(), offset, length as u64) {
                0 => break,
                code if io::Error::from_raw_os_error(code).kind() == io::ErrorKind::Interrupted => {}
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
        // SAFETY: the kernel picks a free address, so no memory in use is touched.
        let start =
            unsafe { mmap(ptr::null_mut(), length, PROT_READ_WRITE, MAP_SHARED, file.as_raw_fd(), offset) };
        if start as isize == -1 {
            Err(io::Error::last_os_error())
        } else {
            Ok(Mapping { start: start.cast(), length })
        }
    }

    /// Copies as much of `bytes` as fits at `position`, and says how much that was.
    #[inline]
    pub fn write_at(&mut self, position: usize, bytes: &[u8]) -> usize {
        let position = position.min(self.length);
        let count = bytes.len().min(self.length - position);
        // SAFETY: the range lies inside the mapping, into which no reference exists.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.start.add(position), count) };
        count
    }

    /// Keeps the mapping for the life of the process, as words that any thread may store to.
    pub fn into_words(self) -> &'static [AtomicU64] {
        let mapping = std::mem::ManuallyDrop::new(self);
        // SAFETY: the memory is page-aligned, is never unmapped, and any bits are a valid word.
        unsafe { std::slice::from_raw_parts(mapping.start.cast(), mapping.length / 8) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that mmap gave, and nothing refers to it any more.
        unsafe { munmap(self.start.cast(), self.length) };
    }
}
