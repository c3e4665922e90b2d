//! Groups messages into the batches in which they travelled.
//!
//! A trace does not show packets, so this is an estimate. A message joins the batch before it if it was sent
//! before that batch began to arrive, and arrived straight after the batch's last message: within ten times
//! the lower quartile of the gaps between arrivals, and within half the fastest transfer.

use serde::Serialize;

use super::{Message, fastest_s, total_bytes};

const GAP_FACTOR: f64 = 10.0;

#[derive(Debug, Serialize)]
pub struct Batch<'a> {
    pub batch: usize,
    pub from: &'a str,
    pub to: &'a str,
    pub messages: usize,
    pub bytes: Option<u64>,
    pub first_sent_s: f64,
    pub last_sent_s: f64,
    pub first_received_s: f64,
    pub last_received_s: f64,
}

impl<'a> Batch<'a> {
    /// The messages are in order of arrival, and there is at least one.
    pub(super) fn new(messages: &[Message<'a>]) -> Batch<'a> {
        let Message { batch, from, to, sent_s, received_s, .. } = messages[0];
        let sent = || messages.iter().map(|message| message.sent_s);
        Batch {
            batch,
            from,
            to,
            messages: messages.len(),
            bytes: total_bytes(messages),
            first_sent_s: sent().fold(sent_s, f64::min),
            last_sent_s: sent().fold(sent_s, f64::max),
            first_received_s: received_s,
            last_received_s: messages[messages.len() - 1].received_s,
        }
    }
}

/// Cuts one pair's messages, which are in order of arrival, into batches.
pub(super) fn split<'m, 'a>(
    mut messages: &'m mut [Message<'a>],
) -> impl Iterator<Item = &'m mut [Message<'a>]> {
    let mut gaps: Vec<f64> = messages.windows(2).map(|two| two[1].received_s - two[0].received_s).collect();
    gaps.sort_unstable_by(f64::total_cmp);
    let quartile = gaps.get(gaps.len().saturating_sub(1) / 4).copied().unwrap_or(0.0);
    let longest_gap_s = (GAP_FACTOR * quartile).min(fastest_s(messages) / 2.0).max(0.0);
    std::iter::from_fn(move || {
        let first_arrival_s = messages.first()?.received_s;
        let joins = |two: &&[Message]| {
            two[1].sent_s < first_arrival_s && two[1].received_s - two[0].received_s <= longest_gap_s
        };
        let length = 1 + messages.windows(2).take_while(joins).count();
        messages.split_off_mut(..length)
    })
}
