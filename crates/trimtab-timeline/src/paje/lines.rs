//! Cuts a stream into lines, and a line into words.

use std::borrow::Cow;
use std::io::{self, Read};

use super::{Fault, MAX_LINE_BYTES};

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

/// A line that has been split.
#[derive(Clone, Copy)]
pub(super) struct Line {
    /// In bytes, without the line feed.
    pub length: usize,
    /// Its last word is a quote that runs to the end of the line.
    pub has_open_quote: bool,
}

/// Splits the first line of `text` at blanks, up to any `#`. Double quotes hold a word together, and have
/// no escapes.
#[inline(always)]
pub(super) fn split<'a>(text: &'a str, words: &mut Vec<&'a str>) -> Result<Line, Fault> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    const HIGH_BITS: u64 = EACH_BYTE * 0x80;
    words.clear();
    let mut start = 0;
    // Eight bytes at a time, for as long as the only ones below `$` are blanks.
    for (chunk, eight) in text.as_bytes().as_chunks().0.iter().enumerate() {
        let eight = u64::from_le_bytes(*eight);
        let mut flags = !(((eight & !HIGH_BITS) + EACH_BYTE * u64::from(0x80 - b'$')) | eight) & HIGH_BITS;
        while flags != 0 {
            let bit = flags.trailing_zeros() & !7;
            let (at, byte) = (8 * chunk + bit as usize / 8, (eight >> bit) as u8);
            if byte != b' ' && !matches!(byte, b'\n' | b'\t' | b'\r') {
                return split_from(text, start, words);
            }
            if start < at {
                words.push(&text[start..at]);
            }
            if byte == b'\n' {
                return Ok(Line { length: at, has_open_quote: false });
            }
            (start, flags) = (at + 1, flags & (flags - 1));
        }
    }
    split_from(text, start, words)
}

/// Goes on from the start of a word, a byte at a time.
fn split_from<'a>(text: &'a str, mut at: usize, words: &mut Vec<&'a str>) -> Result<Line, Fault> {
    const BINARY: &str = "this is not Paje text: it holds a NUL byte, as UTF-16 and binary files do";
    let length = memchr::memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |rest| at + rest);
    let (bytes, mut has_open_quote) = (&text.as_bytes()[..length], false);
    while let Some(&first) = bytes.get(at) {
        match first {
            0 => return Err(BINARY.into()),
            b'#' => break,
            b'"' => {
                let end = memchr::memchr2(b'"', 0, &bytes[at + 1..]).map_or(length, |rest| at + 1 + rest);
                if bytes.get(end) == Some(&0) {
                    return Err(BINARY.into());
                }
                has_open_quote = end == length;
                let word = &text[at + 1..end];
                words.push(if has_open_quote { word.trim_end_matches('\r') } else { word });
                at = end + 1;
            }
            1..=b' ' => at += 1,
            _ => {
                let rest = bytes[at..].iter().position(|&byte| byte <= b' ' || byte == b'#');
                let end = rest.map_or(length, |rest| at + rest);
                words.push(&text[at..end]);
                at = end;
            }
        }
    }
    Ok(Line { length, has_open_quote })
}
