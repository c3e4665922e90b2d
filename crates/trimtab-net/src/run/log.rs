//! A task's log: comments, then a table of CSV for each sentence that logs.
//!
//! The table under way is saved from time to time, and written over when it is complete. So even a task that is
//! killed leaves what it had measured.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::aggregate::Column;
use crate::language::Job;
use crate::op::Task;
use crate::transport::Error;

const RULE: &str = "###########################################################################";
const SIGNIFICANT_DIGITS: usize = 10;

/// The template of the logs' names. It is empty if there are to be none.
pub struct Name(String);

impl Name {
    pub fn of(job: &Job) -> Result<Name, Error> {
        let stem = Path::new(&job.program.source.name).file_stem().unwrap_or_default().to_string_lossy();
        let template = job.options.log_template.clone();
        let name = Name(template.unwrap_or_else(|| format!("{}-%p.log", stem.replace('%', "%%"))));
        if !name.0.is_empty() && name.expand(0, 0) == name.expand(1, 0) {
            return Err(Error::Failed("--logfile needs a %p, since each task writes its own log".into()));
        }
        Ok(if job.program.tree.log_columns == 0 { Name(String::new()) } else { name })
    }

    fn expand(&self, task: Task, run: u32) -> String {
        let (mut name, mut rest) = (String::new(), self.0.as_str());
        while let Some((before, after)) = rest.split_once('%') {
            name.push_str(before);
            let tail = after.trim_start_matches(|it: char| it.is_ascii_digit());
            let width = after[..after.len() - tail.len()].parse::<u8>().map_or(0, usize::from);
            let number = if tail.starts_with('p') { task } else { run };
            rest = tail.get(1..).unwrap_or(tail);
            let _ = match tail.chars().next() {
                Some('p' | 'r') if after.starts_with('0') => write!(name, "{number:0width$}"),
                Some('p' | 'r') => write!(name, "{number:width$}"),
                other => {
                    rest = if other == Some('%') { rest } else { after };
                    write!(name, "%")
                }
            };
        }
        name + rest
    }
}

/// Whether `NCPTL_LOG_ONLY`, such as `0-3,8`, lets a task log.
fn is_chosen(task: Task) -> bool {
    std::env::var("NCPTL_LOG_ONLY").ok().is_none_or(|ranges| {
        ranges.split(',').any(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            matches!((first.trim().parse(), last.trim().parse()), (Ok(a), Ok(b)) if (a..=b).contains(&task))
        })
    })
}

/// A number as C's `%.10g` prints it.
pub fn number(value: f64) -> String {
    let scientific = format!("{value:.*e}", SIGNIFICANT_DIGITS - 1);
    let Some((mantissa, Ok(exponent))) =
        scientific.split_once('e').map(|(it, power)| (it, power.parse::<i32>()))
    else {
        return scientific.to_lowercase();
    };
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    if (-4..SIGNIFICANT_DIGITS as i32).contains(&exponent) {
        trimmed(&format!("{value:.*}", (SIGNIFICANT_DIGITS as i32 - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trimmed(mantissa))
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace(['\n', '\r'], " "))
}

#[derive(Default)]
pub struct Table {
    pub columns: BTreeMap<u32, Column>,
    /// Has changed since it was saved.
    pub is_dirty: bool,
    file: Option<File>,
    /// Where this table starts in the file.
    start: u64,
    is_first: bool,
}

impl Table {
    /// Writes the table in its place, and gives the position of its end.
    fn save(&mut self) -> io::Result<u64> {
        let Some(mut file) = self.file.as_ref().filter(|_| !self.columns.is_empty()) else {
            return Ok(self.start);
        };
        self.is_dirty = false;
        file.seek(SeekFrom::Start(self.start))?;
        let mut out = BufWriter::new(file);
        let labelled =
            self.columns.values().flat_map(|it| it.labels.iter().map(move |label| (&it.heading, label)));
        let (headings, labels): (Vec<_>, Vec<_>) =
            labelled.map(|(it, label)| (quoted(it), quoted(label))).unzip();
        writeln!(
            out,
            "{}{}\n{}",
            if self.is_first { "" } else { "\n" },
            headings.join(","),
            labels.join(",")
        )?;
        let columns: Vec<_> =
            self.columns.values_mut().map(|column| (column.labels.len(), column.cells())).collect();
        for row in 0..columns.iter().map(|(width, cells)| cells.len() / width).max().unwrap_or(0) {
            let cells = columns
                .iter()
                .flat_map(|(width, cells)| (0..*width).map(move |at| cells.get(row * width + at)));
            let cells: Vec<String> =
                cells.map(|cell| cell.copied().map(number).unwrap_or_default()).collect();
            writeln!(out, "{}", cells.join(","))?;
        }
        let end = out.stream_position()?;
        file.set_len(end).map(|()| end)
    }
}

pub struct Log {
    name: String,
    table: Mutex<Table>,
}

impl Log {
    pub fn create(
        name: &Name,
        task: Task,
        comments: &[(String, String)],
        program: &str,
    ) -> Result<Log, Error> {
        let is_numbered = name.expand(task, 0) != name.expand(task, 1);
        let run =
            (0..).find(|&run| !is_numbered || !Path::new(&name.expand(task, run)).exists()).unwrap_or(0);
        let log = Log { name: name.expand(task, run), table: Mutex::default() };
        if log.name.is_empty() || !is_chosen(task) {
            return Ok(log);
        }
        let mut text =
            format!("{RULE}\n# ===================\n# coNCePTuaL log file\n# ===================\n");
        text.extend(
            comments
                .iter()
                .map(|(key, value)| format!("# {}\n", format!("{key}: {value}").replace(['\n', '\r'], " "))),
        );
        text.push_str("#\n# coNCePTuaL source code\n# ----------------------\n");
        text.extend(program.lines().map(|line| format!("#     {line}\n")));
        text.extend(["#\n", RULE, "\n"]);
        let file =
            File::create(&log.name).and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file));
        *log.table() = Table {
            file: Some(log.checked(file)?),
            start: text.len() as u64,
            is_first: true,
            ..Table::default()
        };
        Ok(log)
    }

    fn checked<T>(&self, outcome: io::Result<T>) -> Result<T, Error> {
        outcome.map_err(|cause| Error::Io { doing: format!("cannot write {}", self.name), cause })
    }

    pub fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Saves the table under way. A failure shows again when the table ends.
    pub fn checkpoint(&self) {
        let mut table = self.table();
        if table.is_dirty {
            let _ = table.save();
        }
    }

    pub fn end_table(&self) -> Result<(), Error> {
        let mut table = self.table();
        table.start = self.checked(table.save())?;
        table.is_first &= table.columns.is_empty();
        table.columns.clear();
        Ok(())
    }

    pub fn close(&self, has_succeeded: bool) -> Result<(), Error> {
        // The lock is held to the end, since another thread may be about to end the process.
        let mut table = self.table();
        self.checked(table.save())?;
        let Some(mut file) = table.file.take() else { return Ok(()) };
        let ending = if has_succeeded { "Program exited normally." } else { "Program aborted." };
        self.checked(writeln!(file, "{RULE}\n# {ending}\n{RULE}"))
    }
}
