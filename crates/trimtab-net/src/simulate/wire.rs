//! Carries messages between tasks, in order on each channel: small ones as delays, large ones as flows.

use foldhash::HashMap;

use super::costs::Costs;
use super::flows::{Flows, Link};
use super::queue::Slab;
use crate::op::Task;

pub type MessageId = u32;

pub struct Message {
    pub from: Task,
    pub to: Task,
    pub bytes: u64,
    pub sent_s: f64,
    /// Unknown until its flow has ended.
    pub arrives_s: Option<f64>,
    /// What a receive costs once the message is there.
    pub recv_s: f64,
    pub is_large: bool,
    /// Whether its send and its receive block, where they still wait to hear of it.
    pub sender: Option<bool>,
    pub receiver: Option<bool>,
    /// The next message that waits for the same tag's receive.
    pub next_unmatched: Option<MessageId>,
    /// The sender is free once the flow starts, because the rest fits in its buffers.
    is_buffered: bool,
    work_s: f64,
    latency_s: f64,
    next_on_channel: Option<MessageId>,
}

/// From one task to another.
#[derive(Default)]
struct Channel {
    last_arrival_s: Option<f64>,
    /// The last message that is flowing or waiting to.
    tail: Option<MessageId>,
    batch_room: u32,
}

/// What follows from the end of a flow.
pub struct Ended {
    pub arrived: MessageId,
    /// The message behind it, if its send is complete now.
    pub buffered: Option<MessageId>,
}

pub struct Wire<'a> {
    pub messages: Slab<Message>,
    pub flows: Flows,
    costs: Costs<'a>,
    channels: HashMap<(Task, Task), Channel>,
    hosts: u32,
}

/// Each host has a link out, a link in, and two more for messages between its own tasks.
const LINKS_PER_HOST: u32 = 4;

impl<'a> Wire<'a> {
    pub fn new(costs: Costs<'a>, hosts: u32) -> Self {
        let flows = Flows::new((LINKS_PER_HOST * hosts) as usize);
        Wire { messages: Slab::new(), flows, costs, channels: HashMap::default(), hosts }
    }

    fn route(&self, from: Task, to: Task) -> [Link; 2] {
        let (from, to) = (from % self.hosts, to % self.hosts);
        let inside = if from == to { 2 } else { 0 };
        [LINKS_PER_HOST * from + inside, LINKS_PER_HOST * to + inside + 1]
    }

    /// Returns the message and the time that its sender spends in the call at least.
    pub fn send(&mut self, now_s: f64, from: Task, to: Task, bytes: u64, blocks: bool) -> (MessageId, f64) {
        let (price, route) = (self.costs.price(bytes), self.route(from, to));
        let channel = self.channels.entry((from, to)).or_default();
        // A channel cools from its last arrival on, and is idle by the time that a reply could be back.
        let idle_s = channel.last_arrival_s.map_or(f64::INFINITY, |arrival_s| now_s - arrival_s);
        let coldness =
            if channel.tail.is_some() || idle_s <= 0.0 { 0.0 } else { (idle_s / price.one_way_s).min(1.0) };
        let blend = |warm_s: f64, cold_s: f64| warm_s + coldness * (cold_s - warm_s);
        if coldness == 1.0 {
            channel.batch_room = 0;
        }
        let own_s = if blocks { price.send_s } else { price.isend_s };
        let batched_s = self.costs.batched_send_s(bytes, &price, &mut channel.batch_room);
        let call_s = blend(batched_s.unwrap_or(own_s.min(price.gap_s)), own_s.min(price.one_way_s));

        let is_flow = price.is_large || channel.tail.is_some();
        let is_buffered = !price.is_large || price.send_s < price.one_way_s / 2.0;
        // A link that lets a first burst through above its rate earns that back while it is idle.
        let least_work_s = price.gap_s.min(price.one_way_s);
        let rest_s = if channel.tail.is_some() { 0.0 } else { idle_s.max(0.0) };
        let arrives_s = (!is_flow).then(|| {
            let queues = route.iter().any(|&link| self.flows.is_busy(link));
            let alone_s = now_s + price.one_way_s + if queues { self.costs.queueing_s } else { 0.0 };
            channel.last_arrival_s.map_or(alone_s, |ahead_s| alone_s.max(ahead_s + price.gap_s))
        });
        let holds_sender = price.is_large && (!is_buffered || channel.tail.is_some());
        let id = self.messages.insert(Message {
            from,
            to,
            bytes,
            sent_s: now_s,
            arrives_s,
            recv_s: blend(price.recv_s.min(price.gap_s), price.recv_s.min(price.one_way_s)),
            is_large: price.is_large,
            sender: holds_sender.then_some(blocks),
            receiver: None,
            next_unmatched: None,
            is_buffered,
            work_s: (price.gap_s - rest_s).max(least_work_s),
            latency_s: price.one_way_s - least_work_s,
            next_on_channel: None,
        });
        if !is_flow {
            channel.last_arrival_s = arrives_s;
        } else if let Some(ahead) = channel.tail.replace(id) {
            self.messages.items[ahead as usize].next_on_channel = Some(id);
        } else {
            self.flows.start(now_s, route, self.messages.items[id as usize].work_s, id);
        }
        (id, call_s)
    }

    /// Ends the flow that is due, and starts the next on its channel.
    pub fn end_flow(&mut self, now_s: f64) -> Option<Ended> {
        let arrived = self.flows.end_next()?;
        let message = &mut self.messages.items[arrived as usize];
        let (from, to, next) = (message.from, message.to, message.next_on_channel);
        let channel = self.channels.get_mut(&(from, to))?;
        let in_order_s = channel.last_arrival_s.map_or(0.0, |ahead_s| ahead_s + message.work_s);
        message.arrives_s = Some(in_order_s.max(now_s + message.latency_s));
        channel.last_arrival_s = message.arrives_s;
        match next {
            Some(next) => {
                self.flows.start(now_s, self.route(from, to), self.messages.items[next as usize].work_s, next)
            }
            None => channel.tail = None,
        }
        Some(Ended { arrived, buffered: next.filter(|&next| self.messages.items[next as usize].is_buffered) })
    }
}
