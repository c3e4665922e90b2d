//! Each link as a message, and who waited for whom.

use foldhash::HashMap;
use serde::Serialize;

use super::batches::{self, Batch};
use super::lanes::is_waiting;
use crate::{ContainerId, Link, Seconds, State, Trace};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Message<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub bytes: Option<u64>,
    pub tag: Option<i64>,
    pub communicator: Option<i64>,
    pub sent_s: f64,
    pub received_s: f64,
    pub transfer_s: f64,
    /// How long the receiver had been waiting when this was sent.
    pub late_sender_s: f64,
    /// How long the sender was held before the receiver entered the call that took this.
    pub late_receiver_s: f64,
    /// Batches are numbered from 1, in order of arrival.
    pub batch: usize,
    #[serde(skip)]
    pub(super) link: &'a Link,
}

/// A trace's messages, sorted by sender, receiver and time of arrival.
#[derive(Debug)]
pub struct Messages<'a>(Vec<Message<'a>>);

impl<'a> Messages<'a> {
    pub fn of(trace: &'a Trace) -> Messages<'a> {
        let links = trace.links().iter().flat_map(|track| &track.items);
        let mut messages: Vec<Message> = links.map(|link| Message::new(trace, link)).collect();
        blame(trace, &mut messages);
        messages.sort_by(|a, b| a.pair().cmp(&b.pair()).then(a.link.end.total_cmp(&b.link.end)));
        let pairs = messages.chunk_by_mut(|a, b| a.pair() == b.pair());
        let mut batches: Vec<&mut [Message]> = pairs.flat_map(batches::split).collect();
        batches.sort_by(|a, b| a[0].link.end.total_cmp(&b[0].link.end));
        for (number, batch) in (1..).zip(batches) {
            batch.iter_mut().for_each(|message| message.batch = number);
        }
        Messages(messages)
    }

    pub(super) fn by_pair(&self) -> impl Iterator<Item = &[Message<'a>]> {
        self.0.chunk_by(|a, b| a.pair() == b.pair())
    }

    pub fn batches(&self) -> Vec<Batch<'a>> {
        let mut batches: Vec<Batch> = self.0.chunk_by(|a, b| a.batch == b.batch).map(Batch::new).collect();
        batches.sort_unstable_by_key(|batch| batch.batch);
        batches
    }

    pub fn in_order_sent(mut self) -> Vec<Message<'a>> {
        self.0.sort_by(|a, b| a.link.start.total_cmp(&b.link.start));
        self.0
    }
}

impl<'a> Message<'a> {
    fn new(trace: &'a Trace, link: &'a Link) -> Message<'a> {
        let number = |name| match trace.field(link.extra, name)? {
            crate::Field::Int(number) => Some(number),
            crate::Field::Text(text) => text.parse().ok(),
        };
        Message {
            from: trace.container_name(link.from),
            to: trace.container_name(link.to),
            bytes: number("Size").and_then(|size: i64| size.try_into().ok()),
            tag: number("Tag"),
            communicator: number("Communicator"),
            sent_s: link.start.0,
            received_s: link.end.0,
            transfer_s: rounded(link.end - link.start),
            late_sender_s: 0.0,
            late_receiver_s: 0.0,
            batch: 0,
            link,
        }
    }

    fn pair(&self) -> (ContainerId, ContainerId) {
        (self.link.from, self.link.to)
    }
}

/// A difference of two times without the noise of the subtraction. No trace resolves less than a picosecond.
fn rounded(Seconds(time): Seconds) -> f64 {
    if time.abs() < 1e3 { (time * 1e12).round() / 1e12 } else { time }
}

/// The states in which each container waits, in order of their start.
struct Waits<'a>(HashMap<ContainerId, Vec<&'a State>>);

/// A waiting state, by its container and its position there.
type WaitId = (ContainerId, usize);

impl<'a> Waits<'a> {
    fn of(trace: &'a Trace) -> Waits<'a> {
        let mut waits: HashMap<ContainerId, Vec<&State>> = HashMap::default();
        for track in trace.states() {
            let waiting = track.items.iter().filter(|state| is_waiting(trace.text(state.value)));
            waits.entry(track.container).or_default().extend(waiting);
        }
        waits.values_mut().for_each(|states| states.sort_by(|a, b| a.start.total_cmp(&b.start)));
        Waits(waits)
    }

    /// The call that a link leaves: at a boundary, the one that begins there.
    fn sending(&self, link: &Link) -> Option<(WaitId, &'a State)> {
        self.last(link.from, |state| state.start <= link.start).filter(|(_, state)| link.start < state.end)
    }

    /// The call that a link reaches: at a boundary, the one that ends there.
    fn receiving(&self, link: &Link) -> Option<(WaitId, &'a State)> {
        self.last(link.to, |state| state.start < link.end).filter(|(_, state)| link.end <= state.end)
    }

    fn last(
        &self,
        container: ContainerId,
        has_begun: impl Fn(&State) -> bool,
    ) -> Option<(WaitId, &'a State)> {
        let states = self.0.get(&container)?;
        let position = states.partition_point(|state| has_begun(state)).checked_sub(1)?;
        Some(((container, position), states[position]))
    }
}

/// Fills in the late senders and receivers. A call that waits for several partners is charged to the latest
/// alone, so that no moment counts twice.
fn blame(trace: &Trace, messages: &mut [Message]) {
    #[derive(Clone, Copy)]
    enum Late {
        Sender,
        Receiver,
    }
    let waits = Waits::of(trace);
    let mut latest: HashMap<WaitId, (f64, usize, Late)> = HashMap::default();
    for (index, Message { link, .. }) in messages.iter().enumerate() {
        let Some((receive_id, receive)) = waits.receiving(link) else { continue };
        let (id, waited, late) = if receive.start < link.start {
            (receive_id, link.start.min(link.end) - receive.start, Late::Sender)
        } else if let Some((send_id, _)) = waits.sending(link).filter(|(_, send)| receive.start < send.end) {
            (send_id, receive.start - link.start, Late::Receiver)
        } else {
            continue;
        };
        let charge = (rounded(waited), index, late);
        latest
            .entry(id)
            .and_modify(|known| *known = if charge.0 > known.0 { charge } else { *known })
            .or_insert(charge);
    }
    for (waited_s, index, late) in latest.into_values() {
        match late {
            Late::Sender => messages[index].late_sender_s = waited_s,
            Late::Receiver => messages[index].late_receiver_s = waited_s,
        }
    }
}
