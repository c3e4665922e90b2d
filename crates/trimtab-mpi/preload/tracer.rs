//! Times each call and reads its arguments.
//!
//! MPI sees the arguments first, and the tracer uses them only if MPI accepted them. So a program's errors
//! stay its own. The few handles that a call overwrites are read before it.

use std::ffi::c_int;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use crate::clock::Peers;
use crate::comms::Communicators;
use crate::exclusive::{Exclusive, Guard};
use crate::intercept::Invocation;
use crate::mpi::Mpi;
use crate::recorder::{Persistent, Posted, Recorder, Span};
use crate::roster;
use crate::shared::abi::{Family, Handle, Outcome, SUCCESS, Status, StatusBuffer};
use crate::shared::call::{Call, Role};
use crate::shared::format::{Ending, Record, word};
use crate::shared::settings::DEFAULT_BYTES_PER_RANK;
use crate::sink::{Header, Sink};
use crate::stopwatch::Stopwatch;
use crate::sys::warn;

pub struct Tracer {
    pub mpi: Mpi,
    header: Header,
    peers: Option<Peers>,
    stopwatch: Stopwatch,
    recorder: Exclusive<Recorder>,
    /// Set once the records have ended. Relaxed, because a thread that misses it finds the sink closed.
    stopped: AtomicBool,
    finalized: AtomicBool,
}

impl Tracer {
    /// Starts tracing, at the end of the `init` call that began at `start_ns`.
    pub fn start(folder: &Path, max_bytes: Option<u64>, init: Call, start_ns: u64) -> io::Result<Tracer> {
        let unknown =
            || io::Error::other("this MPI library has the ABI of neither Open MPI nor the MPICH family");
        let mpi = Mpi::detect().ok_or_else(unknown)?;
        let (rank, size) = mpi.rank_and_size().ok_or_else(unknown)?;
        let stopwatch = Stopwatch::calibrate();
        let job = roster::job_folder(folder, size);
        let path = roster::trace_file(&job, rank);
        let max_size = max_bytes.map_or(DEFAULT_BYTES_PER_RANK, |bytes| bytes / u64::from(size.max(1)));
        let sink = fs::create_dir_all(&job)
            .and_then(|()| Sink::create(&path, rank, size, max_size))
            .map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))?;

        // From here on nothing may fail: with its file in place, the other ranks count on this one.
        let roster = Self::roster(&job, rank, size);
        let peers = (roster.len() > 1).then(|| Peers::join(mpi, &roster, rank)).flatten();
        let trip = peers.as_ref().and_then(Peers::measure);
        let header = sink.header;
        header.set(word::REFERENCE, roster.first().map_or(0, |&reference| u64::from(reference) + 1));
        if let Some(trip) = trip {
            header.set_trip(word::FIRST_TRIP, trip);
        }
        let mut recorder = Recorder::new(sink, Communicators::new(mpi, size));
        recorder.call(Span { call: init, thread: 0, start_ns, end_ns: stopwatch.now_ns() }, |_| {});
        let (stopped, finalized) = Default::default();
        // SAFETY: guards are taken only within an MPI call, one at a time, and none is held while the call is
        // forwarded. Below MPI_THREAD_MULTIPLE the standard forbids two such calls at once.
        let recorder = unsafe { Exclusive::new(recorder, mpi.is_concurrent()) };
        Ok(Tracer { mpi, header, peers, stopwatch, recorder, stopped, finalized })
    }

    /// The roster if this rank is on it, or else an empty one.
    fn roster(job: &Path, rank: u32, size: u32) -> Vec<u32> {
        match roster::agree(job, rank, size) {
            Ok(roster) if roster.contains(&rank) => roster,
            Ok(_) => Vec::new(),
            Err(error) => {
                warn(format_args!("rank {rank} cannot find the other ranks in {}: {error}", job.display()));
                Vec::new()
            }
        }
    }

    #[inline]
    pub fn recorder(&self) -> Guard<'_, Recorder> {
        let recorder = self.recorder.lock();
        if !recorder.sink.is_open() {
            self.stopped.store(true, Ordering::Relaxed);
        }
        recorder
    }

    #[inline]
    pub fn timed(&self, invocation: &Invocation, thread: u32) -> (Span, c_int) {
        let start_ns = self.stopwatch.now_ns();
        self.header.open_call(thread, invocation.call, start_ns);
        let result = invocation.forward();
        (Span { call: invocation.call, thread, start_ns, end_ns: self.stopwatch.now_ns() }, result)
    }

    #[inline]
    pub fn trace(&self, invocation: &mut Invocation, thread: u32) -> c_int {
        let role = invocation.call.role();
        let mut own_status = StatusBuffer::default();
        // What the call uses up, taken first because another thread may get the same handle straight after.
        let mut taken = None;
        match role {
            Role::Finalize => return self.finalize(invocation, thread),
            _ if self.stopped.load(Ordering::Relaxed) => return invocation.forward(),
            Role::Wait(batch) | Role::Test(batch) => return self.complete(invocation, thread, batch),
            Role::CommFree => self.forget_communicator(invocation),
            Role::RequestFree => {
                let request = self.pointee(invocation, 0);
                self.recorder().persistent.remove(&request);
                taken = self.recorder().posted.remove(&request);
                // A receive that was cancelled in time takes no message, and only its status says so.
                taken.take_if(|posted| {
                    posted.is_cancelling && self.mpi.status_of(request).is_some_and(|status| status.cancelled)
                });
            }
            Role::Mrecv | Role::Imrecv => taken = self.recorder().probed.remove(&self.pointee(invocation, 3)),
            _ => {}
        }
        let last = invocation.last();
        if matches!(role, Role::Recv | Role::Sendrecv { .. } | Role::Mrecv)
            && invocation.word(last) == self.mpi.abi.status_ignore
        {
            // SAFETY: the last argument of these calls is a status, and ours outlives every use of it.
            unsafe { invocation.replace(last, &raw mut own_status as usize) };
        }

        let (span, result) = self.timed(invocation, thread);
        // SAFETY: MPI has accepted the call, so its flag is set.
        let unset = |flag| result == SUCCESS && unsafe { invocation.int_at(flag, 0) } == 0;
        let mut recorder = self.recorder();
        match role {
            Role::Poll { flag } if result == SUCCESS => recorder.poll(span, !unset(flag)),
            Role::Improbe if unset(3) => recorder.poll(span, false),
            _ if result == SUCCESS => {
                recorder.call(span, |recorder| self.describe(invocation, taken, recorder))
            }
            _ if self.mpi.abi.outcome(result) == Outcome::Truncated => {
                recorder.call(span, |recorder| self.describe_truncated(invocation, taken, recorder))
            }
            _ => recorder.call(span, |_| {}),
        }
        result
    }

    /// Records what a call that succeeded did.
    #[inline]
    fn describe(&self, invocation: &Invocation, taken: Option<Posted>, recorder: &mut Recorder) {
        let (abi, last) = (&self.mpi.abi, invocation.last());
        let handle = |position| abi.handle(invocation.word(position));
        let pointee = |position| self.pointee(invocation, position);
        // SAFETY: only used for the calls whose last argument `trace` has made a real status.
        let status = || -> Status { unsafe { abi.status_at(invocation.word(last), 0) } };
        let bytes = |count| self.mpi.bytes(invocation.count(count), invocation.word(count + 1));
        let send = |recorder: &mut Recorder, comm| {
            if let Some(record) = self.sent(invocation, comm, recorder) {
                recorder.put(record);
            }
        };
        // Source, tag and communicator stand together in every call. Receives from MPI_PROC_NULL are left
        // out, since they all share one request.
        let pattern = |recorder: &mut Recorder, source| {
            (invocation.int(source) != abi.proc_null).then(|| {
                recorder.pattern(handle(source + 2), invocation.int(source), invocation.int(source + 1))
            })
        };
        let post =
            |recorder: &mut Recorder, source| pattern(recorder, source).map(|found| recorder.post(found));
        match invocation.call.role() {
            Role::Send => send(recorder, 5),
            Role::Recv => recorder.received_at_once(handle(5), status()),
            Role::Sendrecv { source } => {
                send(recorder, source + 2);
                recorder.received_at_once(handle(source + 2), status());
            }
            Role::Irecv => {
                let posted = post(recorder, 3);
                recorder.posted.extend(posted.map(|posted| (pointee(last), posted)));
            }
            Role::Isendrecv { source } => {
                send(recorder, source + 2);
                let has_status = abi.family != Family::Mpich;
                let posted = post(recorder, source);
                recorder.posted.extend(posted.map(|posted| (pointee(last), Posted { has_status, ..posted })));
            }
            Role::SendInit => {
                let plan = self.sent(invocation, 5, recorder).map(Persistent::Send);
                recorder.persistent.extend(plan.map(|plan| (pointee(last), plan)));
            }
            Role::RecvInit => {
                let plan = pattern(recorder, 3).map(Persistent::Receive);
                recorder.persistent.extend(plan.map(|plan| (pointee(last), plan)));
            }
            Role::Start => recorder.start(pointee(0)),
            Role::Startall => {
                for index in 0..invocation.count(0) as usize {
                    // SAFETY: MPI has accepted this array of so many requests.
                    recorder.start(unsafe { abi.handle_at(invocation.word(1), index) });
                }
            }
            Role::Mprobe | Role::Improbe => {
                let posted = post(recorder, 0);
                recorder.probed.extend(posted.map(|posted| (pointee(last - 1), posted)));
            }
            Role::Mrecv => taken.iter().for_each(|posted| recorder.received(posted, status())),
            Role::Imrecv => recorder.posted.extend(taken.map(|posted| (pointee(last), posted))),
            Role::Cancel => {
                recorder.posted.entry(pointee(0)).and_modify(|posted| posted.is_cancelling = true);
            }
            Role::RequestFree => taken.iter().for_each(|posted| recorder.abandoned(posted)),
            Role::Collective { comm, count } => {
                let comm = recorder.comms.get(handle(comm));
                // Bystanders in an intercommunicator's collective may pass any datatype.
                let record = Record::Collective {
                    comm: comm.index,
                    bytes: count.filter(|_| !comm.is_inter).map(bytes),
                };
                recorder.put(record);
            }
            Role::Duplicate { new } => recorder.comms.duplicated(pointee(new), handle(0)),
            Role::Derive | Role::Join if pointee(last) == abi.comm_null => {}
            Role::Derive => recorder.comms.created(pointee(last), Some(handle(0))),
            Role::Join => recorder.comms.created(pointee(last), None),
            Role::Init | Role::Finalize | Role::Plain | Role::File | Role::Poll { .. } => {}
            Role::Wait(_) | Role::Test(_) | Role::CommFree => {}
        }
    }

    /// Records a blocking receive that failed but took its message, which the later ones then cannot.
    #[cold]
    fn describe_truncated(&self, invocation: &Invocation, taken: Option<Posted>, recorder: &mut Recorder) {
        let post = |recorder: &mut Recorder, source: usize| {
            let comm = self.mpi.abi.handle(invocation.word(source + 2));
            let pattern = recorder.pattern(comm, invocation.int(source), invocation.int(source + 1));
            Some(recorder.post(pattern))
        };
        let posted = match invocation.call.role() {
            Role::Recv => post(recorder, 3),
            Role::Sendrecv { source } => {
                self.sent(invocation, source + 2, recorder).into_iter().for_each(|sent| recorder.put(sent));
                post(recorder, source)
            }
            Role::Mrecv => taken,
            _ => None,
        };
        if let Some(posted) = posted {
            // SAFETY: `trace` has made the last argument of these calls a real status.
            recorder
                .truncated(&posted, unsafe { self.mpi.abi.status_at(invocation.word(invocation.last()), 0) });
        }
    }

    /// The message of a call that sends, whose communicator is at `comm`.
    #[inline(always)]
    fn sent(&self, invocation: &Invocation, comm: usize, recorder: &mut Recorder) -> Option<Record> {
        let comm = recorder.comms.get(self.mpi.abi.handle(invocation.word(comm)));
        let envelope = comm.envelope(invocation.int(3), invocation.int(4))?;
        Some(Record::Sent { envelope, bytes: self.mpi.bytes(invocation.count(1), invocation.word(2)) })
    }

    /// The handle that an argument points to; none that is live if the pointer is null.
    fn pointee(&self, invocation: &Invocation, position: usize) -> Handle {
        match invocation.word(position) {
            0 => Handle::default(),
            // SAFETY: callers name only positions at which the standard has a pointer to a handle.
            address => unsafe { self.mpi.abi.handle_at(address, 0) },
        }
    }

    /// Must precede the call that frees the communicator, whose handle MPI will use again.
    pub fn forget_communicator(&self, invocation: &Invocation) {
        self.recorder().comms.forget(self.pointee(invocation, 0));
    }

    #[cold]
    fn finalize(&self, invocation: &Invocation, thread: u32) -> c_int {
        let start_ns = self.stopwatch.now_ns();
        self.header.open_call(thread, Call::Finalize, start_ns);
        // The peers count on this rank, even if its own records have ended.
        if let Some(peers) = self.peers.as_ref().filter(|_| !self.finalized.swap(true, Ordering::Relaxed)) {
            if let Some(trip) = peers.measure() {
                self.header.set_trip(word::LAST_TRIP, trip);
            }
            peers.leave();
        }
        let result = invocation.forward();
        let mut recorder = self.recorder();
        recorder.end_runs();
        recorder
            .call(Span { call: Call::Finalize, thread, start_ns, end_ns: self.stopwatch.now_ns() }, |_| {});
        recorder.sink.end(Ending::Finalized);
        result
    }
}
