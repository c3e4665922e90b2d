//! Recognises an input and hands it to its reader.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::{Error, Trace, akypuera, paje, pool};

/// The timeline in a run's folder.
pub const RUN_TIMELINE: &str = "timeline.paje";

const HEAD_BYTES: u64 = 4096;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// A kind of input. To add one, write its two functions in a file of their own and list them in `FORMATS`.
struct Format {
    /// What to call it when nothing matches.
    description: &'static str,
    recognises: fn(&Input) -> bool,
    load: fn(Input) -> Result<Trace, Error>,
}

/// The first that recognises an input reads it. Paje takes any text, so it stays last.
const FORMATS: &[Format] = &[
    Format {
        description: "a folder from `trimtab trace record`",
        recognises: crate::mpi::recognises,
        load: |input| Ok(crate::mpi::read(&input.path)?.trace),
    },
    Format {
        description: "a run's folder",
        recognises: |input| input.holds(|name| name.trim_end_matches(".gz") == RUN_TIMELINE),
        load: |input| {
            let plain = input.path.join(RUN_TIMELINE);
            load_one(&if plain.exists() { plain } else { plain.with_added_extension("gz") }, &input.options)
        },
    },
    Format {
        description: "Akypuera's rastro-*.rst files",
        recognises: akypuera::recognises,
        load: akypuera::load,
    },
    Format { description: "a pool's events", recognises: pool::recognises, load: pool::load },
    Format { description: "a Paje file", recognises: |input| !input.is_folder(), load: paje::load },
];

/// How much of an input's precision is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Full,
    /// What the original tools keep, so that a dump has their digits. `pj_dump` reads a variable as a 32-bit
    /// float, and `aky_converter` holds seconds since 1970 in a 64-bit one, which is good to 238 ns.
    Legacy,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub precision: Precision,
    /// Clock readings from `rastro_timesync`, for Akypuera's files.
    pub sync: Option<PathBuf>,
}

/// Reads a trace of any known kind from a file or a folder. Gzip is undone first.
pub fn load(path: &Path) -> Result<Trace, Error> {
    load_one(path, &Options::default())
}

/// Reads a trace from each path, except that `.rst` files together make one. Each comes with its path,
/// which for `.rst` files is their folder.
pub fn load_all(paths: &[PathBuf], options: &Options) -> Result<Vec<(PathBuf, Trace)>, Error> {
    let (ranks, others): (Vec<&PathBuf>, Vec<_>) =
        paths.iter().partition(|path| akypuera::is_rank_file(&path.to_string_lossy()) && !path.is_dir());
    if let Some(sync) = &options.sync
        && ranks.is_empty()
    {
        let holds_ranks =
            |path: &&PathBuf| path.is_dir() && Input::open(path).is_ok_and(|it| akypuera::recognises(&it));
        if !others.iter().any(holds_ranks) {
            return Err(Error::invalid(sync, "a sync file is for Akypuera's .rst files, and there are none"));
        }
    }
    let mut traces = Vec::new();
    if let Some(first) = ranks.first() {
        let trace = akypuera::load_ranks(ranks.iter().map(|path| Input::open(path)), options)?;
        traces.push((first.with_file_name("."), trace));
    }
    for path in others {
        traces.push((path.clone(), load_one(path, options)?));
    }
    Ok(traces)
}

fn load_one(path: &Path, options: &Options) -> Result<Trace, Error> {
    let input = Input { options: options.clone(), ..Input::open(path)? };
    match FORMATS.iter().find(|format| (format.recognises)(&input)) {
        Some(format) => (format.load)(input),
        None => {
            let known: Vec<&str> = FORMATS.iter().map(|format| format.description).collect();
            Err(Error::invalid(path, format!("this is not a trace; expected one of: {}", known.join("; "))))
        }
    }
}

/// An opened file, pipe or folder.
pub struct Input {
    pub path: PathBuf,
    /// A file's first 4 KiB, after gzip. Empty for a folder.
    pub head: Vec<u8>,
    /// What a folder holds, sorted. Empty for a file.
    pub entries: Vec<PathBuf>,
    pub options: Options,
    rest: Option<Box<dyn Read + Send>>,
}

impl Input {
    /// Opens a path; `-` is the standard input.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::try_open(path).map_err(|source| Error::read(path, source))
    }

    fn try_open(path: &Path) -> io::Result<Self> {
        let mut input = Input {
            path: path.to_owned(),
            head: Vec::new(),
            entries: Vec::new(),
            options: Options::default(),
            rest: None,
        };
        let mut rest: Box<dyn Read + Send> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else if path.is_dir() {
            input.entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
            input.entries.sort();
            return Ok(input);
        } else {
            Box::new(File::open(path)?)
        };
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut input.head)?;
        if input.head.starts_with(GZIP_MAGIC) {
            rest = Box::new(MultiGzDecoder::new(Cursor::new(std::mem::take(&mut input.head)).chain(rest)));
            // A stream that is cut off fails again for the reader, which knows the line.
            match rest.by_ref().take(HEAD_BYTES).read_to_end(&mut input.head) {
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
                _ => {}
            }
        }
        input.rest = Some(rest);
        Ok(input)
    }

    pub fn is_folder(&self) -> bool {
        self.rest.is_none()
    }

    /// Whether this is a folder with an entry whose name passes `test`.
    pub fn holds(&self, test: impl Fn(&str) -> bool) -> bool {
        self.entries.iter().filter_map(|entry| entry.file_name()?.to_str()).any(test)
    }

    /// The whole content from its first byte, unbuffered.
    pub fn into_reader(self) -> impl Read + Send {
        Cursor::new(self.head).chain(self.rest.unwrap_or_else(|| Box::new(io::empty())))
    }
}
