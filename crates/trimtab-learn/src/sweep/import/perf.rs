//! `perf stat -x SEPARATOR -I MS`: one line per interval and event, and per CPU or socket if asked.

use std::collections::BTreeMap;

use super::{DRAM_POWER, Fault, INSTRUCTIONS, PACKAGE_POWER, Sums, cells, lines, number};

struct Count {
    time: f64,
    event: String,
    /// `None` if the event is not supported, or never had its turn on a counter.
    value: Option<f64>,
}

/// The counts that share a time.
#[derive(Default)]
struct Interval {
    line: usize,
    end: f64,
    events: BTreeMap<String, f64>,
}

pub(super) fn read(text: &str) -> Option<Result<Sums, Fault>> {
    let separator = lines(text).find_map(|(_, line)| {
        [';', '\t', '|', ','].into_iter().find(|&separator| !matches!(count(line, separator), Ok(None)))
    })?;
    Some(read_with(text, separator))
}

fn read_with(text: &str, separator: char) -> Result<Sums, Fault> {
    let mut sums = Sums::default();
    let (mut start, mut current) = (0.0, Interval::default());
    for (line, text) in lines(text) {
        let Some(count) = count(text, separator).map_err(|problem| (line, problem.to_owned()))? else {
            // Comments, the job's own messages and lines with a metric alone are no damage.
            let cells = cells(text, separator);
            if timestamp(cells[0]).is_some() && cells.get(1..4).is_none_or(|cells| cells[1..] != ["", ""]) {
                sums.damaged.push(line);
            }
            continue;
        };
        if count.time != current.end {
            let next = Interval { line, end: count.time, events: BTreeMap::new() };
            let finished = std::mem::replace(&mut current, next);
            if finished.line > 0 {
                finished.add_to(&mut sums, std::mem::replace(&mut start, finished.end))?;
            }
        }
        if let Some(value) = count.value {
            *current.events.entry(count.event).or_default() += value;
        }
    }
    current.add_to(&mut sums, start)?;
    Ok(sums)
}

impl Interval {
    fn add_to(&self, sums: &mut Sums, start: f64) -> Result<(), Fault> {
        let seconds = self.end - start;
        let rates = self.events.iter().map(|(event, count)| match event.as_str() {
            "instructions" => (INSTRUCTIONS, count / seconds / 1e6),
            "energy_pkg" => (PACKAGE_POWER, count / seconds),
            "energy_ram" => (DRAM_POWER, count / seconds),
            other => (other, count / seconds),
        });
        let cycles =
            self.events.get("cycles").or(self.events.get("cpu_cycles")).filter(|cycles| **cycles > 0.0);
        let ipc =
            self.events.get("instructions").zip(cycles).map(|(retired, cycles)| ("ipc", retired / cycles));
        sums.add(self.line, seconds, rates.chain(ipc))
    }
}

fn timestamp(cell: &str) -> Option<f64> {
    number(cell).filter(|_| cell.contains(['.', ',']))
}

/// `TIME, [CPU or SOCKET, CPUS], VALUE, UNIT, EVENT, RUNNING, PERCENT, ...`
fn count(line: &str, separator: char) -> Result<Option<Count>, &'static str> {
    let cells = cells(line, separator);
    let Some((time, first)) = timestamp(cells[0]).zip(cells.get(1)) else { return Ok(None) };
    let is_value = |cell: &str| number(cell).is_some() || cell.starts_with("<not ");
    let is_aggregate =
        first.strip_prefix(['S', 'N']).is_some_and(|id| id.starts_with(|c: char| c.is_ascii_digit()));
    let place = if is_value(first) { 0 } else { 1 + usize::from(is_aggregate) };
    let Some([value, unit, rest @ ..]) = cells.get(1 + place..) else { return Ok(None) };
    if number(unit).is_some() && rest.first().is_some_and(|unit| ["msec", "Joules", "MiB"].contains(unit)) {
        return Err("decimal commas are mixed up with the separator; run perf with -x';' or LC_ALL=C");
    }
    // The terms of a raw event, between its slashes, are separated by commas too.
    let slashes = |cell: &&str| cell.matches('/').count();
    let length = match rest.first().map(slashes) {
        Some(1) => rest.iter().skip(1).position(|cell| slashes(cell) > 0).map_or(1, |at| at + 2),
        _ => 1,
    };
    let Some((event, after)) = rest.split_at_checked(length).filter(|(_, after)| after.len() >= 2) else {
        return Ok(None);
    };
    if !is_value(value) || number(unit).is_some() || !event[0].contains(char::is_alphabetic) {
        return Ok(None);
    }
    // An event that was on a counter all the while, and was not counted, had nothing to count: the job slept.
    let slept = *value == "<not counted>" && after.iter().take(3).any(|cell| number(cell) == Some(100.0));
    let value = number(value).or(slept.then_some(0.0));
    Ok(Some(Count { time, event: event_name(&event.join(",")), value }))
}

/// Without modifiers, and without the PMU where that only says which kind of core counted.
fn event_name(event: &str) -> String {
    let name = match event.split('/').collect::<Vec<_>>()[..] {
        ["cpu" | "cpu_core" | "cpu_atom" | "power", name, _] => name.to_owned(),
        [pmu, name, _] => format!("{pmu}_{name}"),
        _ => event.to_owned(),
    };
    let is_modifier = |suffix: &str| suffix.chars().all(|c| "ukhIGHpPSDWe".contains(c));
    let name =
        name.rsplit_once(':').filter(|(_, suffix)| is_modifier(suffix)).map_or(&name[..], |(name, _)| name);
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_")
}
