//! The statistics as people read them. Long tables keep their heaviest rows; JSON has them all.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use super::{Pair, Stats};
use crate::Seconds;
use crate::mpi::{Alignment, JobSummary};

const MOST_ROWS: usize = 20;
/// Up to this many lanes, communication is shown as a grid.
const WIDEST_GRID: usize = 8;

impl Display for Stats<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let messages: usize = self.pairs.iter().map(|pair| pair.messages).sum();
        writeln!(
            out,
            "Lanes: {}. Messages: {messages}. Duration: {}.",
            self.lanes.len(),
            time(self.duration_s)
        )?;
        if let Some(imbalance) = self.imbalance {
            writeln!(
                out,
                "Load imbalance: the busiest lane works {:.1}% longer than the average.",
                imbalance * 100.0
            )?;
        }
        self.write_calls(out)?;
        self.write_lanes(out)?;
        self.write_grid(out)?;
        self.write_pairs(out)?;
        self.write_sizes(out)?;
        self.jobs.iter().try_for_each(|job| write_job(out, job))
    }
}

impl Stats<'_> {
    fn write_calls(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let lifetime_s: f64 = self.lanes.iter().map(|lane| lane.lifetime_s).sum();
        let rows = self.calls.iter().map(|call| {
            vec![
                call.name.to_owned(),
                call.count.to_string(),
                time(call.time_s),
                format!("{:.1}%", 100.0 * call.time_s / lifetime_s.max(f64::MIN_POSITIVE)),
                time(call.time_s / call.count as f64),
                call.slowest_lane.to_owned(),
                time(call.slowest_lane_s),
            ]
        });
        table(out, &["Call", "Count", "Time", "Share", "Mean", "Most on", "There"], rows)
    }

    fn write_lanes(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut lanes: Vec<_> = self.lanes.iter().collect();
        if lanes.len() > MOST_ROWS {
            lanes.sort_by(|a, b| b.work_s.total_cmp(&a.work_s));
        }
        let rows = lanes.iter().map(|lane| {
            let times = [lane.work_s, lane.waiting_s, lane.late_sender_s, lane.late_receiver_s].map(time);
            let most = lane.calls.first().map(|call| [call.name.to_owned(), time(call.time_s)]);
            [lane.name.to_owned()].into_iter().chain(times).chain(most.unwrap_or_default()).collect()
        });
        table(out, &["Lane", "Work", "Waiting", "Late senders", "Late receivers", "Most in", "There"], rows)
    }

    fn write_grid(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let ends: BTreeSet<_> =
            self.pairs.iter().flat_map(|pair| [(pair.ids[0], pair.from), (pair.ids[1], pair.to)]).collect();
        if ends.len() > WIDEST_GRID {
            return Ok(());
        }
        let cell = |pair: &Pair| pair.bytes.map_or_else(|| format!("{} messages", pair.messages), size);
        let cells: BTreeMap<_, _> = self.pairs.iter().map(|pair| (pair.ids, cell(pair))).collect();
        let rows = ends.iter().map(|&(from, name)| {
            let sent = ends.iter().map(|&(to, _)| cells.get(&[from, to]).map_or("-", String::as_str));
            [name].into_iter().chain(sent).map(str::to_owned).collect()
        });
        let header: Vec<&str> =
            ["From \\ to"].into_iter().chain(ends.iter().map(|&(_, name)| name)).collect();
        table(out, &header, rows)
    }

    fn write_pairs(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut pairs: Vec<&Pair> = self.pairs.iter().collect();
        pairs.sort_by(|a, b| {
            (b.late_sender_s + b.late_receiver_s).total_cmp(&(a.late_sender_s + a.late_receiver_s))
        });
        let rows = pairs.iter().map(|pair| {
            let counts =
                [pair.messages.to_string(), pair.batches.to_string(), or_unknown(pair.bytes.map(size))];
            let times = [pair.fastest_s, pair.late_sender_s, pair.late_receiver_s].map(time);
            [format!("{} > {}", pair.from, pair.to)].into_iter().chain(counts).chain(times).collect()
        });
        let header =
            ["Pair", "Messages", "Batches (est.)", "Size", "Fastest", "Sender late", "Receiver late"];
        table(out, &header, rows)
    }

    fn write_sizes(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.sizes.iter().map(|class| {
            let times = [class.fastest_s, class.median_s, class.slowest_s].map(time);
            [or_unknown(class.up_to_bytes.map(size)), class.messages.to_string()]
                .into_iter()
                .chain(times)
                .collect()
        });
        table_of(out, &["Size up to", "Messages", "Fastest", "Median", "Slowest"], rows, usize::MAX)
    }
}

fn write_job(out: &mut Formatter<'_>, job: &JobSummary) -> fmt::Result {
    let rows = job.ranks.iter().map(|rank| {
        let drift =
            rank.drift_ppm.zip(rank.drift_error_ppm).map(|(ppm, error)| format!("{ppm:.1} ± {error:.1} ppm"));
        let method = match rank.alignment {
            Alignment::Reference => "reference",
            Alignment::StartAndEnd => "start and end",
            Alignment::StartOnly => "start only",
            Alignment::WallClock => "wall clock",
        };
        let figures = [rank.offset_s.map(time), rank.error_bound_s.map(time), drift].map(or_unknown);
        [format!("rank {}", rank.rank), rank.host.clone(), method.to_owned()]
            .into_iter()
            .chain(figures)
            .collect()
    });
    table(out, &["Clock of", "Host", "Measured", "Offset", "Error bound", "Drift"], rows)?;
    writeln!(out, "\n{job}")?;
    writeln!(
        out,
        "Messages: {} matched, {} with untraced ranks, {} sends and {} receives unmatched.",
        job.matched_messages, job.with_untraced_ranks, job.unmatched_sends, job.unmatched_receives
    )?;
    if job.moved_receives > 0 {
        let (moved, largest) = (job.moved_receives, time(job.largest_move_s));
        writeln!(out, "Receives moved to follow their sends: {moved}, by at most {largest}.")?;
    }
    Ok(())
}

/// One line on what was recorded.
impl Display for JobSummary {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let bytes = self.ranks.iter().fold(0_u64, |sum, rank| sum.saturating_add(rank.record_bytes));
        write!(out, "Traced {} of {} ranks in {}", self.ranks.len(), self.world_size, size(bytes))?;
        match self.error_bound().filter(|_| self.ranks.len() > 1) {
            Some(Seconds(bound_s))
                if self.ranks.iter().any(|rank| rank.alignment == Alignment::StartOnly) =>
            {
                write!(out, "; clocks within {} of the reference at the start.", time(bound_s))
            }
            Some(Seconds(bound_s)) => write!(out, "; clocks within {} of the reference.", time(bound_s)),
            None => write!(out, "."),
        }
    }
}

fn table(
    out: &mut Formatter<'_>,
    header: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
) -> fmt::Result {
    table_of(out, header, rows, MOST_ROWS)
}

fn table_of(
    out: &mut Formatter<'_>,
    header: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    most: usize,
) -> fmt::Result {
    let count = rows.len();
    if count == 0 {
        return Ok(());
    }
    // A name from a trace must not drive the terminal, nor stretch the table without end.
    let printable =
        |cell: &str| cell.chars().take(60).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
    let mut lines: Vec<Vec<String>> = vec![header.iter().map(|cell| printable(cell)).collect()];
    lines.extend(rows.take(most).map(|row| row.iter().map(|cell| printable(cell)).collect()));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    for line in &lines {
        write!(out, "\n{:1$}", line[0], widths[0])?;
        line.iter().zip(&widths).skip(1).try_for_each(|(cell, width)| write!(out, "  {cell:>width$}"))?;
    }
    if count > most {
        write!(out, "\n({} more with --json)", count - most)?;
    }
    writeln!(out)
}

fn or_unknown(text: Option<String>) -> String {
    text.unwrap_or_else(|| "-".to_owned())
}

fn time(seconds: f64) -> String {
    match seconds.abs() {
        0.0 => "0".to_owned(),
        ..1e-6 => format!("{:.0} ns", seconds * 1e9),
        ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.3} s"),
    }
}

fn size(bytes: u64) -> String {
    match bytes.checked_ilog2().unwrap_or(0).min(40) / 10 {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / f64::from(1 << 10).powi(power as i32))
        }
    }
}
