//! Reads measurements: rows of `op,bytes,start_s,duration_s`, or a trace.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use serde::{Deserialize, Serialize};

use super::{Error, Operation, Sample, Samples, recorded};

/// The first line of a file from `trimtab net calibrate`, before its version.
pub const STAMP: &str = "# trimtab calibration, version ";
pub const VERSION: &str = "1";
pub const MAX_DURATION_S: f64 = 1e6;
const MAX_BYTES: f64 = (1u64 << 50) as f64;
const MAX_ROWS: u64 = 50_000_000;
const MAX_LINE_BYTES: u64 = 64 << 10;
/// So many lines before the first measurement may be a title or a header.
const MAX_PREAMBLE: u64 = 10;
const LAYOUT: &str = "expected op,bytes,start_s,duration_s";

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
    let mut sorter = Sorter { samples, send: None, skipped_bytes: None, rows: 0, unknown: BTreeSet::new() };
    let (mut buffer, mut line, mut preamble) = (Vec::new(), 0, 0);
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
            let fields = fields(row);
            let Some(name) = fields.first().filter(|name| !name.starts_with('#')) else { continue };
            match (Row::named(name), measurement(&fields)) {
                (Some(kind), Ok(sample)) => sorter.add(kind, sample),
                (None, Ok(sample)) => sorter.skip(name, sample.bytes),
                (None, Err(_)) if sorter.rows == 0 && preamble < MAX_PREAMBLE => preamble += 1,
                // Files that were joined repeat their header.
                (None, Err(_)) if name.eq_ignore_ascii_case("op") => {}
                (_, Err(cause)) => return Err(fault(cause)),
            }
        }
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

/// No field holds a separator, except for a decimal comma where the separator is another.
fn fields(row: &str) -> Vec<&str> {
    let separator = [';', '\t', '|'].into_iter().find(|&it| row.contains(it)).unwrap_or(',');
    let is_padding = |it: char| it.is_whitespace() || matches!(it, '"' | '\'' | '\u{feff}' | '\u{1a}');
    let mut fields: Vec<&str> = row.split(separator).map(|field| field.trim_matches(is_padding)).collect();
    while fields.pop_if(|field| field.is_empty()).is_some() {}
    let leading = fields.iter().take_while(|field| field.is_empty()).count();
    fields.drain(..leading);
    fields
}

fn measurement(fields: &[&str]) -> Result<Sample, String> {
    let &[_, bytes, _, duration] = fields else {
        return Err(format!("{LAYOUT}, and found {} fields", fields.len()));
    };
    // A comma in a size could as well group thousands, so only durations may have one.
    let size =
        bytes.parse().ok().filter(|size: &f64| (0.0..=MAX_BYTES).contains(size) && size.fract() == 0.0);
    let seconds = duration.parse().or_else(|_| duration.replace(',', ".").parse()).ok();
    Ok(Sample {
        bytes: size
            .ok_or_else(|| format!("the size {bytes:.40?} is not a whole number of bytes up to 2^50"))?
            as u64,
        seconds: (seconds.filter(|seconds| (0.0..=MAX_DURATION_S).contains(seconds))).ok_or_else(|| {
            format!("the duration {duration:.40?} is not a number of seconds from 0 to a million")
        })?,
    })
}

/// Puts each row where it belongs among the samples.
struct Sorter<'a> {
    samples: &'a mut Samples,
    /// The row before, if it was a send.
    send: Option<Sample>,
    /// The size in the row before, if it was left out. It may have been half a ping-pong.
    skipped_bytes: Option<u64>,
    rows: u64,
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
                self.send = Some(sample);
            }
            Row::Recv => match send {
                Some(send) => samples.add(Operation::Pingpong, bytes, send.seconds + seconds),
                None if follows_skipped => {}
                None => samples.add(Operation::Recv, bytes, seconds),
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
