//! Appends runs to a sweep file, so that a sweep that was stopped loses nothing and can go on.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::read::FIXED_COLUMNS;
use super::{KNOB_PREFIX, LARGEST, SMALLEST, Sweep, canonical, describe};
use crate::files;
use crate::table::{self, Table, TableError, safe_text};

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("cannot write {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Table(#[from] TableError),
    #[error("cannot add to {}: {problem}", path.display())]
    Unfit { path: PathBuf, problem: String },
}

/// The columns that differ from sweep to sweep. Knobs are named without the prefix.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub knobs: Vec<String>,
    pub counters: Vec<String>,
}

/// One run of a workload at a setting. What was not measured is `None`, or absent from `counters`.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub workload: String,
    pub group: Option<String>,
    /// In the order of [`Columns::knobs`].
    pub values: Vec<f64>,
    pub time_s: f64,
    pub energy_j: Option<f64>,
    pub instructions: Option<f64>,
    /// Rates by name. Those for which the file has no column are not written.
    pub counters: Vec<(String, f64)>,
}

#[derive(Debug)]
pub struct SweepWriter {
    path: PathBuf,
    file: File,
    header: Vec<String>,
    knobs: Vec<String>,
    /// Rows in the file, by workload and setting.
    repeats: HashMap<(String, String), usize>,
}

impl SweepWriter {
    /// Creates the file, or goes on with one that has the same knobs. A last row that was cut off is removed.
    /// The file is locked against other writers until this is dropped.
    pub fn open(path: &Path, columns: &Columns) -> Result<SweepWriter, WriteError> {
        let failed = |source| WriteError::Io { path: path.to_owned(), source };
        let knobs: Vec<String> = columns.knobs.iter().map(|knob| canonical(knob)).collect();
        let header = new_header(&knobs, &columns.counters).map_err(|problem| unfit(path, problem))?;
        let file = OpenOptions::new().append(true).create(true).open(path).map_err(failed)?;
        let mut bytes = Vec::new();
        if file.metadata().map_err(failed)?.is_file() {
            if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
                return Err(unfit(path, "another process is writing to it"));
            }
            let read = files::read_at_most(path, table::MAX_BYTES).map_err(failed)?;
            bytes = read.ok_or_else(|| unfit(path, "it is too large"))?;
        }
        let mut writer = SweepWriter { path: path.to_owned(), file, header, knobs, repeats: HashMap::new() };
        if bytes.is_empty() {
            writer.write_row(&writer.header.clone())?;
        } else {
            writer.resume(&bytes)?;
        }
        Ok(writer)
    }

    /// How many runs of this workload at this setting the file holds.
    pub fn repeats(&self, workload: &str, values: &[f64]) -> usize {
        self.repeats.get(&self.key(workload, values)).copied().unwrap_or(0)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.header.contains(&canonical(name))
    }

    /// Writes one whole row, straight to the file.
    pub fn append(&mut self, run: &Run) -> Result<(), WriteError> {
        let usable = |value: &f64| (SMALLEST..=LARGEST).contains(value);
        if run.workload.trim().is_empty() || run.workload.contains(char::is_control) {
            return Err(unfit(&self.path, format!("{:?} cannot name a workload", run.workload)));
        }
        let values_fit =
            run.values.len() == self.knobs.len() && run.values.iter().all(|v| v.abs() <= LARGEST);
        if !values_fit || !usable(&run.time_s) {
            return Err(unfit(&self.path, "a run needs a number for each knob, and a time above zero"));
        }
        // A spelled-out gap tells a whole row from one that was cut off.
        let number = |value: Option<f64>| value.map_or("NA".to_owned(), |value| value.to_string());
        let cell = |column: &String| match column.as_str() {
            "workload" => safe_text(&run.workload).into_owned(),
            "group" => safe_text(run.group.as_deref().unwrap_or(&run.workload)).into_owned(),
            "time_s" => number(Some(run.time_s)),
            "energy_j" => number(run.energy_j.filter(usable)),
            "instructions" => number(run.instructions.filter(usable)),
            _ => number(match column.strip_prefix(KNOB_PREFIX) {
                Some(name) => self.knobs.iter().position(|knob| knob == name).map(|at| run.values[at]),
                None => {
                    let counter = run.counters.iter().find(|(name, _)| canonical(name) == *column);
                    counter.map(|(_, rate)| *rate).filter(|rate| rate.abs() <= LARGEST)
                }
            }),
        };
        self.write_row(&self.header.iter().map(cell).collect::<Vec<_>>())?;
        *self.repeats.entry(self.key(&run.workload, &run.values)).or_default() += 1;
        Ok(())
    }

    fn key(&self, workload: &str, values: &[f64]) -> (String, String) {
        (workload.trim().to_lowercase(), describe(&self.knobs, values))
    }

    fn resume(&mut self, bytes: &[u8]) -> Result<(), WriteError> {
        let header: Vec<String> = cells(bytes).iter().map(|name| canonical(name)).collect();
        if !["workload", "time_s"].iter().all(|name| header.iter().any(|column| column == name)) {
            return Err(unfit(&self.path, "its first line is not a sweep's header, separated by commas"));
        }
        let theirs: Vec<&str> = header.iter().filter_map(|column| column.strip_prefix(KNOB_PREFIX)).collect();
        if theirs.len() != self.knobs.len() || !self.knobs.iter().all(|knob| theirs.contains(&knob.as_str()))
        {
            let (theirs, ours) = (theirs.join(", "), self.knobs.join(", "));
            return Err(unfit(&self.path, format!("its knobs are {theirs}, and these runs have {ours}")));
        }
        let last_line = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let cut_off = cells(&bytes[last_line..]).get(header.len() - 1).is_none_or(String::is_empty);
        let whole = if cut_off { &bytes[..last_line] } else { bytes };
        if whole.trim_ascii_end().contains(&b'\n') {
            self.count_rows(&Sweep::from_tables(
                &[Table::parse(&self.path.display().to_string(), whole)?],
                &[],
            )?);
        }
        self.header = header;
        let mended = if cut_off { self.file.set_len(last_line as u64) } else { self.file.write_all(b"\n") };
        mended.map_err(|source| WriteError::Io { path: self.path.clone(), source })
    }

    fn count_rows(&mut self, sweep: &Sweep) {
        let order: Vec<usize> =
            self.knobs.iter().filter_map(|knob| sweep.knobs.iter().position(|other| other == knob)).collect();
        for workload in &sweep.workloads {
            for point in &workload.points {
                let values: Vec<f64> = order.iter().map(|&at| point.values[at]).collect();
                self.repeats.insert(self.key(&workload.name, &values), point.repeats);
            }
        }
    }

    fn write_row(&mut self, cells: &[String]) -> Result<(), WriteError> {
        let mut line = csv::Writer::from_writer(Vec::new());
        let written = line.write_record(cells).map_err(io::Error::other).and_then(|()| line.flush());
        written
            .and_then(|()| self.file.write_all(line.get_ref()))
            .map_err(|source| WriteError::Io { path: self.path.clone(), source })
    }
}

fn new_header(knobs: &[String], counters: &[String]) -> Result<Vec<String>, String> {
    let (names, figures) = FIXED_COLUMNS.split_at(2);
    let mut header: Vec<String> = names.iter().map(|name| name.to_string()).collect();
    header.extend(knobs.iter().map(|knob| format!("{KNOB_PREFIX}{knob}")));
    header.extend(figures.iter().map(|name| name.to_string()));
    header.extend(counters.iter().map(|counter| canonical(counter)));
    if let Some(name) = header.iter().find(|name| safe_text(name) != name.as_str() || *name == KNOB_PREFIX) {
        return Err(format!("{name:?} cannot name a column"));
    }
    match header.iter().enumerate().find(|(at, name)| header[..*at].contains(name)) {
        Some((_, name)) => Err(format!("two columns would be named {name:?}")),
        None if knobs.is_empty() => Err("a sweep needs at least one knob".to_owned()),
        None => Ok(header),
    }
}

/// The cells of the first line.
fn cells(bytes: &[u8]) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(bytes);
    let record = reader.byte_records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
}

fn unfit(path: &Path, problem: impl Into<String>) -> WriteError {
    WriteError::Unfit { path: path.to_owned(), problem: problem.into() }
}
