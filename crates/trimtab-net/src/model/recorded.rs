//! Takes from a recorded trace the calls that show a cost rather than a wait for a late partner.

use std::collections::BTreeMap;

use trimtab_timeline::Trace;

use super::samples::SMALL_BYTES;
use super::{Operation, Samples};
use crate::calls::{Call, Calls, Kind, Message};

const FEWEST_IN_TRAIN: usize = 4;
const FEWEST_IN_BURST: usize = 16;

/// Returns the number of messages that had a size.
pub fn add(trace: &Trace, samples: &mut Samples) -> usize {
    let Calls { tasks, messages } = Calls::of(trace);
    let mut ends: Vec<[Option<&Call>; 2]> = vec![[None; 2]; messages.len()];
    for call in tasks.iter().flat_map(|(_, calls)| calls) {
        call.sent.iter().for_each(|&message| ends[message][0] = Some(call));
        call.received.iter().for_each(|&message| ends[message][1] = Some(call));
    }
    let mut pairs: BTreeMap<(usize, usize), Vec<Message>> = BTreeMap::new();
    for (message, ends) in messages.iter().zip(ends) {
        let (Some(bytes), [Some(send), Some(receive)]) = (message.bytes, ends) else { continue };
        let earlier = pairs.entry((message.from, message.to)).or_default();
        let is_alone = earlier.last().is_none_or(|before| before.received_s <= message.sent_s);
        earlier.push(*message);
        let is_awaited = receive.start_s <= send.start_s;
        match send.kind {
            Kind::Isend => samples.add(Operation::Isend, bytes, duration_s(send)),
            // A send that was still running when its receive began may have been waiting for it.
            Kind::Send if is_awaited || send.end_s <= receive.start_s => {
                samples.add(Operation::Send, bytes, duration_s(send));
            }
            _ => {}
        }
        if receive.received.len() == 1 && is_awaited && is_alone {
            samples.add(Operation::Pingpong, bytes, 2.0 * (message.received_s - message.sent_s));
        } else if receive.kind == Kind::Recv && send.end_s + duration_s(receive) <= receive.start_s {
            samples.add(Operation::Recv, bytes, duration_s(receive));
        }
    }
    pairs.values().for_each(|messages| add_trains(messages, samples));
    tasks.iter().for_each(|(_, calls)| add_bursts(calls, &messages, samples));
    pairs.values().map(Vec::len).sum()
}

fn duration_s(call: &Call) -> f64 {
    call.end_s - call.start_s
}

/// A train is messages of one size, each sent before the one ahead of it arrived.
fn add_trains(messages: &[Message], samples: &mut Samples) {
    for train in messages.chunk_by(|a, b| a.bytes == b.bytes && b.sent_s < a.received_s) {
        if let [Message { bytes: Some(bytes), received_s, .. }, .., last] = *train
            && train.len() >= FEWEST_IN_TRAIN
            && last.received_s > received_s
        {
            samples.add(Operation::Stream, bytes, (last.received_s - received_s) / (train.len() - 1) as f64);
        }
    }
}

fn add_bursts(calls: &[Call], messages: &[Message], samples: &mut Samples) {
    let small_send_to = |call: &Call| {
        let message = messages[*call.sent.first()?];
        (matches!(call.kind, Kind::Send | Kind::Isend) && message.bytes? <= SMALL_BYTES).then_some(message.to)
    };
    let runs = calls.chunk_by(|a, b| small_send_to(a).is_some() && small_send_to(a) == small_send_to(b));
    let bursts = runs.filter(|run| run.len() >= FEWEST_IN_BURST);
    samples.bursts.extend(bursts.map(|burst| burst.iter().map(duration_s).collect()));
}
