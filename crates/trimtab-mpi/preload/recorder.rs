//! What a rank remembers between calls, and how that becomes records.

use std::ffi::c_int;
use std::sync::Arc;

use crate::comms::{Communicator, Communicators};
use crate::hash::Map;
use crate::shared::abi::{Handle, Status};
use crate::shared::call::{Call, POLL_GAP_NS};
use crate::shared::format::{Codec, Envelope, Record};
use crate::sink::Sink;

/// One call by one thread.
#[derive(Clone, Copy)]
pub struct Span {
    pub call: Call,
    pub thread: u32,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// Polls of any kind that one thread made back to back, named after the first. A spinning rank would
/// otherwise fill its file in seconds.
struct Run {
    span: Span,
    /// The first poll found something.
    has_found: bool,
}

/// The messages that a receive accepts. Source and tag may be wildcards.
#[derive(Clone)]
pub struct Pattern {
    pub comm: Arc<Communicator>,
    pub source: c_int,
    pub tag: c_int,
}

/// A receive in flight.
#[derive(Clone)]
pub struct Posted {
    pub pattern: Pattern,
    pub order: u64,
    /// MPICH leaves the status of an `MPI_Isendrecv` empty.
    pub has_status: bool,
    /// The program asked to cancel it, which may have come too late.
    pub is_cancelling: bool,
}

/// What starting a persistent request does.
#[derive(Clone)]
pub enum Persistent {
    Send(Record),
    Receive(Pattern),
}

pub struct Recorder {
    pub sink: Sink,
    pub comms: Communicators,
    /// By request. Sends need no entry: they are recorded as they start.
    pub posted: Map<Handle, Posted>,
    pub persistent: Map<Handle, Persistent>,
    /// By the message handle of a matching probe.
    pub probed: Map<Handle, Posted>,
    receives: u64,
    thread: u32,
    /// The runs that may yet grow, at most one for each thread.
    runs: Vec<Run>,
    codec: Codec,
    records: Vec<u8>,
}

impl Recorder {
    pub fn new(sink: Sink, comms: Communicators) -> Recorder {
        Recorder {
            sink,
            comms,
            posted: Map::default(),
            persistent: Map::default(),
            probed: Map::default(),
            receives: 0,
            thread: 0,
            runs: Vec::new(),
            codec: Codec::default(),
            records: Vec::new(),
        }
    }

    /// Writes a call, and whatever `details` adds to it.
    #[inline]
    pub fn call(&mut self, span: Span, details: impl FnOnce(&mut Recorder)) {
        if let Some(at) = self.run_of(span.thread) {
            let run = self.runs.swap_remove(at);
            self.put_span(run.span);
        }
        self.put_span(span);
        details(self);
        self.sink.append(&self.records);
        self.records.clear();
        self.sink.header.close_call(span.thread);
    }

    /// Notes a poll that completed and took nothing. Its run stands in the header as an open call until it is
    /// written. The first poll to find something starts a run, so that the trace shows what ended a wait.
    pub fn poll(&mut self, span: Span, has_found: bool) {
        const MAX_RUNS: usize = 256;
        let continues =
            |run: &Run| span.start_ns < run.span.end_ns + POLL_GAP_NS && (run.has_found || !has_found);
        let whole = match self.run_of(span.thread) {
            Some(at) if continues(&self.runs[at]) => {
                self.runs[at].span.end_ns = span.end_ns;
                self.runs[at].span
            }
            ended => {
                // Threads that have ended leave their runs behind.
                if let Some(at) = ended.or((self.runs.len() >= MAX_RUNS).then_some(0)) {
                    let run = self.runs.remove(at);
                    self.call(run.span, |_| {});
                }
                self.runs.push(Run { span, has_found });
                span
            }
        };
        self.sink.header.open_call(whole.thread, whole.call, whole.start_ns);
    }

    #[inline]
    fn run_of(&self, thread: u32) -> Option<usize> {
        self.runs.iter().position(|run| run.span.thread == thread)
    }

    /// Writes the runs of all threads.
    pub fn end_runs(&mut self) {
        while let Some(run) = self.runs.pop() {
            self.call(run.span, |_| {});
        }
    }

    #[inline]
    fn put_span(&mut self, Span { call, thread, start_ns, end_ns }: Span) {
        if std::mem::replace(&mut self.thread, thread) != thread {
            self.put(Record::Thread(thread));
        }
        self.put(Record::Call { call, start_ns, end_ns });
    }

    #[inline(always)]
    pub fn put(&mut self, record: Record) {
        if !self.comms.unannounced.is_empty() {
            self.announce();
        }
        self.codec.encode(record, &mut self.records);
    }

    #[cold]
    fn announce(&mut self) {
        for id in self.comms.unannounced.drain(..) {
            self.codec.encode(Record::Communicator(id), &mut self.records);
        }
    }

    pub fn pattern(&mut self, comm: Handle, source: c_int, tag: c_int) -> Pattern {
        Pattern { comm: Arc::clone(self.comms.get(comm)), source, tag }
    }

    /// Gives a receive its place in the order of matching.
    pub fn post(&mut self, pattern: Pattern) -> Posted {
        Posted { pattern, order: self.next_order(), has_status: true, is_cancelling: false }
    }

    fn next_order(&mut self) -> u64 {
        self.receives += 1;
        self.receives
    }

    pub fn start(&mut self, request: Handle) {
        match self.persistent.get(&request).cloned() {
            Some(Persistent::Send(record)) => self.put(record),
            Some(Persistent::Receive(pattern)) => {
                let posted = self.post(pattern);
                self.posted.insert(request, posted);
            }
            None => {}
        }
    }

    /// A receive that was posted and completed in one call.
    #[inline]
    pub fn received_at_once(&mut self, comm: Handle, status: Status) {
        let (envelope, order) = (self.comms.get(comm).envelope(status.source, status.tag), self.next_order());
        self.put_received(envelope, order, Some(status.bytes));
    }

    pub fn received(&mut self, Posted { pattern, order, has_status, .. }: &Posted, status: Status) {
        if !has_status {
            self.put_received(pattern.comm.envelope(pattern.source, pattern.tag), *order, None);
        } else if !status.cancelled {
            self.put_received(pattern.comm.envelope(status.source, status.tag), *order, Some(status.bytes));
        }
    }

    #[inline]
    fn put_received(&mut self, envelope: Option<Envelope>, order: u64, bytes: Option<u64>) {
        if let Some(envelope) = envelope {
            self.put(Record::Received { envelope, order, bytes });
        }
    }

    /// A receive whose message did not fit. The status has its source and tag, but not its size.
    pub fn truncated(&mut self, Posted { pattern, order, has_status, .. }: &Posted, status: Status) {
        let known = |asked: c_int, got| if asked < 0 && *has_status { got } else { asked };
        let envelope =
            pattern.comm.envelope(known(pattern.source, status.source), known(pattern.tag, status.tag));
        self.put_received(envelope, *order, None);
    }

    /// A receive that was freed or failed. It still takes a message, which the later ones then cannot.
    pub fn abandoned(&mut self, Posted { pattern, order, .. }: &Posted) {
        if let Some(envelope) = pattern.comm.envelope(pattern.source, pattern.tag) {
            self.put(Record::Abandoned { envelope, order: *order });
        }
    }

    /// Forgets a request, unless another thread has been given its handle in the meantime.
    pub fn retire(&mut self, request: Handle, posted: &Posted) {
        if self.posted.get(&request).is_some_and(|current| current.order == posted.order) {
            self.posted.remove(&request);
        }
    }
}
