//! One rank's records, with their times on the common axis.

use trimtab_mpi::call::Call;
use trimtab_mpi::format::{Envelope, Record};
use trimtab_mpi::reader::{RankFile, ReadError};

use super::Clock;

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start_ns: i64,
    pub end_ns: i64,
    pub thread: u32,
    pub call: Call,
}

/// Messages on one channel arrive in the order they were sent. Ranks are those of `MPI_COMM_WORLD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Channel {
    pub from: u32,
    pub to: u32,
    pub comm: u64,
    pub tag: u32,
}

/// One end of a message: the start of the call that sent it, or the end of the call that completed it.
#[derive(Clone, Copy, Debug)]
pub struct End {
    /// The rank's position among the job's traced ranks.
    pub place: u32,
    pub thread: u32,
    pub time_ns: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Send {
    pub channel: Channel,
    pub end: End,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Receive {
    pub channel: Channel,
    pub end: End,
    pub order: u64,
    pub bytes: Option<u64>,
    pub is_abandoned: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Collective {
    /// Its position among the rank's spans.
    pub span: usize,
    pub comm: u64,
    pub bytes: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Rank {
    pub number: u32,
    pub spans: Vec<Span>,
    /// The calls that never returned. They end where they start.
    pub unfinished: Vec<Span>,
    pub collectives: Vec<Collective>,
    pub communicators: Vec<u64>,
    pub sends: Vec<Send>,
    pub receives: Vec<Receive>,
}

impl Rank {
    pub fn read(file: &RankFile, clock: &Clock) -> Result<Rank, ReadError> {
        let mut rank = Rank { number: file.rank, ..Rank::default() };
        let mut thread = 0;
        file.for_each(|record| match record {
            Record::Thread(next) => thread = next,
            Record::Communicator(id) => rank.communicators.push(id),
            Record::Call { call, start_ns, end_ns } => {
                rank.spans.push(Span {
                    start_ns: clock.to_axis(start_ns),
                    end_ns: clock.to_axis(end_ns),
                    thread,
                    call,
                });
            }
            detail => rank.add_to_last_call(detail),
        })?;
        for open in file.open_calls.iter().filter(|_| !file.is_cut) {
            let start_ns = clock.to_axis(open.start_ns);
            // The rank may have died between writing a call and marking it closed.
            let last = rank.spans.iter().rfind(|span| span.thread == open.thread);
            if last.is_none_or(|last| last.end_ns <= start_ns) {
                rank.unfinished.push(Span {
                    start_ns,
                    end_ns: start_ns,
                    thread: open.thread,
                    call: open.call,
                });
            }
        }
        Ok(rank)
    }

    fn add_to_last_call(&mut self, detail: Record) {
        let Some(&Span { start_ns, end_ns, thread, .. }) = self.spans.last() else { return };
        let channel = |from, to, envelope: Envelope| Channel {
            from,
            to,
            comm: self.communicators[envelope.comm as usize],
            tag: envelope.tag,
        };
        let end = |time_ns| End { place: 0, thread, time_ns };
        let receive = |envelope: Envelope, order, bytes, is_abandoned| {
            let channel = channel(envelope.peer, self.number, envelope);
            Receive { channel, end: end(end_ns), order, bytes, is_abandoned }
        };
        match detail {
            Record::Sent { envelope, bytes } => {
                self.sends.push(Send {
                    channel: channel(self.number, envelope.peer, envelope),
                    end: end(start_ns),
                    bytes,
                });
            }
            Record::Received { envelope, order, bytes } => {
                self.receives.push(receive(envelope, order, bytes, false))
            }
            Record::Abandoned { envelope, order } => self.receives.push(receive(envelope, order, None, true)),
            Record::Collective { comm, bytes } => {
                let (span, comm) = (self.spans.len() - 1, self.communicators[comm as usize]);
                self.collectives.push(Collective { span, comm, bytes });
            }
            Record::Call { .. } | Record::Thread(_) | Record::Communicator(_) => {}
        }
    }
}
