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

/// Where the word that holds `at` ends: at a blank, a `#` or the end of the text.
#[inline]
fn word_end(text: &[u8], mut at: usize) -> usize {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    // Eight bytes at a time, the lowest flag marks the first byte below `$`.
    while let Some(eight) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let eight = u64::from_le_bytes(*eight);
        let flags = eight.wrapping_sub(EACH_BYTE * u64::from(b'$')) & !eight & (EACH_BYTE * 0x80);
        if flags != 0 {
            let skipped = flags.trailing_zeros() as usize / 8;
            at += skipped;
            if !matches!((eight >> (8 * skipped)) as u8, b'!' | b'"') {
                return at;
            }
            break;
        }
        at += 8;
    }
    while text.get(at).is_some_and(|&byte| byte > b' ' && byte != b'#') {
        at += 1;
    }
    at
}

/// Splits the first line of `text` at blanks, up to any `#`. Double quotes hold a word together, and have
/// no escapes.
#[inline]
pub(super) fn split<'a>(text: &'a str, words: &mut Vec<&'a str>) -> Result<(), Fault> {
    words.clear();
    let bytes = text.as_bytes();
    let mut at = 0;
    while let Some(&first) = bytes.get(at) {
        if first > b'#' || first == b'!' {
            let end = word_end(bytes, at);
            words.push(&text[at..end]);
            at = end + usize::from(bytes.get(end) == Some(&b' '));
        } else if first == b'\n' || first == b'#' {
            break;
        } else if first == b'"' {
            let end = memchr::memchr3(b'"', b'\n', 0, &bytes[at + 1..]).map(|length| at + 1 + length);
            let end = end.filter(|&end| bytes[end] == b'"').ok_or("a quote is not closed")?;
            words.push(&text[at + 1..end]);
            at = end + 1;
        } else if first == 0 {
            return Err("this is not Paje text: it holds a NUL byte, as UTF-16 and binary files do".into());
        } else {
            at += 1;
        }
    }
    Ok(())
}
