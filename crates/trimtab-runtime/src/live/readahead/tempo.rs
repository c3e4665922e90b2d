//! How long the periods of a trial last.

use std::time::Duration;

/// A multiple of the 100 ms slices in which cgroups throttle, or it would alias with them.
pub const INTERVAL: Duration = Duration::from_millis(300);
/// Enough for random reads, whose work comes in small pieces, and it makes their search cheaper.
pub const SHORT_INTERVAL: Duration = Duration::from_millis(200);
const BRISK_INTERVAL: Duration = Duration::from_millis(100);
/// A brisk period must hold this many random accesses, or this many bytes of a scan: several of the largest windows.
const BRISK_ACCESSES: f64 = 150.0;
const BRISK_BYTES: f64 = 20e6;
const MOST_SLICES: f64 = 5.0;

/// The slowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tempo {
    Usual,
    Short,
    /// For the first search on a fast disk, where it is most of what a short job loses, and where the disk's
    /// speed drifts more within a second than a period is noisy. Later searches check it at leisure.
    Brisk,
}

impl Tempo {
    pub fn is_plentiful(accesses_per_s: f64, scanned_bytes_per_s: f64) -> bool {
        let seconds = BRISK_INTERVAL.as_secs_f64();
        accesses_per_s * seconds >= BRISK_ACCESSES || scanned_bytes_per_s * seconds >= BRISK_BYTES
    }

    pub fn interval(self) -> Duration {
        match self {
            Tempo::Usual => INTERVAL,
            Tempo::Short => SHORT_INTERVAL,
            Tempo::Brisk => BRISK_INTERVAL,
        }
    }

    /// What is discarded after a change, while reads of the old size take `in_flight_s` to end.
    pub fn settling(self, in_flight_s: f64) -> Duration {
        let slice = if self == Tempo::Brisk { BRISK_INTERVAL / 4 } else { BRISK_INTERVAL };
        slice * (in_flight_s / slice.as_secs_f64()).ceil().clamp(1.0, MOST_SLICES) as u32
    }
}
