//! Maps each rank's clock to its reference rank's, and from there to the wall clock.
//!
//! A round trip shows the reference's time at some moment between its two ends. Taking the middle is wrong by
//! at most half the trip, and a line through two such points is wrong by no more between them.

use foldhash::HashMap;
use serde::Serialize;
use trimtab_mpi::format::RoundTrip;
use trimtab_mpi::reader::{LATEST_NS, RankFile};

/// How a rank's clock was related to that of the job's first traced rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Alignment {
    Reference,
    /// By round trips in `MPI_Init` and in `MPI_Finalize`.
    StartAndEnd,
    /// By round trips in `MPI_Init` alone, so drift is unknown.
    StartOnly,
    /// By the hosts' wall clocks, whose error is unknown.
    WallClock,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    local_ns: i64,
    /// How far the rank's clock is ahead of the reference.
    offset_ns: i64,
    error_ns: i64,
}

impl From<RoundTrip> for Reading {
    fn from(trip: RoundTrip) -> Reading {
        let local_ns = trip.asked_ns.midpoint(trip.answered_ns) as i64;
        // The extra nanosecond is for rounding.
        let error_ns = trip.duration_ns().div_ceil(2) as i64 + 1;
        Reading { local_ns, offset_ns: local_ns - trip.reference_ns as i64, error_ns }
    }
}

/// One rank's clock.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    first: Option<Reading>,
    last: Option<Reading>,
    /// The wall-clock time at which the reference read zero.
    epoch_ns: i64,
    /// The reference is another than that of the job's first traced rank.
    is_apart: bool,
}

impl Clock {
    /// The clock of a rank, relative to its own reference.
    pub fn of(file: &RankFile) -> Clock {
        let trips = file.first_trip.zip(file.last_trip);
        let last =
            trips.filter(|(first, last)| last.reference_ns > first.reference_ns).map(|(_, last)| last.into());
        let first = file.first_trip.map(Reading::from);
        let last = last.filter(|last: &Reading| first.is_some_and(|first| last.local_ns > first.local_ns));
        let mut clock = Clock { first, last, epoch_ns: 0, is_apart: false };
        clock.epoch_ns = (file.wall_ns as i64).saturating_sub(clock.to_reference(file.local_ns));
        clock
    }

    pub fn alignment(&self) -> Alignment {
        match (self.first, self.last) {
            _ if self.is_apart => Alignment::WallClock,
            (None, _) => Alignment::Reference,
            (Some(_), None) => Alignment::StartOnly,
            (Some(_), Some(_)) => Alignment::StartAndEnd,
        }
    }

    /// How far the clock was ahead of the reference at the start.
    pub fn offset_ns(&self) -> Option<i64> {
        (!self.is_apart).then(|| self.first.unwrap_or_default().offset_ns)
    }

    /// How much faster than the reference the clock runs, and the most that this can be wrong by.
    pub fn drift_ppm(&self) -> Option<(f64, f64)> {
        let (first, last) = self.first.zip(self.last).filter(|_| !self.is_apart)?;
        let elapsed = ((last.local_ns - last.offset_ns) - (first.local_ns - first.offset_ns)) as f64;
        let (gained, error) = (last.offset_ns - first.offset_ns, first.error_ns + last.error_ns);
        Some((gained as f64 / elapsed * 1e6, error as f64 / elapsed * 1e6))
    }

    /// The most that a corrected time between the readings is wrong by, if drift was steady.
    pub fn error_bound_ns(&self) -> Option<i64> {
        (!self.is_apart).then(|| self.first.iter().chain(&self.last).map(|at| at.error_ns).max().unwrap_or(0))
    }

    /// What the reference read when this clock read `local_ns`.
    pub fn to_reference(&self, local_ns: u64) -> i64 {
        let (local_ns, first) = (local_ns as i64, self.first.unwrap_or_default());
        let gained_ns = self.last.map_or(0, |last| {
            let gained = last.offset_ns - first.offset_ns;
            let share = (local_ns - first.local_ns) as f64 / (last.local_ns - first.local_ns) as f64;
            // Drift that may be only noise is not carried beyond the readings, where it would grow.
            let is_real = gained.abs() > first.error_ns + last.error_ns;
            (gained as f64 * if is_real { share } else { share.clamp(0.0, 1.0) }).round() as i64
        });
        (local_ns - first.offset_ns).saturating_sub(gained_ns)
    }

    /// Nanoseconds since 1970, which is the axis that all ranks and jobs share.
    pub(super) fn to_axis(self, local_ns: u64) -> i64 {
        self.to_reference(local_ns).saturating_add(self.epoch_ns).clamp(0, LATEST_NS as i64)
    }
}

/// The clocks of a job's ranks. Ranks with one reference take their wall-clock time from the first among them.
pub(super) fn align(files: &[RankFile]) -> Vec<Clock> {
    let reference = |file: &RankFile| file.first_trip.and(file.reference).unwrap_or(file.rank);
    let main = files.first().map(reference);
    let mut epochs = HashMap::default();
    let aligned = |file| {
        let own = Clock::of(file);
        let epoch_ns = *epochs.entry(reference(file)).or_insert(own.epoch_ns);
        Clock { epoch_ns, is_apart: Some(reference(file)) != main, ..own }
    };
    files.iter().map(aligned).collect()
}
