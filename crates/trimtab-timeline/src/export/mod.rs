//! Formats that are written but never read.

pub mod csv;
pub mod dump;
mod number;
pub mod perfetto;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

/// Compresses what `write` writes.
pub fn gzip(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut encoder = GzEncoder::new(out, Compression::default());
    write(&mut encoder)?;
    encoder.finish()?.flush()
}
