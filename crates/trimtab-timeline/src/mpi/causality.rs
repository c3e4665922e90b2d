//! Makes every message arrive no earlier than it left.
//!
//! A receive that is too early is moved to the time of its send. All that follows on its rank moves with it,
//! by an amount that fades, so that calls keep their order and very nearly their length. That can delay a
//! later send, so receives are settled in the order in which they depend on each other.

use super::matching::{Matched, Message, Stray};
use super::rank::{End, Rank};

/// A delay shrinks by one part in this many of the time that passes.
const FADE: i64 = 100;

/// What had to be moved.
#[derive(Clone, Copy, Debug, Default)]
pub struct Repair {
    pub receives: usize,
    pub largest_ns: i64,
}

/// A rank's delays, as (from this time, by this much), in order of time.
#[derive(Clone, Debug, Default)]
struct Delays(Vec<(i64, i64)>);

impl Delays {
    fn apply(&self, time_ns: i64) -> i64 {
        let before = &self.0[..self.0.partition_point(|&(from, _)| from <= time_ns)];
        time_ns.saturating_add(
            before.last().map_or(0, |&(from, delay)| (delay - (time_ns - from) / FADE).max(0)),
        )
    }
}

pub fn enforce(ranks: &mut [Rank], matched: &mut Matched) -> Repair {
    matched.messages.sort_by_key(|message| (message.to.place, message.to.time_ns));
    let delays = settle(ranks.len(), &matched.messages);
    for (rank, delays) in ranks.iter_mut().zip(&delays) {
        for span in rank.spans.iter_mut().chain(&mut rank.unfinished) {
            (span.start_ns, span.end_ns) = (delays.apply(span.start_ns), delays.apply(span.end_ns));
        }
    }
    let Matched { messages, stray_sends, stray_receives } = matched;
    let strays = stray_sends.iter_mut().chain(stray_receives.iter_mut()).map(|stray| &mut stray.end);
    for End { place, time_ns, .. } in
        messages.iter_mut().flat_map(|both| [&mut both.from, &mut both.to]).chain(strays)
    {
        *time_ns = delays[*place as usize].apply(*time_ns);
    }
    // Only a message that depends on its own arrival is still backward, and that pairing cannot be right.
    for Message { channel, from, to, bytes } in
        messages.extract_if(.., |both| both.to.time_ns < both.from.time_ns)
    {
        stray_sends.push(Stray { channel, end: from, bytes: Some(bytes) });
        stray_receives.push(Stray { channel, end: to, bytes: Some(bytes) });
    }
    let moves = || delays.iter().flat_map(|delays| &delays.0);
    Repair { receives: moves().count(), largest_ns: moves().map(|&(_, delay)| delay).max().unwrap_or(0) }
}

/// Works out each rank's delays from messages sorted by receiver and then by time of arrival.
fn settle(ranks: usize, messages: &[Message]) -> Vec<Delays> {
    let mut unsettled: Vec<&[Message]> = vec![&[]; ranks];
    for inbox in messages.chunk_by(|a, b| a.to.place == b.to.place) {
        unsettled[inbox[0].to.place as usize] = inbox;
    }
    let mut delays = vec![Delays::default(); ranks];
    // Each entry is a rank that must be settled up to a time before the entry below it can go on.
    let mut needs: Vec<(usize, i64)> = Vec::new();
    let mut is_needed = vec![false; ranks];
    for first in 0..ranks {
        needs.push((first, i64::MAX));
        while let Some(&(rank, until_ns)) = needs.last() {
            let due =
                |rank: usize, until_ns| unsettled[rank].first().filter(|next| next.to.time_ns <= until_ns);
            let next = due(rank, until_ns);
            is_needed[rank] = next.is_some();
            let Some(&Message { from, to, .. }) = next else {
                needs.pop();
                continue;
            };
            let sender = from.place as usize;
            if !is_needed[sender] && due(sender, from.time_ns).is_some() {
                needs.push((sender, from.time_ns));
                continue;
            }
            let left_ns = delays[sender].apply(from.time_ns);
            if delays[rank].apply(to.time_ns) < left_ns {
                delays[rank].0.push((to.time_ns, left_ns - to.time_ns));
            }
            unsettled[rank] = &unsettled[rank][1..];
        }
    }
    delays
}
