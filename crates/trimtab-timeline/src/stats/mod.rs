//! Statistics for any trace with states and links. A *lane* is a container that has states.

mod batches;
mod lanes;
mod lateness;
mod messages;
mod table;
mod text;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::mpi::JobSummary;
use crate::{ContainerId, Trace};
pub use batches::Batch;
pub use lanes::{CallTime, CallTotal, LaneTime};
pub use messages::{Message, Messages};
pub use table::{Row, write_csv};

/// Everything but the tables of single messages and batches, which [`Messages`] gives.
#[derive(Debug, Serialize)]
pub struct Stats<'a> {
    pub duration_s: f64,
    /// How much longer than the average lane the busiest one worked, as a share of the average.
    pub imbalance: Option<f64>,
    pub calls: Vec<CallTotal<'a>>,
    pub lanes: Vec<LaneTime<'a>>,
    /// The communication matrix, without its empty cells.
    pub pairs: Vec<Pair<'a>>,
    pub sizes: Vec<SizeClass>,
    /// For a folder from `trace record`: its clocks and its completeness.
    pub jobs: Vec<JobSummary>,
}

/// All that one container sent to another.
#[derive(Debug, Serialize)]
pub struct Pair<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub messages: usize,
    /// `None` unless every message has a size.
    pub bytes: Option<u64>,
    pub batches: usize,
    pub fastest_s: f64,
    pub late_sender_s: f64,
    pub late_receiver_s: f64,
    #[serde(skip)]
    ids: [ContainerId; 2],
}

/// The messages whose sizes round up to one power of two.
#[derive(Debug, Serialize)]
pub struct SizeClass {
    pub up_to_bytes: Option<u64>,
    pub messages: usize,
    pub fastest_s: f64,
    pub median_s: f64,
    pub slowest_s: f64,
}

impl<'a> Stats<'a> {
    pub fn of(trace: &'a Trace, jobs: Vec<JobSummary>) -> Stats<'a> {
        let messages = Messages::of(trace);
        let pairs: Vec<Pair> = messages.by_pair().map(pair).collect();
        let lanes = lanes::measure(trace, &pairs);
        Stats {
            duration_s: (trace.end() - trace.start()).0,
            imbalance: lanes::imbalance(&lanes),
            calls: lanes::totals(&lanes),
            lanes,
            pairs,
            sizes: sizes(&messages),
            jobs,
        }
    }
}

fn pair<'a>(messages: &[Message<'a>]) -> Pair<'a> {
    let Message { from, to, link, .. } = messages[0];
    Pair {
        from,
        to,
        messages: messages.len(),
        bytes: total_bytes(messages),
        batches: messages.chunk_by(|a, b| a.batch == b.batch).count(),
        fastest_s: fastest_s(messages),
        late_sender_s: messages.iter().map(|message| message.late_sender_s).sum(),
        late_receiver_s: messages.iter().map(|message| message.late_receiver_s).sum(),
        ids: [link.from, link.to],
    }
}

fn total_bytes(messages: &[Message]) -> Option<u64> {
    messages.iter().try_fold(0_u64, |sum, message| Some(sum.saturating_add(message.bytes?)))
}

fn fastest_s(messages: &[Message]) -> f64 {
    messages.iter().map(|message| message.transfer_s).fold(f64::INFINITY, f64::min)
}

fn sizes(messages: &Messages) -> Vec<SizeClass> {
    let mut classes: BTreeMap<Option<u64>, Vec<f64>> = BTreeMap::new();
    for message in messages.by_pair().flatten() {
        let class = message.bytes.map(|bytes| if bytes == 0 { 0 } else { bytes.next_power_of_two() });
        classes.entry(class).or_default().push(message.transfer_s);
    }
    let class = |(up_to_bytes, mut times): (Option<u64>, Vec<f64>)| {
        times.sort_unstable_by(f64::total_cmp);
        let messages = times.len();
        let median_s = times[(messages - 1) / 2].midpoint(times[messages / 2]);
        SizeClass { up_to_bytes, messages, fastest_s: times[0], median_s, slowest_s: times[messages - 1] }
    };
    classes.into_iter().map(class).collect()
}

#[cfg(test)]
mod tests;
