//! Reads what `pcm -csv`, `perf stat -x -I` or turbostat logged during one run, as one row of a sweep.

mod pcm;
mod perf;
#[cfg(test)]
mod tests;
mod turbostat;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::LARGEST;
use crate::table::{MAX_BYTES, MAX_COLUMNS, TableError};
use crate::{files, printable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    Pcm,
    Perf,
    Turbostat,
}

/// A whole log. What the tool did not measure is `None`, or absent from `counters`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Log {
    pub tool: Tool,
    pub intervals: usize,
    pub time_s: f64,
    /// Packages and DRAM.
    pub energy_j: Option<f64>,
    pub instructions: Option<f64>,
    /// Rates, averaged over time.
    pub counters: BTreeMap<String, f64>,
    /// What was assumed or left out, for the user.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// Names that the live sensors use too. `inst` is in millions a second, and power in watts.
const INSTRUCTIONS: &str = "inst";
const PACKAGE_POWER: &str = "proc_power";
const DRAM_POWER: &str = "dram_power";
const TOTAL_POWER: &str = "total_power";

/// A line's number, and what is wrong with it.
type Fault = (usize, String);

/// Intervals, summed as they are read.
#[derive(Default)]
struct Sums {
    intervals: usize,
    seconds: f64,
    /// Per counter, its rate times seconds, and the seconds in which it was measured.
    counters: BTreeMap<String, (f64, f64)>,
    damaged: Vec<usize>,
    notes: Vec<String>,
}

impl Log {
    /// `interval` is the length of an interval, in seconds, for a log that does not show it.
    pub fn read(path: &Path, interval: Option<f64>) -> Result<Log, TableError> {
        let file = path.display().to_string();
        match files::read_at_most(path, MAX_BYTES) {
            Ok(Some(bytes)) => Log::parse(&file, &bytes, interval),
            Ok(None) => {
                Err(TableError::File { file, problem: format!("a log may have {} MiB", MAX_BYTES >> 20) })
            }
            Err(source) => Err(TableError::Read { file, source }),
        }
    }

    pub fn parse(file: &str, bytes: &[u8], interval: Option<f64>) -> Result<Log, TableError> {
        let whole = |problem: &str| TableError::File { file: file.to_owned(), problem: problem.to_owned() };
        let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
        let (tool, sums) = (pcm::read(&text, interval).map(|sums| (Tool::Pcm, sums)))
            .or_else(|| turbostat::read(&text, interval).map(|sums| (Tool::Turbostat, sums)))
            .or_else(|| perf::read(&text).map(|sums| (Tool::Perf, sums)))
            .ok_or_else(|| whole("this is not the output of pcm -csv, perf stat -x, -I or turbostat"))?;
        let sums =
            sums.map_err(|(line, problem)| TableError::Line { file: file.to_owned(), line, problem })?;
        if sums.intervals == 0 {
            return Err(whole("the log holds no whole interval"));
        }
        Ok(sums.into_log(file, tool))
    }
}

impl Sums {
    fn add<'a>(
        &mut self,
        line: usize,
        seconds: f64,
        rates: impl IntoIterator<Item = (&'a str, f64)>,
    ) -> Result<(), Fault> {
        if !(1e-9..=1e9).contains(&seconds) {
            return Err((line, "the time does not move forward; a log must hold one run".to_owned()));
        }
        self.intervals += 1;
        self.seconds += seconds;
        for (name, rate) in rates {
            let (sum, measured) = self.counters.entry(name.to_owned()).or_default();
            (*sum, *measured) = (*sum + rate * seconds, *measured + seconds);
        }
        if self.counters.len() > MAX_COLUMNS / 2 {
            return Err((line, format!("a log may have {} counters", MAX_COLUMNS / 2)));
        }
        Ok(())
    }

    /// The length of an interval in a log without times.
    fn assume(&mut self, given: Option<f64>, default: f64) -> f64 {
        given.unwrap_or_else(|| {
            self.notes.push(format!(
                "the log does not show how long an interval is; {default} s is assumed, unless --interval says"
            ));
            default
        })
    }

    fn into_log(mut self, file: &str, tool: Tool) -> Log {
        if let Some(first) = self.damaged.first() {
            self.notes
                .push(format!("line {first} is damaged, and is left out ({} in all)", self.damaged.len()));
        }
        let mut counters = BTreeMap::new();
        for (name, (sum, measured)) in self.counters {
            // A chip without the meter shows zero watts.
            if sum == 0.0 && [PACKAGE_POWER, DRAM_POWER].contains(&name.as_str()) {
                continue;
            }
            if measured < 0.999 * self.seconds {
                let share = 100.0 * measured / self.seconds;
                self.notes
                    .push(format!("{name} was measured for {share:.0}% of the time, which stands for all"));
            }
            counters.insert(name, sum / measured);
        }
        let watts = counters.get(PACKAGE_POWER).map(|watts| watts + counters.get(DRAM_POWER).unwrap_or(&0.0));
        counters.extend(watts.map(|watts| (TOTAL_POWER.to_owned(), watts)));
        Log {
            tool,
            intervals: self.intervals,
            time_s: self.seconds,
            energy_j: watts.map(|watts| watts * self.seconds),
            instructions: counters.get(INSTRUCTIONS).map(|millions| millions * 1e6 * self.seconds),
            counters,
            notes: self.notes.iter().map(|note| format!("{file}: {note}")).collect(),
        }
    }
}

/// Lines with their numbers, less the blank ones.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    (1..).zip(text.lines()).filter(|(_, line)| line.contains(char::is_alphanumeric))
}

/// A cell without the padding and quotes that a spreadsheet adds.
fn bare(cell: &str) -> &str {
    cell.trim().trim_matches('"').trim()
}

/// The cells of a line. A separator within quotes is part of its cell.
fn cells(line: &str, separator: char) -> Vec<&str> {
    let mut quoted = false;
    let splits = |c: char| {
        quoted ^= c == '"';
        c == separator && !quoted
    };
    line.split(splits).map(bare).collect()
}

/// These tools count up from zero, and write the decimal mark of the locale.
fn number(cell: &str) -> Option<f64> {
    cell.replace(',', ".").parse().ok().filter(|value| (0.0..=LARGEST).contains(value))
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figure =
            |value: Option<f64>| value.map_or("not measured".to_owned(), |value| format!("{value:.3}"));
        writeln!(f, "{:<24}{}", "intervals", self.intervals)?;
        let totals =
            [("time_s", Some(self.time_s)), ("energy_j", self.energy_j), ("instructions", self.instructions)];
        totals.iter().try_for_each(|(name, value)| writeln!(f, "{name:<24}{}", figure(*value)))?;
        self.counters.iter().try_for_each(|(name, rate)| writeln!(f, "{:<24}{rate:.5}", printable(name)))
    }
}
