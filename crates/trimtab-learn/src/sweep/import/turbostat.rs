//! turbostat: a table per interval, whose first row is the summary of all CPUs.

use super::{DRAM_POWER, Fault, PACKAGE_POWER, Sums, bare, lines, number};

const DEFAULT_INTERVAL: f64 = 5.0;
const TIME: &str = "time_of_day_seconds";
/// The summary row has a dash in these.
const TOPOLOGY: [&str; 4] = ["cpu", "core", "die", "package"];
/// A column, its counter, and whether it is an amount for the interval.
const COLUMNS: [(&str, &str, bool); 10] = [
    ("avg_mhz", "avg_mhz", false),
    ("busy%", "busy_percent", false),
    ("%busy", "busy_percent", false),
    ("bzy_mhz", "busy_mhz", false),
    ("uncmhz", "uncore_mhz", false),
    ("ipc", "ipc", false),
    ("pkgwatt", PACKAGE_POWER, false),
    ("ramwatt", DRAM_POWER, false),
    ("pkg_j", PACKAGE_POWER, true),
    ("ram_j", DRAM_POWER, true),
];

struct Summary {
    line: usize,
    time: Option<f64>,
    /// One per entry of [`COLUMNS`].
    values: [Option<f64>; COLUMNS.len()],
}

pub(super) fn read(text: &str, interval: Option<f64>) -> Option<Result<Sums, Fault>> {
    let (mut sums, mut summaries) = (Sums::default(), Vec::new());
    let (mut header, mut stated): (Vec<String>, _) = (Vec::new(), None);
    let mut wants_summary = false;
    for (line, text) in lines(text) {
        // Old versions pad with spaces.
        let separator = if text.trim().contains('\t') { '\t' } else { ' ' };
        let cells: Vec<&str> = text.split(separator).map(bare).filter(|cell| !cell.is_empty()).collect();
        // The second form heads the one table of `turbostat COMMAND`.
        if let ["Measurement", "interval:", seconds, _] | [seconds, "sec"] = cells[..] {
            stated = number(seconds);
        } else if is_header(&cells) {
            (header, wants_summary) = (cells.iter().map(|cell| cell.to_lowercase()).collect(), true);
        } else if wants_summary && (cells.len() > 2 || cells.len() == header.len()) {
            let has_cpu_rows = header.iter().any(|name| TOPOLOGY.contains(&name.as_str()));
            match summary(line, &header, &cells) {
                Some(summary) => summaries.push(summary),
                None => sums.damaged.push(line),
            }
            wants_summary = !has_cpu_rows;
        } else if cells.contains(&"-") && !header.is_empty() {
            // The header before it was lost, or the job's output came between the two.
            summaries.extend(summary(line, &header, &cells));
        }
    }
    (!header.is_empty()).then(|| add_summaries(sums, &summaries, stated.or(interval)))
}

fn add_summaries(mut sums: Sums, summaries: &[Summary], interval: Option<f64>) -> Result<Sums, Fault> {
    let gap = |at: usize| Some(summaries.get(at)?.time? - summaries[at.checked_sub(1)?].time?);
    let usual = sums.assume(interval.or(gap(1).map(f64::abs)), DEFAULT_INTERVAL);
    for (at, summary) in summaries.iter().enumerate() {
        let seconds = gap(at).unwrap_or(usual);
        // After a row that was left out, an amount covers only the last interval of the gap.
        let counted = if seconds > 1.5 * usual { usual } else { seconds };
        let rates = COLUMNS.iter().zip(summary.values).filter_map(|(&(_, name, is_amount), value)| {
            Some((name, if is_amount { value? / counted } else { value? }))
        });
        sums.add(summary.line, seconds, rates)?;
    }
    Ok(sums)
}

fn is_header(cells: &[&str]) -> bool {
    let is_known =
        |cell: &&str| COLUMNS.iter().any(|(name, ..)| *name != "ipc" && cell.eq_ignore_ascii_case(name));
    cells.iter().any(is_known) && cells.iter().all(|cell| number(cell).is_none())
}

fn summary(line: usize, header: &[String], cells: &[&str]) -> Option<Summary> {
    let fits = |(name, cell): (&String, &&str)| match TOPOLOGY.contains(&name.as_str()) {
        true => *cell == "-",
        false => number(cell).is_some() || *cell == "-" || name.ends_with("apic"),
    };
    if cells.len() != header.len() || !header.iter().zip(cells).all(fits) {
        return None;
    }
    // The job's output can run into the start of the header.
    let value = |wanted: &str| {
        let is_named = |(at, name): (usize, &String)| name == wanted || at == 0 && name.contains(wanted);
        number(cells[header.iter().enumerate().position(is_named)?])
    };
    Some(Summary { line, time: value(TIME), values: COLUMNS.map(|(name, ..)| value(name)) })
}
