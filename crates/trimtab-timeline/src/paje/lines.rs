//! Cuts a stream into lines, and a line into words.

use std::borrow::Cow;
use std::io::{self, Read};

use super::{Fault, MAX_FIELDS, MAX_LINE_BYTES};

const BLOCK_BYTES: u64 = 1 << 17;

/// Reads text in blocks of whole lines, so that it is checked for UTF-8 in bulk and never copied.
pub(super) struct Blocks<R> {
    source: R,
    buffer: Vec<u8>,
    handed_out: usize,
    ended: bool,
    /// A compressed stream stopped short.
    pub truncated: bool,
}

impl<R: Read> Blocks<R> {
    pub fn new(source: R) -> Self {
        Blocks { source, buffer: Vec::new(), handed_out: 0, ended: false, truncated: false }
    }

    /// Only the last block, or one that ends in a line beyond the limit, lacks a final line end.
    pub fn next(&mut self) -> io::Result<Option<Cow<'_, str>>> {
        self.buffer.drain(..self.handed_out);
        self.handed_out = loop {
            let searched = self.buffer.len();
            if self.ended || searched > MAX_LINE_BYTES {
                break searched;
            }
            match self.source.by_ref().take(BLOCK_BYTES).read_to_end(&mut self.buffer) {
                Ok(count) => self.ended = count == 0,
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    (self.ended, self.truncated) = (true, true);
                }
                Err(error) => return Err(error),
            }
            if let Some(last) = memchr::memrchr(b'\n', &self.buffer[searched..]) {
                break searched + last + 1;
            }
        };
        let block = &self.buffer[..self.handed_out];
        // The strict check is many times faster on the usual, valid text.
        let text = str::from_utf8(block).map_or_else(|_| String::from_utf8_lossy(block), Cow::Borrowed);
        Ok((!block.is_empty()).then_some(text))
    }
}

/// Splits at blanks, up to any `#`. Double quotes hold a word together, and have no escapes.
pub(super) fn split<'a>(line: &'a str, words: &mut Vec<&'a str>) -> Result<(), Fault> {
    words.clear();
    let bytes = line.as_bytes();
    let mut at = 0;
    while let Some(&first) = bytes.get(at) {
        match first {
            b'#' => break,
            0 => {
                return Err(
                    "this is not Paje text: it holds a NUL byte, as UTF-16 and binary files do".into()
                );
            }
            ..=b' ' => at += 1,
            _ if words.len() > MAX_FIELDS => {
                return Err(format!("a line may have at most {MAX_FIELDS} fields"));
            }
            b'"' => {
                let length = memchr::memchr(b'"', &bytes[at + 1..]).ok_or("a quote is not closed")?;
                words.push(&line[at + 1..at + 1 + length]);
                at += length + 2;
            }
            _ => {
                let start = at;
                while bytes.get(at).is_some_and(|&byte| byte > b' ' && byte != b'#') {
                    at += 1;
                }
                words.push(&line[start..at]);
            }
        }
    }
    Ok(())
}
