//! Reads measurements: rows of `op,bytes,start_s,duration_s`, or a trace.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use serde::{Deserialize, Serialize};

use super::columns::{Cells, Columns, LAYOUT};
use super::{Error, Operation, Sample, Samples, recorded};

/// The first line of a file from `trimtab net calibrate`, before its version.
pub const STAMP: &str = "# trimtab calibration, version ";
pub const VERSION: &str = "1";
pub const MAX_DURATION_S: f64 = 1e6;
const MAX_ROWS: u64 = 50_000_000;
const MAX_LINE_BYTES: u64 = 64 << 10;
/// So many lines before the first measurement may be a title or a header.
const MAX_PREAMBLE: u64 = 10;

/// What a row measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Row {
    Send,
    Isend,
    /// Straight after a `Send` of its size, it is the second half of a ping-pong.
    Recv,
    Stream,
    BurstFirst,
    BurstNext,
    PingAlone,
    PingLoaded,
    FlowAlone,
    FlowLoaded,
}

const ROW_NAMES: [(Row, &str); 10] = [
    (Row::Send, "MPI_Send"),
    (Row::Isend, "MPI_Isend"),
    (Row::Recv, "MPI_Recv"),
    (Row::Stream, "Stream"),
    (Row::BurstFirst, "BurstFirst"),
    (Row::BurstNext, "BurstNext"),
    (Row::PingAlone, "PingAlone"),
    (Row::PingLoaded, "PingLoaded"),
    (Row::FlowAlone, "FlowAlone"),
    (Row::FlowLoaded, "FlowLoaded"),
];

impl Row {
    pub fn name(self) -> &'static str {
        ROW_NAMES[self as usize].1
    }

    fn named(name: &str) -> Option<Row> {
        let is = |known: &str| {
            [known, known.trim_start_matches("MPI_")].iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        ROW_NAMES.iter().find(|(_, known)| is(known)).map(|&(row, _)| row)
    }
}

/// Adds the measurements of a calibration file, which may be compressed with gzip or xz, or of a trace.
pub fn read(path: &Path, samples: &mut Samples) -> Result<(), Error> {
    if !is_trace(path) {
        let text = open(path).map_err(|source| Error::Read { path: path.to_owned(), source })?;
        return rows(path, BufReader::new(text), samples);
    }
    let trace = trimtab_timeline::load(path)?;
    samples.warnings.extend_from_slice(trace.warnings());
    if recorded::add(&trace, samples) == 0 {
        return Err(Error::Invalid {
            path: path.to_owned(),
            cause: "the trace has no messages with a size".into(),
        });
    }
    Ok(())
}

/// Whether this is a folder or a Paje file. A pipe is neither, since looking would use it up.
pub fn is_trace(path: &Path) -> bool {
    let mut head = Vec::new();
    let is_read =
        path.is_file() && open(path).and_then(|it| it.take(MAX_LINE_BYTES).read_to_end(&mut head)).is_ok();
    path.is_dir() || is_read && head.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"%EventDef"))
}

fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let mut file = BufReader::new(File::open(path)?);
    let bytes: Box<dyn Read> = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(XzReader::new(file, true)),
        _ => Box::new(file),
    };
    Ok(DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes))
}

pub(super) fn rows(path: &Path, mut text: impl BufRead, samples: &mut Samples) -> Result<(), Error> {
    let (send, skipped_bytes, unknown) = Default::default();
    let mut sorter =
        Sorter { samples, send, skipped_bytes, rows: 0, lone_sends: 0, lone_receives: 0, unknown };
    let mut parser = Parser { columns: Columns::UNNAMED, preamble: Some(0), unread_header: None };
    let (mut buffer, mut line) = (Vec::new(), 0);
    loop {
        buffer.clear();
        let length = (text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut buffer))
            .map_err(|source| Error::Read { path: path.to_owned(), source })?;
        if length == 0 {
            break;
        }
        for row in String::from_utf8_lossy(&buffer).trim_end().split('\r') {
            line += 1;
            let fault = |cause| Error::Row { path: path.to_owned(), line, cause };
            if length as u64 == MAX_LINE_BYTES || line > MAX_ROWS {
                return Err(fault("the limits are 64 KiB a line and 50 million lines".into()));
            }
            if let Some(version) =
                row.strip_prefix(STAMP).filter(|it| it.split([',', ';']).next() != Some(VERSION))
            {
                return Err(fault(format!(
                    "the file has version {version}; this trimtab reads version {VERSION}"
                )));
            }
            if let Some((name, sample)) = parser.parse(row).map_err(fault)? {
                match Row::named(name) {
                    Some(kind) => sorter.add(kind, sample),
                    None => sorter.skip(name, sample.bytes),
                }
            }
        }
    }
    if sorter.lone_sends > 0 && sorter.lone_receives > 0 {
        sorter.samples.warnings.push(format!(
            "{}: {} sends are not followed by a receive of their size, and so are no ping-pongs; \
             keep the rows in the order of measuring",
            path.display(),
            sorter.lone_sends
        ));
    }
    if !sorter.unknown.is_empty() {
        let names = Vec::from_iter(sorter.unknown).join(", ");
        sorter.samples.warnings.push(format!("{}: left out the rows of {names}", path.display()));
    } else if sorter.rows == 0 {
        return Err(Error::Invalid {
            path: path.to_owned(),
            cause: format!("there are no measurements; {LAYOUT}"),
        });
    }
    Ok(())
}

/// Tells measurements from titles, headers and comments.
struct Parser {
    columns: Columns,
    /// The lines since the start or the last header, until a measurement comes.
    preamble: Option<u64>,
    /// A line that looks like a header, but does not name the columns.
    unread_header: Option<String>,
}

impl Parser {
    /// The row's operation and measurement, if it has them.
    fn parse<'a>(&mut self, row: &'a str) -> Result<Option<(&'a str, Sample)>, String> {
        let cells = Cells::of(row, self.columns.separator());
        let Some(is_comment) = cells.filled().first().map(|first| first.starts_with('#')) else {
            return Ok(None);
        };
        let (name, measurement) = (self.columns.op(&cells), self.columns.measurement(&cells));
        if !is_comment && (measurement.is_ok() || Row::named(name).is_some()) {
            if let Some(header) = &self.unread_header {
                return Err(format!("the header {header:.80?} does not name the columns; {LAYOUT}"));
            }
            self.preamble = None;
            return Ok(Some((name, measurement?)));
        }
        // Files that were joined repeat their header, perhaps with other units.
        let alone = Cells::of(row, None);
        if let Some(columns) = Columns::named_by(&alone)? {
            *self = Parser { columns, preamble: Some(0), unread_header: None };
        } else if !is_comment {
            let Some(lines @ ..MAX_PREAMBLE) = self.preamble else { return measurement.map(|_| None) };
            self.preamble = Some(lines + 1);
            if self.columns.separator().is_some() {
                if cells.has_number() {
                    return measurement.map(|_| None);
                }
                self.columns = self.columns.with_units(&cells)?;
            } else if alone.filled().len() >= 4 && !alone.has_number() {
                self.unread_header = Some(row.to_owned());
            }
        }
        Ok(None)
    }
}

/// Puts each row where it belongs among the samples.
struct Sorter<'a> {
    samples: &'a mut Samples,
    /// The row before, if it was a send.
    send: Option<Sample>,
    /// The size in the row before, if it was left out. It may have been half a ping-pong.
    skipped_bytes: Option<u64>,
    rows: u64,
    /// A file with both has probably been sorted.
    lone_sends: u64,
    lone_receives: u64,
    unknown: BTreeSet<String>,
}

impl Sorter<'_> {
    fn add(&mut self, row: Row, sample @ Sample { bytes, seconds }: Sample) {
        self.rows += 1;
        let send = self.send.take().filter(|send| send.bytes == bytes);
        let follows_skipped = self.skipped_bytes.take() == Some(bytes);
        let samples = &mut *self.samples;
        match row {
            Row::Send => {
                samples.add(Operation::Send, bytes, seconds);
                (self.send, self.lone_sends) = (Some(sample), self.lone_sends + 1);
            }
            Row::Recv => match send {
                Some(send) => {
                    samples.add(Operation::Pingpong, bytes, send.seconds + seconds);
                    self.lone_sends -= 1;
                }
                None if follows_skipped => {}
                None => {
                    samples.add(Operation::Recv, bytes, seconds);
                    self.lone_receives += 1;
                }
            },
            Row::Isend => samples.add(Operation::Isend, bytes, seconds),
            Row::Stream => samples.add(Operation::Stream, bytes, seconds),
            Row::BurstFirst => samples.bursts.push(vec![seconds]),
            Row::BurstNext => samples.bursts.last_mut().into_iter().for_each(|burst| burst.push(seconds)),
            Row::PingAlone => samples.pings.alone_s.push(seconds),
            Row::PingLoaded => samples.pings.loaded_s.push(seconds),
            Row::FlowAlone => samples.flows.alone_s.push(seconds),
            Row::FlowLoaded => samples.flows.loaded_s.push(seconds),
        }
    }

    fn skip(&mut self, name: &str, bytes: u64) {
        (self.send, self.skipped_bytes) = (None, Some(bytes));
        if self.unknown.len() < 8 {
            self.unknown.insert(name.chars().take(40).flat_map(char::escape_debug).collect());
        }
    }
}
