//! Decodes one `.rst` file, as librastro writes it on a little-endian machine.

use std::io::{self, BufReader, Read};

const INIT: u16 = 0x3fff;
const STOP: u16 = 0x3ffe;
const TYPE_SHIFT: u32 = 18;
const HAS_TIME_BASE: u32 = 0x10000;
/// The first word of every file: an INIT with a time base, two u64 and a string.
pub(super) const MAGIC: [u8; 4] = [0x10, 0x44, 0xff, 0xff];
/// librastro's own bound on a record, which bounds its strings and its header.
const MAX_RECORD_BYTES: u64 = 1000;

/// A record with the fields that Akypuera uses.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    pub code: u16,
    /// Since 1970, by the host's clock.
    pub nanos: i64,
    pub ints: [Option<u32>; 2],
    pub long: Option<u64>,
}

#[derive(Default)]
pub(super) struct File {
    pub rank: u64,
    pub host: String,
    pub records: Vec<Record>,
    /// The byte at which a file without its STOP record ends.
    pub cut_at: Option<u64>,
}

struct Decoder<R> {
    source: BufReader<R>,
    offset: u64,
    record_start: u64,
    /// Seconds, and ticks in a second.
    base: (u64, u64),
    text: Vec<u8>,
}

pub(super) fn decode(source: impl Read) -> Result<File, String> {
    let source = BufReader::with_capacity(1 << 16, source);
    let mut decoder = Decoder { source, offset: 0, record_start: 0, base: (0, 0), text: Vec::new() };
    let mut file = match decoder.record() {
        Ok(Record { code: INIT, long: Some(rank), .. }) => {
            File { rank, host: String::from_utf8_lossy(&decoder.text).into_owned(), ..File::default() }
        }
        _ => {
            return Err("this is not a little-endian .rst file: it does not start with an INIT record".into());
        }
    };
    loop {
        match decoder.record() {
            Ok(Record { code: STOP, .. }) => return Ok(file),
            Ok(record) => file.records.push(record),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return Ok(File { cut_at: Some(decoder.record_start), ..file });
            }
            Err(error) => return Err(format!("in the record at byte {}: {error}", decoder.record_start)),
        }
    }
}

impl<R: Read> Decoder<R> {
    fn take<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        self.offset += N as u64;
        if self.offset - self.record_start > MAX_RECORD_BYTES {
            return Err(io::Error::other(format!("a record may have at most {MAX_RECORD_BYTES} bytes")));
        }
        Ok(bytes)
    }

    fn long(&mut self) -> io::Result<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn int(&mut self) -> io::Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn align(&mut self) -> io::Result<()> {
        while !self.offset.is_multiple_of(4) {
            self.take::<1>()?;
        }
        Ok(())
    }

    fn record(&mut self) -> io::Result<Record> {
        self.record_start = self.offset;
        let header = self.int()?;
        if header & HAS_TIME_BASE != 0 {
            self.base = (self.long()?, self.long()?);
        }
        let (ticks, (seconds, resolution)) = (self.long()?, self.base);
        let nanos = (u128::from(ticks) * 1_000_000_000)
            .checked_div(resolution.into())
            .and_then(|nanos| i64::try_from(nanos + u128::from(seconds) * 1_000_000_000).ok())
            .ok_or_else(|| io::Error::other("its time is out of range"))?;
        let mut record = Record { code: (header >> TYPE_SHIFT) as u16, nanos, ..Record::default() };

        let mut codes = Vec::new();
        let (mut word, mut count) = (header, 4);
        loop {
            codes.extend((0..count).rev().map(|at| (word >> (4 * at)) & 0xf).take_while(|&code| code != 0));
            if (word >> (4 * count)) & 0x2 != 0 {
                break;
            }
            (word, count) = (self.int()?, 7);
        }
        codes.into_iter().try_for_each(|code| self.field(code, &mut record))?;
        self.align()?;
        Ok(record)
    }

    fn field(&mut self, code: u32, record: &mut Record) -> io::Result<()> {
        match code {
            1 => {
                self.text.clear();
                while let [byte @ 1..=u8::MAX] = self.take()? {
                    self.text.push(byte);
                }
                self.align()
            }
            2 => self.take::<8>().map(drop),
            3 => self.take::<4>().map(drop),
            4 => self.long().map(|long| record.long = record.long.or(Some(long))),
            5 => self.take::<2>().map(drop),
            6 => self.take::<1>().map(drop),
            7 => self.int().map(|int| {
                if let Some(free) = record.ints.iter_mut().find(|slot| slot.is_none()) {
                    *free = Some(int);
                }
            }),
            _ => Err(io::Error::other(format!("{code} is no kind of field"))),
        }
    }
}
