//! Pairs sends with receives.
//!
//! Messages with the same sender, receiver, communicator and tag do not overtake each other, and receives
//! take them in the order they were posted. A wildcard receive is recorded with the source and tag that it
//! got. So on each channel the n-th send belongs to the n-th posted receive, whenever that completed.

use std::mem::take;

use super::rank::{Channel, End, Rank, Receive, Send};

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub channel: Channel,
    pub from: End,
    pub to: End,
    pub bytes: u64,
}

/// A send or receive with no partner.
#[derive(Clone, Copy, Debug)]
pub struct Stray {
    pub channel: Channel,
    pub end: End,
    pub bytes: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Matched {
    pub messages: Vec<Message>,
    pub stray_sends: Vec<Stray>,
    pub stray_receives: Vec<Stray>,
}

impl Matched {
    fn stray_send(&mut self, Send { channel, end, bytes }: Send) {
        self.stray_sends.push(Stray { channel, end, bytes: Some(bytes) });
    }

    fn stray_receive(&mut self, Receive { channel, end, bytes, is_abandoned, .. }: Receive) {
        self.stray_receives.extend((!is_abandoned).then_some(Stray { channel, end, bytes }));
    }
}

/// Takes the ranks' sends and receives.
pub fn pair(ranks: &mut [Rank]) -> Matched {
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    for (place, rank) in (0..).zip(ranks) {
        sends.extend(
            take(&mut rank.sends).into_iter().map(|send| Send { end: End { place, ..send.end }, ..send }),
        );
        let placed = |receive: Receive| Receive { end: End { place, ..receive.end }, ..receive };
        receives.extend(take(&mut rank.receives).into_iter().map(placed));
    }
    // Stable, because the sends of one MPI_Startall have one time.
    sends.sort_by_key(|send| (send.channel, send.end.time_ns));
    receives.sort_unstable_by_key(|receive| (receive.channel, receive.order));

    let mut matched = Matched::default();
    let mut receives = receives.into_iter().peekable();
    for send in sends {
        while let Some(receive) = receives.next_if(|receive| receive.channel < send.channel) {
            matched.stray_receive(receive);
        }
        match receives.next_if(|receive| receive.channel == send.channel) {
            Some(receive)
                if !receive.is_abandoned && receive.bytes.is_none_or(|bytes| bytes == send.bytes) =>
            {
                let Send { channel, end: from, bytes } = send;
                matched.messages.push(Message { channel, from, to: receive.end, bytes });
            }
            // Sizes that differ show that a call went unseen. No arrow is better than a wrong one.
            other => {
                matched.stray_send(send);
                other.into_iter().for_each(|receive| matched.stray_receive(receive));
            }
        }
    }
    receives.for_each(|receive| matched.stray_receive(receive));
    matched
}
