//! The part of a trace that is worth a picture. Starting and stopping MPI often takes longer than the program.

use crate::model::{Seconds, State, Trace};
use crate::mpi;

/// From when the first rank leaves `MPI_Init` until the last enters `MPI_Finalize`, if this is an MPI job.
pub(super) fn of(trace: &Trace) -> Option<(Seconds, Seconds)> {
    /// Tracers put a few states of their own around these calls.
    const NEAR_THE_EDGE: usize = 4;
    let is = |state: &State, calls: &[&str]| {
        mpi::call_name(trace.text(state.value)).is_some_and(|call| calls.contains(&call.as_str()))
    };
    let ranks = trace.states().iter().filter_map(|track| {
        let init =
            track.items.iter().take(NEAR_THE_EDGE).find(|state| is(state, &["init", "init_thread"]))?;
        let finalize = track.items.iter().rev().take(NEAR_THE_EDGE).find(|state| is(state, &["finalize"]));
        Some((init.end, finalize.map_or(trace.end(), |state| state.start)))
    });
    let work = ranks.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    work.filter(|(start, end)| start < end)
}
