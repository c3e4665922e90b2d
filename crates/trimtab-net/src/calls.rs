//! A recorded trace as each task's communication calls, with the messages that they sent and received.

use std::collections::BTreeMap;

use trimtab_timeline::{ContainerId, Field, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Init,
    Finalize,
    Send,
    Isend,
    Recv,
    Wait,
    Collective { communicator: i64, bytes: u64 },
    Other,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub kind: Kind,
    pub start_s: f64,
    pub end_s: f64,
    /// Places in [`Calls::messages`].
    pub sent: Vec<usize>,
    pub received: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Places in [`Calls::tasks`].
    pub from: usize,
    pub to: usize,
    pub bytes: Option<u64>,
    pub sent_s: f64,
    pub received_s: f64,
}

pub struct Calls {
    /// Each task's name, and its calls in order.
    pub tasks: Vec<(String, Vec<Call>)>,
    /// In order of sending.
    pub messages: Vec<Message>,
}

fn kind(name: &str, communicator: Option<i64>, bytes: Option<u64>) -> Kind {
    let name = name.to_ascii_lowercase();
    match (name.trim_start_matches("pmpi_").trim_start_matches("mpi_"), communicator) {
        ("init" | "init_thread", _) => Kind::Init,
        ("finalize", _) => Kind::Finalize,
        ("send" | "ssend" | "rsend" | "bsend", _) => Kind::Send,
        ("isend" | "issend" | "irsend" | "ibsend", _) => Kind::Isend,
        ("recv" | "receive", _) => Kind::Recv,
        (name, _) if name.starts_with("wait") => Kind::Wait,
        (name, Some(communicator)) if !name.starts_with('i') => {
            Kind::Collective { communicator, bytes: bytes.unwrap_or(0) }
        }
        _ => Kind::Other,
    }
}

impl Calls {
    pub fn of(trace: &Trace) -> Calls {
        let number = |extra, name| trace.field(extra, name).and_then(Field::as_int);
        let size = |extra| number(extra, "Size").and_then(|bytes| u64::try_from(bytes).ok());
        let call =
            |kind, start_s, end_s| Call { kind, start_s, end_s, sent: Vec::new(), received: Vec::new() };

        let mut lanes: BTreeMap<ContainerId, Vec<Call>> = BTreeMap::new();
        for track in trace.states() {
            // Only innermost states are calls; those around them are the program's own phases.
            let nested = track.items.iter().skip(1).map(|next| next.depth).chain([0]);
            let innermost = track.items.iter().zip(nested).filter(|(state, next)| *next <= state.depth);
            lanes.entry(track.container).or_default().extend(innermost.map(|(state, _)| {
                let kind =
                    kind(trace.text(state.value), number(state.extra, "Communicator"), size(state.extra));
                call(kind, state.start.0, state.end.0)
            }));
        }
        let mut links: Vec<_> = trace.links().iter().flat_map(|track| &track.items).collect();
        links.sort_by(|a, b| a.start.total_cmp(&b.start));
        for end in links.iter().flat_map(|link| [link.from, link.to]) {
            lanes.entry(end).or_default();
        }
        let (ids, mut lanes): (Vec<ContainerId>, Vec<Vec<Call>>) = lanes.into_iter().unzip();
        let in_order = |lane: &mut Vec<Call>| lane.sort_by(|a, b| a.start_s.total_cmp(&b.start_s));
        lanes.iter_mut().for_each(in_order);

        // An end of a message that lies in no call becomes a call of its own.
        let mut strays: Vec<(usize, Call)> = Vec::new();
        let mut messages = Vec::with_capacity(links.len());
        for (index, link) in links.iter().enumerate() {
            let [from, to] = [link.from, link.to].map(|id| ids.partition_point(|&other| other < id));
            let (sent_s, received_s) = (link.start.0, link.end.0);
            messages.push(Message { from, to, bytes: size(link.extra), sent_s, received_s });
            let begun = lanes[from].partition_point(|call| call.start_s <= sent_s);
            match lanes[from][..begun].last_mut().filter(|call| sent_s <= call.end_s) {
                Some(call) => call.sent.push(index),
                None => strays.push((from, Call { sent: vec![index], ..call(Kind::Other, sent_s, sent_s) })),
            }
            let begun = lanes[to].partition_point(|call| call.start_s < received_s);
            match lanes[to][..begun].last_mut().filter(|call| received_s <= call.end_s) {
                Some(call) => call.received.push(index),
                None => strays
                    .push((to, Call { received: vec![index], ..call(Kind::Other, received_s, received_s) })),
            }
        }
        strays.into_iter().for_each(|(lane, call)| lanes[lane].push(call));
        for lane in &mut lanes {
            lane.retain(|call| {
                call.kind != Kind::Other || !call.sent.is_empty() || !call.received.is_empty()
            });
            in_order(lane);
        }
        let names = ids.iter().map(|&id| trace.container_name(id).to_owned());
        Calls { tasks: names.zip(lanes).collect(), messages }
    }
}
