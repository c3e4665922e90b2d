//! Finding a table's separator and its header among title rows.

use super::number::looks_numeric;

/// On a tie the earlier one wins: commas also turn up inside the cells of other files.
const DELIMITERS: [u8; 4] = *b"\t;,|";
const SAMPLED_ROWS: usize = 200;
const SAMPLED_BYTES: usize = 1 << 20;

/// The rows of a text that are not blank, with their line numbers.
pub(super) struct Records<'a> {
    text: &'a str,
    reader: csv::Reader<&'a [u8]>,
    record: csv::StringRecord,
    /// Where the current record starts.
    offset: usize,
    line: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        Records { text, reader, record: csv::StringRecord::new(), offset: 0, line: 1 }
    }

    /// Moves to the next row, and gives its line.
    pub fn advance(&mut self) -> Option<usize> {
        loop {
            let bytes = self.text.as_bytes();
            let position = self.reader.position().byte() as usize;
            let start = position + bytes[position..].iter().take_while(|&&byte| byte == b'\n').count();
            // Valid text in memory, read flexibly, gives no errors.
            if !self.reader.read_record(&mut self.record).ok()? {
                return None;
            }
            self.line += bytes[self.offset..start].iter().filter(|&&byte| byte == b'\n').count();
            self.offset = start;
            if self.cells().any(|cell| !cell.is_empty()) {
                return Some(self.line);
            }
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(|cell| {
            let trimmed =
                cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
            // Padding before a quote hides it from the CSV parser.
            let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            unquoted.filter(|_| cell.starts_with(' ')).unwrap_or(trimmed)
        })
    }

    /// Whether the row's last cell swallowed the rest of the file.
    pub fn has_open_quote(&self) -> bool {
        self.reader.position().byte() as usize == self.text.len()
            && self.record.iter().next_back().is_some_and(|cell| cell.contains('\n'))
            && self.text[self.offset..].matches('"').count() % 2 == 1
    }
}

pub(super) struct Layout {
    pub delimiter: u8,
    pub header_line: usize,
}

struct Shape {
    line: usize,
    cells: usize,
    filled: usize,
    numbers: usize,
}

impl Layout {
    /// The separator is the one under which most rows show a number; without numbers, most rows split.
    pub fn of(text: &str) -> Option<Layout> {
        let sample = &text[..text.floor_char_boundary(SAMPLED_BYTES)];
        let candidates = DELIMITERS.into_iter().rev().filter_map(|delimiter| {
            let shapes = shapes(sample, delimiter);
            let header = header(&shapes)?;
            let split = || shapes.iter().filter(|row| row.line >= header.line && row.filled > 1);
            let numeric = split().filter(|row| row.numbers > 0).count();
            let fit = (header.numbers == 0, numeric, if numeric == 0 { split().count() } else { 0 });
            Some((fit, Layout { delimiter, header_line: header.line }))
        });
        candidates.max_by_key(|(fit, _)| *fit).map(|(_, layout)| layout)
    }
}

fn shapes(sample: &str, delimiter: u8) -> Vec<Shape> {
    let mut records = Records::new(sample, delimiter);
    let next = || {
        Some(Shape {
            line: records.advance()?,
            cells: records.cells().count(),
            filled: records.cells().filter(|cell| !cell.is_empty()).count(),
            numbers: records.cells().filter(|cell| looks_numeric(cell)).count(),
        })
    };
    std::iter::from_fn(next).take(SAMPLED_ROWS).collect()
}

/// The first row about as full as the data under it, which starts at the first full row with a number.
fn header(shapes: &[Shape]) -> Option<&Shape> {
    let mut filled: Vec<usize> = shapes.iter().map(|row| row.filled).filter(|&filled| filled > 1).collect();
    filled.sort_unstable();
    let usual = *filled.get(filled.len() / 2)?;
    let wide: Vec<&Shape> = shapes.iter().filter(|row| row.filled > 1 && row.filled * 2 > usual).collect();
    let leading = wide.iter().take_while(|row| row.numbers == 0).count();
    // Of several rows of words above the data, the fullest is the header, and the first of those.
    let words = wide[..leading].iter().rev().max_by_key(|row| (row.filled.min(usual), row.cells.min(usual)));
    let later = || wide.iter().take(10).find(|row| row.numbers == 0 && row.filled >= usual);
    // A data frame may number its columns, but data has more rows with numbers than just the first.
    words.or_else(later).or(wide.first().filter(|row| row.numbers < row.filled)).copied()
}
