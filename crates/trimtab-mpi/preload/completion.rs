//! Waits and tests: which receives they completed, and with what.

use std::cell::Cell;
use std::ffi::c_int;

use crate::intercept::Invocation;
use crate::recorder::Posted;
use crate::shared::abi::{Handle, Outcome, StatusBuffer};
use crate::shared::call::{Batch, Role};
use crate::tracer::Tracer;

/// A receive among a call's requests. It is noted beforehand, because completion overwrites the handle.
struct Awaited {
    index: usize,
    request: Handle,
    posted: Posted,
}

/// Kept between calls, so that polling allocates nothing.
#[derive(Default)]
struct Scratch {
    awaited: Vec<Awaited>,
    statuses: Vec<StatusBuffer>,
}

thread_local! {
    static SCRATCH: Cell<Scratch> = Cell::default();
}

/// Which requests a call completed.
enum Done {
    Nothing,
    All,
    One(usize),
    /// So many, with their indices in the fourth argument.
    Listed(usize),
}

impl Done {
    /// Reads the results of a wait or test whose arguments MPI accepted.
    fn of(invocation: &Invocation, batch: Batch, outcome: Outcome) -> Done {
        // SAFETY: in each use below the standard puts an integer result at that position.
        let result = |position| usize::try_from(unsafe { invocation.int_at(position, 0) });
        let is_test = matches!(invocation.call.role(), Role::Test(_));
        match batch {
            Batch::Some => result(2).ok().filter(|&count| count > 0).map_or(Done::Nothing, Done::Listed),
            Batch::All if outcome == Outcome::InStatus => Done::All,
            _ if is_test && result(invocation.last() - 1) == Ok(0) => Done::Nothing,
            Batch::Any => result(2).map_or(Done::Nothing, Done::One),
            Batch::One | Batch::All => Done::All,
        }
    }
}

impl Tracer {
    pub fn complete(&self, invocation: &mut Invocation, thread: u32, batch: Batch) -> c_int {
        // A thread's destructors may call MPI after its scratch space has gone.
        let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
        let result = self.complete_with(invocation, thread, batch, &mut scratch);
        scratch.awaited.clear();
        let _ = SCRATCH.try_with(|cell| cell.set(scratch));
        result
    }

    fn complete_with(
        &self,
        invocation: &mut Invocation,
        thread: u32,
        batch: Batch,
        scratch: &mut Scratch,
    ) -> c_int {
        let (abi, Scratch { awaited, statuses }) = (&self.mpi.abi, scratch);
        let (count, requests) = match batch {
            Batch::One => (1, invocation.word(0)),
            _ => (invocation.int(0).try_into().unwrap_or(0), invocation.word(1)),
        };
        // SAFETY: `requests` is the call's array of `count` requests, and is only read when it is not null.
        let request_at = |index| unsafe { abi.handle_at(requests, index) };
        if requests != 0 {
            let recorder = self.recorder();
            awaited.extend((0..count).filter_map(|index| {
                let request = request_at(index);
                Some(Awaited { index, request, posted: recorder.posted.get(&request)?.clone() })
            }));
        }
        let lone = (batch == Batch::One && requests != 0).then(|| request_at(0));
        let last = invocation.last();
        if !awaited.is_empty() && invocation.word(last) == abi.status_ignore {
            statuses.resize(count.max(statuses.len()), StatusBuffer::default());
            // SAFETY: there is room for a status per request, and it outlives the call.
            unsafe { invocation.replace(last, statuses.as_mut_ptr() as usize) };
        }

        let (span, result) = self.timed(invocation, thread);
        let mut recorder = self.recorder();
        let outcome = abi.outcome(result);
        if matches!(outcome, Outcome::Failed | Outcome::Pending) {
            recorder.call(span, |recorder| {
                for gone in awaited.iter().filter(|awaited| request_at(awaited.index) != awaited.request) {
                    recorder.abandoned(&gone.posted);
                    recorder.retire(gone.request, &gone.posted);
                }
            });
            return result;
        }
        let done = Done::of(invocation, batch, outcome);
        // A test of a null or inactive request reports success every time.
        let is_idle = awaited.is_empty() && lone.is_some_and(|before| before == request_at(0));
        if span.call.role().is_poll() && (is_idle || matches!(done, Done::Nothing)) {
            recorder.poll(span, false);
            return result;
        }
        recorder.call(span, |recorder| {
            let mut finish = |index: usize, status_index: usize| {
                if let Ok(found) = awaited.binary_search_by_key(&index, |awaited| awaited.index) {
                    let (Awaited { request, posted, .. }, statuses) =
                        (&awaited[found], invocation.word(last));
                    // SAFETY: with a receive awaited the statuses are not ignored, and MPI filled this one.
                    let (status, code) = unsafe {
                        (abi.status_at(statuses, status_index), abi.error_at(statuses, status_index))
                    };
                    match if outcome == Outcome::InStatus { abi.outcome(code) } else { outcome } {
                        Outcome::Pending => return,
                        Outcome::Success => recorder.received(posted, status),
                        Outcome::Truncated => recorder.truncated(posted, status),
                        Outcome::Failed | Outcome::InStatus => recorder.abandoned(posted),
                    }
                    recorder.retire(*request, posted);
                }
            };
            match done {
                Done::Nothing => {}
                Done::All => awaited.iter().for_each(|awaited| finish(awaited.index, awaited.index)),
                Done::One(index) => finish(index, 0),
                Done::Listed(count) => {
                    // SAFETY: MPI wrote `count` indices.
                    (0..count).for_each(|at| finish(unsafe { invocation.int_at(3, at) } as usize, at));
                }
            }
        });
        result
    }
}
