//! Where a row holds its operation, size and duration, and in which units.

use super::Sample;
use super::read::MAX_DURATION_S;

pub const LAYOUT: &str = "expected op,bytes,start_s,duration_s";
const MAX_BYTES: f64 = (1u64 << 50) as f64;
/// These go before the comma, which also turns up inside the cells of their files.
const SEPARATORS: [char; 3] = ['|', '\t', ';'];

/// The words that name each column, the most telling first.
const OP_WORDS: [&str; 6] = ["op", "operation", "func", "function", "call", "type"];
const SIZE_WORDS: [&str; 4] = ["size", "bytes", "length", "msgsize"];
const DURATION_WORDS: [&str; 4] = ["duration", "elapsed", "latency", "time"];
/// Words of a heading that are not its unit.
const FILLERS: [&str; 6] = ["in", "of", "msg", "message", "mpi", "wall"];
/// A time that is named so is not a duration.
const MOMENTS: [&str; 5] = ["start", "begin", "end", "stop", "stamp"];

const SIZE_UNITS: [(&str, f64); 5] =
    [("b byte bytes", 1.0), ("kb", 1e3), ("mb", 1e6), ("k kib", 1024.0), ("m mib", 1_048_576.0)];
/// How many make a second.
const TIME_UNITS: [(&str, f64); 4] = [
    ("s sec secs second seconds", 1.0),
    ("ms msec msecs millisecond milliseconds", 1e3),
    ("us µs μs usec usecs µsec μsec microsecond microseconds", 1e6),
    ("ns nsec nsecs nanosecond nanoseconds", 1e9),
];

pub struct Cells<'a> {
    separator: char,
    /// Without the empty ones at the end.
    all: Vec<&'a str>,
}

impl<'a> Cells<'a> {
    /// Splits at `separator`, or else at the one that the row has most of.
    pub fn of(row: &'a str, separator: Option<char>) -> Cells<'a> {
        let split = |separator| {
            let mut is_quoted = false;
            row.split(move |it| {
                is_quoted ^= it == '"';
                it == separator && !is_quoted
            })
        };
        let separator = separator.unwrap_or_else(|| {
            let present = SEPARATORS.into_iter().filter(|&it| row.contains(it));
            present
                .filter(|&it| split(it).nth(2).is_some())
                .max_by_key(|&it| split(it).count())
                .unwrap_or(',')
        });
        let is_padding =
            |it: char| it.is_whitespace() || matches!(it, '"' | '\'' | '\u{feff}' | '\u{200b}' | '\u{1a}');
        let mut all: Vec<&str> = split(separator).map(|cell| cell.trim_matches(is_padding)).collect();
        while all.pop_if(|cell| cell.is_empty()).is_some() {}
        Cells { separator, all }
    }

    /// Without the empty ones at either end.
    pub fn filled(&self) -> &[&'a str] {
        &self.all[self.all.iter().take_while(|cell| cell.is_empty()).count()..]
    }

    pub fn has_number(&self) -> bool {
        self.all.iter().any(|cell| cell.starts_with(|it: char| it.is_ascii_digit()))
    }
}

/// The words of a heading in lower case, as in `msg_size`, `Duration (µs)` or `durationMs`.
fn words(heading: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(heading.chars()).zip(heading.chars()) {
        if before.is_lowercase()
            && letter.is_uppercase()
            && !spaced.ends_with("Ki")
            && !spaced.ends_with("Mi")
            && !matches!((before, letter), ('k', 'B') | ('µ' | 'μ', _))
        {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    let is_gap = |it: char| !it.is_alphanumeric() && it != char::REPLACEMENT_CHARACTER;
    // A micro sign that was saved in Latin-1 is not UTF-8.
    let word = |word: &str| word.to_lowercase().replace(char::REPLACEMENT_CHARACTER, "µ");
    spaced.split(is_gap).filter(|word| !word.is_empty()).map(word).collect()
}

/// The unit in a heading, which is whatever it says besides its name.
fn unit(heading: &str, names: &[&str], units: &[(&str, f64)]) -> Result<Option<f64>, String> {
    let mut rest = words(heading);
    rest.retain(|word| !names.contains(&word.as_str()) && !FILLERS.contains(&word.as_str()));
    let (rest, spellings) =
        (rest.join(" "), || units.iter().map(|(names, scale)| (names.split(' '), *scale)));
    match spellings().find(|(names, _)| names.clone().any(|name| name == rest)) {
        Some((_, scale)) => Ok(Some(scale)),
        None if rest.is_empty() => Ok(None),
        None => {
            Err(format!("the unit of {heading:.40?} is unknown; write it as in size_bytes or duration_us"))
        }
    }
}

/// Whether a comma or a point may as well group thousands.
fn may_be_grouped(number: &str, mark: char) -> bool {
    number.split_once(mark).is_some_and(|(whole, rest)| {
        let are_digits = whole.bytes().chain(rest.bytes()).all(|it| it.is_ascii_digit());
        are_digits && (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
    })
}

#[derive(Clone, Copy)]
pub struct Columns {
    /// The header's separator and its number of cells. Without a header each row has four.
    header: Option<(char, usize)>,
    op: usize,
    size: usize,
    duration: usize,
    bytes_per_unit: f64,
    units_per_s: f64,
}

impl Columns {
    pub const UNNAMED: Columns =
        Columns { header: None, op: 0, size: 1, duration: 3, bytes_per_unit: 1.0, units_per_s: 1.0 };

    pub fn separator(&self) -> Option<char> {
        self.header.map(|(separator, _)| separator)
    }

    /// The columns that a row names, if it is a header.
    pub fn named_by(cells: &Cells) -> Result<Option<Columns>, String> {
        let headings: Vec<Vec<String>> = cells.all.iter().map(|cell| words(cell)).collect();
        let having = |name: &str| {
            let has = |words: &[String], name: &str| words.iter().any(|word| word == name);
            let is_it =
                |words: &[String]| has(words, name) && !MOMENTS.iter().any(|moment| has(words, moment));
            (0..headings.len()).filter(|&place| is_it(&headings[place])).collect::<Vec<_>>()
        };
        let find = |names: &[&str]| names.iter().map(|name| having(name)).find(|places| !places.is_empty());
        let (Some(op), Some(size), Some(duration)) =
            (find(&OP_WORDS), find(&SIZE_WORDS), find(&DURATION_WORDS))
        else {
            return Ok(None);
        };
        if let Some(&[one, other, ..]) =
            [&op[..], &size, &duration].into_iter().find(|places| places.len() > 1)
        {
            return Err(format!(
                "both {:.40?} and {:.40?} could be meant; remove one",
                cells.all[one], cells.all[other]
            ));
        }
        let (op, size, duration) = (op[0], size[0], duration[0]);
        if op == size || op == duration || size == duration {
            return Ok(None);
        }
        let header = Some((cells.separator, cells.all.len()));
        Columns { header, op, size, duration, ..Columns::UNNAMED }.with_units(cells).map(Some)
    }

    /// Takes the units from a header, or from a row of units under it.
    pub fn with_units(self, cells: &Cells) -> Result<Columns, String> {
        let cell = |place| cells.all.get(place).copied().unwrap_or_default();
        Ok(Columns {
            bytes_per_unit: unit(cell(self.size), &SIZE_WORDS, &SIZE_UNITS)?.unwrap_or(self.bytes_per_unit),
            units_per_s: unit(cell(self.duration), &DURATION_WORDS, &TIME_UNITS)?.unwrap_or(self.units_per_s),
            ..self
        })
    }

    fn of<'a, 'b>(&self, cells: &'b Cells<'a>) -> &'b [&'a str] {
        if self.header.is_some() { &cells.all } else { cells.filled() }
    }

    pub fn op<'a>(&self, cells: &Cells<'a>) -> &'a str {
        self.of(cells).get(self.op).copied().unwrap_or_default()
    }

    pub fn measurement(&self, cells: &Cells) -> Result<Sample, String> {
        let row = self.of(cells);
        let (size, duration) = match (self.header, row.get(self.size).zip(row.get(self.duration))) {
            (None, Some(both)) if row.len() == 4 => both,
            (Some((_, width)), Some(both)) if row.len() <= width => both,
            (None, _) => return Err(format!("{LAYOUT}, and found {} fields", row.len())),
            (Some((_, width)), _) => {
                return Err(format!("the header has {width} fields, and this row {}", row.len()));
            }
        };
        let number = |text: &str| match text.parse::<f64>() {
            Ok(number) => Some(number),
            Err(_) if cells.separator != ';' && may_be_grouped(text, ',') => None,
            Err(_) => text.replace(',', ".").parse().ok(),
        };
        let is_grouped = self.bytes_per_unit == 1.0 && (size.contains(',') || may_be_grouped(size, '.'));
        let bytes = number(size).filter(|_| !is_grouped).map(|size| size * self.bytes_per_unit);
        let bytes = bytes.filter(|it| (0.0..=MAX_BYTES).contains(it) && (it - it.round()).abs() < 1e-6);
        let seconds = number(duration).map(|duration| duration / self.units_per_s);
        Ok(Sample {
            bytes: bytes.map(|bytes| bytes.round() as u64).ok_or_else(|| {
                format!("the size {size:.40?} is not a whole number of bytes up to 2^50, in plain digits")
            })?,
            seconds: seconds.filter(|seconds| (0.0..=MAX_DURATION_S).contains(seconds)).ok_or_else(|| {
                format!("the duration {duration:.40?} is not a plain number, from 0 to a million seconds")
            })?,
        })
    }
}
