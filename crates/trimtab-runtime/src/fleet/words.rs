//! Figures, lists and tables for people.

use trimtab_learn::printable;
use trimtab_timeline::page::Table;

/// A sentence names this many of a list.
const MOST_NAMED: usize = 5;
const WIDEST_CELL: usize = 100;

/// Three digits or so, with a prefix: `61.5 W`, `1.20 MJ`.
pub fn scaled(value: f64, unit: &str) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) = prefixes.into_iter().find(|(size, _)| value >= size * 0.9995).unwrap_or((1.0, ""));
    match value / size {
        value if value > 0.0 && value < 0.01 => format!("{value:.2e} {unit}"),
        value @ ..9.995 => format!("{value:.2} {prefix}{unit}"),
        value @ ..99.95 => format!("{value:.1} {prefix}{unit}"),
        value => format!("{value:.0} {prefix}{unit}"),
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..600.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// Users' text, safe for a terminal.
pub fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// `a, b, c, d, e and 7 more`.
pub fn listed<T: AsRef<str>>(names: impl ExactSizeIterator<Item = T>) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let named: Vec<String> = names.take(MOST_NAMED).map(|name| clipped(name.as_ref(), WIDEST_CELL)).collect();
    named.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// The first `most` rows, without the columns that are empty in all of them.
pub fn table<const N: usize>(
    caption: &str,
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    most: usize,
) -> Table {
    let caption = match rows.len() {
        all if all > most => format!("{caption} ({most} of {all}; --json has all)"),
        _ => caption.to_owned(),
    };
    let rows: Vec<[String; N]> = rows.take(most).collect();
    let used: Vec<usize> = (0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    let cell = |text: &str| if text.is_empty() { "-".to_owned() } else { printable(text) };
    Table {
        caption,
        header: used.iter().map(|&at| header[at].to_owned()).collect(),
        rows: rows.iter().map(|row| used.iter().map(|&at| cell(&row[at])).collect()).collect(),
    }
}

/// A table for a terminal. The last column, which may hold a path, is never padded.
pub fn aligned(table: &Table) -> String {
    let last = table.header.len().saturating_sub(1);
    let clip = |(at, cell): (usize, &String)| clipped(cell, if at == last { 4096 } else { WIDEST_CELL });
    let rows = [&table.header].into_iter().chain(&table.rows);
    let rows: Vec<Vec<String>> = rows.map(|row| row.iter().enumerate().map(clip).collect()).collect();
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().filter(|_| at < last);
    let widths: Vec<usize> = (0..table.header.len()).map(|at| width(at).unwrap_or(0)).collect();
    let line = |row: &Vec<String>| -> String {
        row.iter()
            .zip(&widths)
            .map(|(cell, &width)| format!("  {cell:width$}"))
            .chain(["\n".into()])
            .collect()
    };
    format!("{}\n{}", table.caption, rows.iter().map(line).collect::<String>())
}
