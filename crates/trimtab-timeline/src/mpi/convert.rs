//! Draws jobs in the event model: a lane per rank, a state per call and a link per message.

use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;
use trimtab_mpi::call::Call;

use super::Job;
use super::matching::Stray;
use super::rank::{End, Rank, Span};
use crate::warnings::Warnings;
use crate::{Builder, ContainerId, Endpoint, Extra, Field, Name, Seconds, State, Trace, TrackId};

/// The extra fields that an item may have. Equal ones are stored once.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Details {
    bytes: Option<u64>,
    tag: Option<u32>,
    comm: u64,
    peer: Option<u32>,
}

#[derive(Clone, Copy)]
struct Lane {
    container: ContainerId,
    calls: TrackId<State>,
}

struct Canvas {
    builder: Builder,
    origin_ns: i64,
    call_names: Vec<Name>,
    extras: HashMap<Details, Extra>,
    /// Short numbers for the current job's communicators. `MPI_COMM_WORLD` is 0.
    comms: HashMap<u64, i64>,
    /// The current job's lanes, by a rank's place and its thread.
    lanes: HashMap<(u32, u32), Lane>,
}

pub fn to_trace(jobs: Vec<Job>, warnings: Warnings) -> Trace {
    let origin_ns = jobs.iter().flat_map(|job| &job.ranks).filter_map(start_of).min().unwrap_or(0);
    let mut builder = Builder::new();
    warnings.hand_to(&mut builder);
    builder.set_origin(UNIX_EPOCH + Duration::from_nanos(origin_ns.unsigned_abs()));
    let call_names = Call::ALL.iter().map(|call| builder.name(call.name())).collect();
    let (extras, comms, lanes) = Default::default();
    let mut canvas = Canvas { builder, origin_ns, call_names, extras, comms, lanes };
    let is_alone = jobs.len() == 1;
    for (number, job) in (1..).zip(jobs) {
        canvas.job(job, &if is_alone { String::new() } else { format!("job {number} ") });
    }
    canvas.builder.finish()
}

fn start_of(rank: &Rank) -> Option<i64> {
    rank.spans.iter().chain(&rank.unfinished).map(|span| span.start_ns).min()
}

fn end_of(rank: &Rank) -> Option<i64> {
    rank.spans.iter().chain(&rank.unfinished).map(|span| span.end_ns).max()
}

impl Canvas {
    fn job(&mut self, Job { ranks, matched, summary }: Job, prefix: &str) {
        summary.warnings().iter().for_each(|warning| self.builder.warn(format!("{prefix}{warning}")));
        (self.extras, self.comms, self.lanes) = Default::default();
        let job_end_ns = ranks.iter().filter_map(end_of).max().unwrap_or(self.origin_ns);
        for (place, rank) in (0..).zip(ranks) {
            self.rank(place, &rank, &format!("{prefix}rank {}", rank.number), job_end_ns);
        }
        let (track, value) = (self.builder.links(ContainerId::ROOT, "Message"), self.builder.name("message"));
        for message in matched.messages {
            let (tag, comm) = (Some(message.channel.tag), message.channel.comm);
            let extra = self.extra(Details { bytes: Some(message.bytes), tag, comm, peer: None });
            self.builder.link(track, self.endpoint(message.from), self.endpoint(message.to), value, extra);
        }
        matched.stray_sends.iter().for_each(|stray| self.stray(stray, "send", stray.channel.to));
        matched.stray_receives.iter().for_each(|stray| self.stray(stray, "receive", stray.channel.from));
    }

    fn rank(&mut self, place: u32, rank: &Rank, name: &str, job_end_ns: i64) {
        for &comm in &rank.communicators {
            let next = self.comms.len() as i64;
            self.comms.entry(comm).or_insert(next);
        }
        let start = self.time(start_of(rank).unwrap_or(job_end_ns));
        let container = self.builder.container(ContainerId::ROOT, "Rank", name, start);
        self.lanes.insert((place, 0), Lane { container, calls: self.builder.states(container, "MPI call") });

        let mut collectives = rank.collectives.iter().peekable();
        for (position, &span) in rank.spans.iter().enumerate() {
            let mut extra = Extra::NONE;
            while let Some(found) = collectives.next_if(|collective| collective.span == position) {
                extra = self.extra(Details { bytes: found.bytes, comm: found.comm, ..Details::default() });
            }
            self.call(place, name, span, extra);
        }
        for &span in &rank.unfinished {
            let extra = self.builder.extra([("Returned", Field::Text("never"))]);
            self.call(place, name, Span { end_ns: job_end_ns, ..span }, extra);
            let events = self.builder.events(self.lanes[&(place, span.thread)].container, "Stopped in");
            self.builder.event(events, self.time(span.start_ns), span.call.name(), extra);
        }
        // A container is stretched to cover all that it holds.
        self.builder.end_container(container, start);
    }

    fn call(&mut self, place: u32, rank_name: &str, span: Span, extra: Extra) {
        let (start, end) = (self.time(span.start_ns), self.time(span.end_ns));
        let lane = self.lanes.get(&(place, span.thread)).copied().unwrap_or_else(|| {
            let (rank, name) =
                (self.lanes[&(place, 0)].container, format!("{rank_name} thread {}", span.thread));
            let container = self.builder.container(rank, "Thread", &name, start);
            let lane = Lane { container, calls: self.builder.states(container, "MPI call") };
            *self.lanes.entry((place, span.thread)).or_insert(lane)
        });
        self.builder.state(lane.calls, start, end, self.call_names[span.call as usize], extra);
    }

    fn stray(&mut self, &Stray { channel, end, bytes }: &Stray, what: &str, peer: u32) {
        let extra =
            self.extra(Details { bytes, tag: Some(channel.tag), comm: channel.comm, peer: Some(peer) });
        let Endpoint { container, time } = self.endpoint(end);
        let track = self.builder.events(container, "Unmatched");
        self.builder.event(track, time, what, extra);
    }

    fn extra(&mut self, details: Details) -> Extra {
        *self.extras.entry(details).or_insert_with(|| {
            let fields = [
                ("Size", details.bytes.and_then(|bytes| bytes.try_into().ok())),
                ("Tag", details.tag.map(i64::from)),
                ("Communicator", self.comms.get(&details.comm).copied()),
                ("Peer", details.peer.map(i64::from)),
            ];
            self.builder
                .extra(fields.into_iter().filter_map(|(name, value)| Some((name, Field::Int(value?)))))
        })
    }

    fn endpoint(&self, end: End) -> Endpoint {
        Endpoint { container: self.lanes[&(end.place, end.thread)].container, time: self.time(end.time_ns) }
    }

    fn time(&self, axis_ns: i64) -> Seconds {
        Seconds::from_nanos(axis_ns - self.origin_ns)
    }
}
