//! Each link as a message, and who waited for whom.

use serde::Serialize;

use super::batches::{self, Batch};
use super::lateness::blame;
use crate::{ContainerId, Link, Seconds, Trace};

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
    /// How long the sender was held before the receiver came for this.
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
        let number = |name| trace.field(link.extra, name)?.as_int();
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
pub(super) fn rounded(Seconds(time): Seconds) -> f64 {
    if time.abs() < 1e3 { (time * 1e12).round() / 1e12 } else { time }
}
