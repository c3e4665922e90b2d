//! The one reader of users' CSV files, as people and spreadsheets save them, and a safe way to write text.

mod layout;
mod number;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;
use std::path::Path;

use self::layout::{Layout, Records};
use self::number::{Mark, Reading};
use crate::files;

pub const MAX_BYTES: usize = 128 << 20;
pub const MAX_ROWS: usize = 2_000_000;
pub const MAX_COLUMNS: usize = 1024;

/// How programs and spreadsheets spell a missing value.
const MISSING: [&str; 6] = ["", "nan", "na", "n/a", "#n/a", "-"];
const TOTALS: [&str; 4] = ["total", "totals", "subtotal", "grand total"];
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error("cannot read {file}")]
    Read { file: String, source: io::Error },
    #[error("{file}: {problem}")]
    File { file: String, problem: String },
    #[error("{file}, line {line}: {problem}")]
    Line { file: String, line: usize, problem: String },
    #[error("{file}, line {line}, column {column:?}: {problem}")]
    Cell { file: String, line: usize, column: String, problem: String },
}

/// A column of the table that gave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Column(usize);

/// A header and at least one row. Columns without a name, such as a data frame's index, are left out.
#[derive(Debug)]
pub struct Table {
    file: String,
    headers: Vec<String>,
    by_name: HashMap<String, Column>,
    /// Every cell's text, row after row, and the offsets between cells.
    text: String,
    bounds: Vec<u32>,
    lines: Vec<usize>,
    /// For each column, how to read a number like 1,234.
    marks: Vec<Option<Mark>>,
}

impl Table {
    pub fn read(path: impl AsRef<Path>) -> Result<Table, TableError> {
        let file = path.as_ref().display().to_string();
        match files::read_at_most(path.as_ref(), MAX_BYTES) {
            Ok(Some(bytes)) => Table::parse(&file, &bytes),
            Ok(None) => Err(too_large(&file)),
            Err(source) => Err(TableError::Read { file, source }),
        }
    }

    /// `file` names the table in errors.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Table, TableError> {
        if bytes.len() > MAX_BYTES {
            return Err(too_large(file));
        }
        let whole = |problem: &str| TableError::File { file: file.to_owned(), problem: problem.to_owned() };
        let at = |line: usize, problem: String| TableError::Line { file: file.to_owned(), line, problem };
        // A byte order mark overrides either choice.
        let encoding =
            if str::from_utf8(bytes).is_ok() { encoding_rs::UTF_8 } else { encoding_rs::WINDOWS_1252 };
        let text = encoding.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
        if text.contains('\0') {
            return Err(whole("this is not a text file; save it as CSV in UTF-8"));
        }
        let layout =
            Layout::of(&text).ok_or_else(|| whole("found no header row with two or more columns"))?;
        let mut records = Records::new(&text, layout.delimiter);
        while records.advance().is_some_and(|line| line < layout.header_line) {}
        let names: Vec<String> = records.cells().take(MAX_COLUMNS + 1).map(str::to_owned).collect();
        let mut table =
            Table::with_header(file, &names).map_err(|problem| at(layout.header_line, problem))?;
        while let Some(line) = records.advance() {
            if records.cells().eq(names.iter().map(String::as_str)) {
                continue; // Files that were joined repeat their header.
            }
            if records.cells().skip(names.len()).any(|cell| !cell.is_empty()) {
                let problem = "the row has more cells than the header; put quotes around a cell that holds the separator";
                return Err(at(line, problem.to_owned()));
            }
            if records.has_open_quote() {
                return Err(at(line, "a quote is opened and never closed".to_owned()));
            }
            if table.len() == MAX_ROWS || table.bounds.len() > MAX_BYTES / 2 {
                return Err(whole(&format!("a table may have {MAX_ROWS} rows and {} cells", MAX_BYTES / 2)));
            }
            let cells = records.cells().chain(std::iter::repeat(""));
            for (_, cell) in names.iter().zip(cells).filter(|(name, _)| !name.is_empty()) {
                table.text.push_str(cell);
                table.bounds.push(table.text.len() as u32);
            }
            table.lines.push(line);
        }
        if table.is_empty() {
            return Err(whole("there are no rows under the header"));
        }
        table.refuse_totals()?;
        table.marks = table.find_marks(layout.delimiter);
        Ok(table)
    }

    fn with_header(file: &str, names: &[String]) -> Result<Table, String> {
        if names.len() > MAX_COLUMNS {
            return Err(format!("a table may have {MAX_COLUMNS} columns"));
        }
        let headers: Vec<String> = names.iter().filter(|name| !name.is_empty()).cloned().collect();
        let mut by_name = HashMap::new();
        for (index, name) in headers.iter().enumerate() {
            if by_name.insert(key(name), Column(index)).is_some() {
                return Err(format!("two columns are named {}", excerpt(name)));
            }
        }
        let (text, lines, marks) = Default::default();
        Ok(Table { file: file.to_owned(), headers, by_name, text, bounds: vec![0], lines, marks })
    }

    /// A row that starts with "Total" is a spreadsheet's sum, unless it is an ordinary value of its column.
    fn refuse_totals(&self) -> Result<(), TableError> {
        let is_total =
            |cell: &str| TOTALS.iter().any(|word| cell.trim_end_matches(':').eq_ignore_ascii_case(word));
        let Some(last) = self.rows().next_back() else { return Ok(()) };
        match self.columns().find(|&column| is_total(last.raw(column))) {
            Some(column) if self.rows().filter(|row| is_total(row.raw(column))).count() == 1 => Err(last
                .error(
                    column,
                    format!("{} marks a row of totals; remove that row", excerpt(last.raw(column))),
                )),
            _ => Ok(()),
        }
    }

    /// A column's other numbers settle its decimal mark, or else the table's do.
    fn find_marks(&self, delimiter: u8) -> Vec<Option<Mark>> {
        let in_column = |column: Column| self.rows().find_map(|row| number::mark_shown_by(row.raw(column)));
        let own: Vec<Option<Mark>> = self.columns().map(in_column).collect();
        let shown = |mark: Mark| own.contains(&Some(mark));
        let general = match (shown(Mark::Point), shown(Mark::Comma)) {
            (true, false) => Some(Mark::Point),
            (false, true) => Some(Mark::Comma),
            _ => (delimiter != b';').then_some(Mark::PointIfNoComma),
        };
        own.iter().map(|mark| mark.or(general)).collect()
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    /// The column names as they are spelled, without padding.
    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    pub fn header(&self, column: Column) -> &str {
        &self.headers[column.0]
    }

    pub fn columns(&self) -> impl Iterator<Item = Column> + use<> {
        (0..self.headers.len()).map(Column)
    }

    /// Finds a column whatever its letter case. A space and an underscore count as the same.
    pub fn column(&self, name: &str) -> Option<Column> {
        self.by_name.get(&key(name)).copied()
    }

    pub fn require(&self, name: &str) -> Result<Column, TableError> {
        self.column(name).ok_or_else(|| {
            let known: Vec<String> = self.headers.iter().take(40).map(|header| excerpt(header)).collect();
            let problem = format!("there is no column {name:?}; the columns are {}", known.join(", "));
            TableError::File { file: self.file.clone(), problem }
        })
    }

    /// Whether any cell of the column holds a number.
    pub fn has_numbers(&self, column: Column) -> bool {
        self.rows().any(|row| number::looks_numeric(row.raw(column)))
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = Row<'_>> + ExactSizeIterator {
        (0..self.len()).map(|index| Row { table: self, index })
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
    index: usize,
}

impl<'a> Row<'a> {
    /// The line of the file on which the row starts, from 1.
    pub fn line(&self) -> usize {
        self.table.lines[self.index]
    }

    /// The cell without its padding, whatever it holds.
    pub fn raw(&self, column: Column) -> &'a str {
        let cell = self.index * self.table.headers.len() + column.0;
        let text = &self.table.text[self.table.bounds[cell] as usize..self.table.bounds[cell + 1] as usize];
        text.strip_prefix('\'').filter(|rest| is_guarded(rest)).unwrap_or(text)
    }

    /// The cell's text; an empty cell or NaN is an error.
    pub fn text(&self, column: Column) -> Result<&'a str, TableError> {
        Some(self.raw(column))
            .filter(|text| !text.is_empty() && !text.eq_ignore_ascii_case("nan"))
            .ok_or_else(|| self.missing(column))
    }

    /// A finite number; a missing value is an error.
    pub fn number(&self, column: Column) -> Result<f64, TableError> {
        self.optional_number(column)?.ok_or_else(|| self.missing(column))
    }

    /// A finite number, or `None` for an empty cell, NaN or N/A.
    pub fn optional_number(&self, column: Column) -> Result<Option<f64>, TableError> {
        let text = self.raw(column);
        let problem = match number::read(text, self.table.marks[column.0]) {
            Reading::Number(value) => return Ok(Some(value)),
            _ if MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) => return Ok(None),
            Reading::Ambiguous => {
                "could hold a decimal mark or a thousands separator; write it without the \
                                   separator, or with a fourth decimal"
            }
            Reading::Other => "is not a finite number",
        };
        Err(self.error(column, format!("{} {problem}", excerpt(text))))
    }

    /// An error that names this cell by file, line and column.
    pub fn error(&self, column: Column, problem: impl Into<String>) -> TableError {
        let (file, column) = (self.table.file.clone(), self.table.header(column).to_owned());
        TableError::Cell { file, line: self.line(), column, problem: problem.into() }
    }

    fn missing(&self, column: Column) -> TableError {
        match self.raw(column) {
            "" => self.error(column, "the cell is empty"),
            text => self.error(column, format!("the value is missing ({text})")),
        }
    }
}

/// Users' text as a CSV cell that no spreadsheet runs as a formula. The reader undoes it.
/// Quoting is left to the CSV writer.
pub fn safe_text(text: &str) -> Cow<'_, str> {
    if is_guarded(text) { Cow::Owned(format!("'{text}")) } else { Cow::Borrowed(text) }
}

fn is_guarded(text: &str) -> bool {
    text.trim_start_matches(['\'', ' ']).starts_with(FORMULA_STARTS)
}

fn key(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

/// A cell, quoted and cut short for a message.
fn excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

fn too_large(file: &str) -> TableError {
    let problem = format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20);
    TableError::File { file: file.to_owned(), problem }
}
