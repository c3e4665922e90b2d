//! Intel PCM's CSV: a row of section names, a row of column names, then one row per interval.

use super::{DRAM_POWER, Fault, INSTRUCTIONS, PACKAGE_POWER, Sums, cells, lines, number};

const DAY: f64 = 86_400.0;
const DEFAULT_INTERVAL: f64 = 1.0;
const RATIOS: [&str; 8] = ["exec", "ipc", "freq", "afreq", "l2hit", "l3hit", "l2mpi", "l3mpi"];
/// Millions of events, or gigabytes, in the interval.
const COUNTS: [&str; 5] = ["l2miss", "l3miss", "read", "write", INSTRUCTIONS];
const ENERGIES: [(&str, &str); 2] =
    [("proc energy (joules)", PACKAGE_POWER), ("dram energy (joules)", DRAM_POWER)];

struct Counter {
    name: &'static str,
    /// To be added up.
    columns: Vec<usize>,
    is_count: bool,
}

struct Row {
    line: usize,
    time_of_day: f64,
    ticks: Option<f64>,
    values: Vec<Option<f64>>,
}

pub(super) fn read(text: &str, interval: Option<f64>) -> Option<Result<Sums, Fault>> {
    let ((header_line, _), separator) =
        lines(text).find_map(|line| Some((line, header_separator(line.1)?)))?;
    let lower =
        |line: &str| cells(line, separator).iter().map(|cell| cell.to_lowercase()).collect::<Vec<_>>();
    let mut above: Vec<Vec<String>> = Vec::new();
    for (_, line) in lines(text).take_while(|(number, _)| *number <= header_line) {
        above.truncate(1);
        above.insert(0, lower(line));
    }
    let (names, sections) = (&above[0], above.get(1).map_or(&[][..], Vec::as_slice));
    let counters = find_counters(names, sections);
    let width = names.iter().rposition(|name| !name.is_empty())? + 1;
    let ticks = names.iter().position(|name| name == "time(ticks)");

    let (mut sums, mut rows) = (Sums::default(), Vec::new());
    for (line, text) in lines(text).skip_while(|(number, _)| *number <= header_line) {
        let cells = cells(text, separator);
        let is_whole = cells.len() >= width && cells[width..].iter().all(|cell| cell.is_empty());
        match cells.get(1).and_then(|time| time_of_day(time)).filter(|_| is_whole) {
            Some(time_of_day) => {
                let value = |counter: &Counter| counter.columns.iter().map(|&at| number(cells[at])).sum();
                let ticks = ticks.and_then(|at| number(cells[at]));
                rows.push(Row { line, time_of_day, ticks, values: counters.iter().map(value).collect() });
            }
            None if header_separator(text).is_some() => {
                return Some(Err((line, "a second header begins here; a log must hold one run".to_owned())));
            }
            // PCM and the job print messages of their own between the rows.
            None if cells.len() <= 2 => {}
            None => sums.damaged.push(line),
        }
    }
    Some(add_rows(sums, &counters, &rows, interval))
}

fn add_rows(
    mut sums: Sums,
    counters: &[Counter],
    rows: &[Row],
    interval: Option<f64>,
) -> Result<Sums, Fault> {
    // Midnight may pass, but a gap of over half a day is the clock going back.
    let gap =
        |from: &Row, to: &Row| (to.time_of_day - from.time_of_day + DAY / 2.0).rem_euclid(DAY) - DAY / 2.0;
    let gaps: Vec<f64> = rows.windows(2).map(|pair| gap(&pair[0], &pair[1])).collect();
    let mut sorted = gaps.clone();
    sorted.sort_by(f64::total_cmp);
    let usual = match sorted.get(sorted.len().saturating_sub(1) / 2) {
        Some(&usual) => usual,
        None => sums.assume(interval, DEFAULT_INTERVAL),
    };
    let ticks_per_second = rows.iter().skip(1).zip(&gaps).filter_map(|(row, gap)| Some(row.ticks? / gap));
    // A row that was left out makes the gap after it longer than the interval that the next row counts.
    let ticks_per_second = ticks_per_second.filter(|rate| rate.is_normal()).reduce(f64::max);
    for (at, row) in rows.iter().enumerate() {
        let follows_damage = at > 0 && {
            let next_damaged = sums.damaged.partition_point(|&line| line < rows[at - 1].line);
            sums.damaged.get(next_damaged).is_some_and(|&line| line < row.line)
        };
        let by_ticks = row.ticks.zip(ticks_per_second).map(|(ticks, rate)| ticks / rate).filter(|s| *s > 0.0);
        let counted = if at == 0 || follows_damage { by_ticks.unwrap_or(usual) } else { gaps[at - 1] };
        let rates = counters.iter().zip(&row.values).filter_map(|(counter, value)| {
            Some((counter.name, if counter.is_count { (*value)? / counted } else { (*value)? }))
        });
        sums.add(row.line, if at == 0 { counted.abs().max(1e-3) } else { gaps[at - 1] }, rates)?;
    }
    Ok(sums)
}

fn header_separator(line: &str) -> Option<char> {
    [';', ',', '\t'].into_iter().find(|&separator| {
        let mut names = line.split(separator).map(super::bare);
        ["date", "time"]
            .iter()
            .all(|wanted| names.next().is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
            && names.any(|name| name.eq_ignore_ascii_case("exec"))
    })
}

/// The whole system's columns come first, and the same names recur for each socket and core.
fn find_counters(names: &[String], sections: &[String]) -> Vec<Counter> {
    let section = |at: usize| {
        sections.iter().take(at + 1).rfind(|name| !name.is_empty()).map_or("system", String::as_str)
    };
    let of_system = |name: &str| {
        names
            .iter()
            .position(|other| other == name)
            .filter(|&at| section(at).starts_with("system"))
            .map(|at| vec![at])
    };
    let of_sockets = |energy: &str| {
        let start = sections.iter().position(|name| name == energy)?;
        let sockets =
            (start..names.len()).take_while(|&at| section(at) == energy && names[at].starts_with("skt"));
        Some(sockets.collect::<Vec<_>>()).filter(|columns| !columns.is_empty())
    };
    let plain = RATIOS.iter().chain(&COUNTS).map(|name| (*name, of_system(name)));
    let energies =
        ENERGIES.iter().map(|(column, name)| (*name, of_system(column).or_else(|| of_sockets(column))));
    let counter = |(name, columns): (&'static str, Option<Vec<usize>>)| {
        Some(Counter { name, columns: columns?, is_count: !RATIOS.contains(&name) })
    };
    plain.chain(energies).filter_map(counter).collect()
}

fn time_of_day(cell: &str) -> Option<f64> {
    let [hours, minutes, seconds] = cell.split(':').collect::<Vec<_>>()[..] else { return None };
    Some(number(hours)? * 3600.0 + number(minutes)? * 60.0 + number(seconds)?)
}
