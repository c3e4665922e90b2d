//! Who waited for whom.
//!
//! A program waits in one blocking call, or in a series of polls and the call that ends it. Either is a
//! *wait* here. A trace does not say what a wait was for, so it is charged to the messages that it could have
//! been for, and of those to the latest alone. No moment counts twice.

use foldhash::HashMap;

use super::lanes::is_waiting;
use super::messages::{Message, rounded};
use crate::{ContainerId, Link, Name, Seconds, Trace, mpi};

/// What a call can be waiting for.
#[derive(Clone, Copy, Default)]
struct Habits {
    /// It returns at once, and is repeated.
    polls: bool,
    /// It looks for a message that a later call will receive.
    probes: bool,
    /// It waits for what an earlier call started.
    completes: bool,
    starts_send: bool,
    starts_receive: bool,
}

impl Habits {
    /// `None` for a state that is work.
    fn of(state: &str) -> Option<Habits> {
        let call = mpi::call_name(state).unwrap_or_default();
        let tests = call.starts_with("test") || call == "request_get_status";
        let starts = call.starts_with("start") || call.starts_with("isendrecv");
        is_waiting(state).then(|| Habits {
            polls: tests || call == "iprobe" || call == "improbe",
            probes: call.ends_with("probe"),
            completes: tests || call.starts_with("wait"),
            starts_send: starts || (call.starts_with('i') && call.ends_with("send")),
            starts_receive: starts || call == "irecv" || call == "imrecv",
        })
    }
}

struct Call {
    start: Seconds,
    end: Seconds,
    habits: Habits,
    /// The time in all calls before this one.
    before: Seconds,
    /// Its position in `Lane::waits`.
    wait: usize,
}

#[derive(Clone, Copy)]
struct Wait {
    start: Seconds,
    end: Seconds,
    probes: bool,
    completes: bool,
}

/// A container's waiting states, in order of their start.
#[derive(Default)]
struct Lane {
    calls: Vec<Call>,
    waits: Vec<Wait>,
    /// When receives were posted.
    posts: Vec<Seconds>,
}

impl Lane {
    fn group(&mut self, arrivals: &[Seconds]) {
        self.calls.sort_by(|a, b| a.start.total_cmp(&b.start));
        let (mut before, mut is_open) = (Seconds(0.0), false);
        for call in &mut self.calls {
            let Call { start, end, habits: Habits { polls, probes, completes, starts_receive, .. }, .. } =
                *call;
            match self.waits.last_mut().filter(|_| is_open && (probes || completes)) {
                Some(wait) => {
                    (wait.end, wait.probes, wait.completes) =
                        (end, wait.probes || probes, wait.completes || completes)
                }
                None => self.waits.push(Wait { start, end, probes, completes }),
            }
            (call.before, call.wait) = (before, self.waits.len() - 1);
            before = before + (end - start);
            let next_arrival = arrivals.get(arrivals.partition_point(|&time| time <= start));
            is_open = polls && next_arrival.is_none_or(|&time| time > end);
            self.posts.extend(starts_receive.then_some(start));
        }
    }

    fn last(&self, has_begun: impl Fn(Seconds) -> bool) -> Option<&Call> {
        self.calls[..self.calls.partition_point(|call| has_begun(call.start))].last()
    }

    /// The call that a link leaves: at a boundary, the one that begins there.
    fn sending(&self, link: &Link) -> Option<&Call> {
        self.last(|start| start <= link.start).filter(|call| link.start <= call.end)
    }

    /// The call that a link reaches: at a boundary, the one that ends there.
    fn receiving(&self, link: &Link) -> Option<&Call> {
        self.last(|start| start < link.end).filter(|call| link.end <= call.end)
    }

    /// The wait that began before `time` and had not ended then.
    fn wait_at(&self, time: Seconds) -> Option<usize> {
        self.last(|start| start < time).map(|call| call.wait).filter(|&wait| time <= self.waits[wait].end)
    }

    /// The time inside a wait's calls between two moments. What lies between its polls is work.
    fn waited(&self, wait: usize, from: Seconds, to: Seconds) -> Seconds {
        let Wait { start, end, .. } = self.waits[wait];
        let until = |time: Seconds| {
            let call = self.last(|start| start <= time);
            call.map_or(Seconds(0.0), |call| call.before + (time.min(call.end) - call.start))
        };
        (until(to.min(end)) - until(from.max(start))).max(Seconds(0.0))
    }
}

fn lanes(trace: &Trace, messages: &[Message]) -> Vec<Lane> {
    let mut lanes: Vec<Lane> = trace.containers().map(|_| Lane::default()).collect();
    let mut known: HashMap<Name, Option<Habits>> = HashMap::default();
    for track in trace.states() {
        lanes[track.container.index()].calls.extend(track.items.iter().filter_map(|state| {
            let habits = (*known.entry(state.value).or_insert_with(|| Habits::of(trace.text(state.value))))?;
            Some(Call { start: state.start, end: state.end, habits, before: Seconds(0.0), wait: 0 })
        }));
    }
    let mut arrivals = vec![Vec::new(); lanes.len()];
    messages.iter().for_each(|Message { link, .. }| arrivals[link.to.index()].push(link.end));
    for (lane, mut arrivals) in lanes.iter_mut().zip(arrivals) {
        arrivals.sort_by(Seconds::total_cmp);
        lane.group(&arrivals);
    }
    lanes
}

/// The receiver's wait that was under way when the message left, and how long it had lasted.
fn late_sender(link: &Link, receiver: &Lane) -> Option<(usize, Seconds)> {
    let sent = link.start.min(link.end);
    let wait = receiver.wait_at(sent)?;
    let Wait { start, end, probes, .. } = receiver.waits[wait];
    (probes || link.end <= end).then(|| (wait, receiver.waited(wait, start, sent)))
}

/// The sender's wait that was under way when the receiver came for the message, and how long it had lasted.
fn late_receiver(link: &Link, sender: &Lane, receiver: &Lane) -> Option<(usize, Seconds)> {
    let (send, receive) = (sender.sending(link)?, receiver.receiving(link)?);
    // Depending on the protocol, either posting a receive or waiting for it lets the sender go.
    let posts = &receiver.posts[..receiver.posts.partition_point(|&time| time < receive.start)];
    let posts = &posts[posts.partition_point(|&time| time <= link.start)..];
    [Some(&receive.start), posts.last(), posts.first()].into_iter().flatten().find_map(|&came| {
        let wait = sender.wait_at(came).filter(|_| link.start < came)?;
        let Wait { start, completes, .. } = sender.waits[wait];
        let polled = receiver.waited(receive.wait, start, came);
        (wait == send.wait || (completes && send.habits.starts_send))
            .then(|| (wait, sender.waited(wait, start, came) - polled))
    })
}

/// For each wait, the longest delay and the message that caused it.
type Charges = HashMap<(ContainerId, usize), (f64, usize)>;

/// Fills in the late senders and receivers.
pub(super) fn blame(trace: &Trace, messages: &mut [Message]) {
    let lanes = lanes(trace, messages);
    let (mut senders, mut receivers) = (Charges::default(), Charges::default());
    for (index, Message { link, .. }) in messages.iter().enumerate() {
        let charge = |charges: &mut Charges, lane, (wait, delay)| {
            let (longest, delay) = (charges.entry((lane, wait)).or_insert((0.0, index)), rounded(delay));
            if delay > longest.0 {
                *longest = (delay, index);
            }
        };
        let (sender, receiver) = (&lanes[link.from.index()], &lanes[link.to.index()]);
        late_sender(link, receiver).into_iter().for_each(|late| charge(&mut senders, link.to, late));
        late_receiver(link, sender, receiver)
            .into_iter()
            .for_each(|late| charge(&mut receivers, link.from, late));
    }
    senders.values().for_each(|&(delay, index)| messages[index].late_sender_s = delay);
    // A send may need no receiver, but a receive always needs its sender, who is therefore charged first.
    for (wait, (delay, index)) in receivers {
        let charged = senders.get(&wait).map_or(0.0, |&(delay, _)| delay);
        messages[index].late_receiver_s = rounded(Seconds(delay - charged)).max(0.0);
    }
}
