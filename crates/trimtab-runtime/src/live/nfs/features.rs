//! One interval of a mount's READ requests, and what the rsize models see of it.

use std::collections::{HashMap, HashSet};

use trimtab_host::storage::KiB;
use trimtab_host::storage::nfs::{ReadCounters, Reads, Request};

/// All but the share are base-2 logarithms: of KiB, of microseconds, or of a count.
pub const FEATURES: [&str; 11] = [
    "rsize",
    "operations",
    "read_size",
    "round_trip",
    "in_flight",
    "latency",
    "request_gap",
    "completion_gap",
    "jump_share",
    "mean_jump",
    "run_size",
];
/// How many of the first features come from mountstats. The others need the tracepoints.
pub const COUNTED_FEATURES: usize = 5;
/// Fewer requests than this say too little.
const LEAST_READS: usize = 4;
/// Beyond this a run is a scan, and its length would only tell the interval's speed.
const LONGEST_RUN_KIB: f64 = 16384.0;

#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub seconds: f64,
    pub rsize: KiB,
    pub counters: ReadCounters,
    pub traced: Option<Traced>,
}

/// What only the tracepoints show. Times are medians.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traced {
    pub latency_us: f64,
    pub request_gap_us: f64,
    pub completion_gap_us: f64,
    /// Of requests that touch no earlier one.
    pub jump_share: f64,
    /// Between successive requests to a file.
    pub mean_jump_kib: f64,
    /// Requested from one jump to the next.
    pub run_kib: f64,
}

impl Interval {
    pub fn is_active(&self) -> bool {
        self.counters.reads >= LEAST_READS as u64
    }

    pub fn reads_per_s(&self) -> f64 {
        self.counters.reads as f64 / self.seconds.max(1e-3)
    }

    pub fn read_kib(&self) -> f64 {
        self.counters.bytes as f64 / 1024.0 / self.counters.reads.max(1) as f64
    }

    pub fn round_trip_us(&self) -> f64 {
        self.counters.round_trip_ms as f64 * 1e3 / self.counters.reads.max(1) as f64
    }

    /// The start of [`FEATURES`]: all of them if the interval was traced.
    pub fn features(&self) -> Vec<f64> {
        let log = |value: f64| (1.0 + value).log2();
        let in_flight = self.counters.execute_ms as f64 / 1e3 / self.seconds.max(1e-3);
        let counted =
            [f64::from(self.rsize.0), self.reads_per_s(), self.read_kib(), self.round_trip_us(), in_flight];
        let traced = self.traced.into_iter().flat_map(|seen| {
            let times = [seen.latency_us, seen.request_gap_us, seen.completion_gap_us].map(log);
            times.into_iter().chain([seen.jump_share, log(seen.mean_jump_kib), log(seen.run_kib)])
        });
        counted.map(log).into_iter().chain(traced).collect()
    }
}

impl Traced {
    /// `None` if too few of the requests went to this device.
    pub fn of(reads: &Reads, device: u64) -> Option<Traced> {
        let [sent, completed] = [&reads.sent, &reads.completed]
            .map(|all| all.iter().filter(|request| request.file.device == device).collect::<Vec<_>>());
        if sent.len() < LEAST_READS {
            return None;
        }
        let started: HashMap<_, _> = sent.iter().map(|one| ((one.file, one.offset), one.time_ns)).collect();
        let latency = |done: &&Request| done.time_ns.checked_sub(*started.get(&(done.file, done.offset))?);
        let gaps = |all: &[&Request]| all.windows(2).map(|two| two[1].time_ns - two[0].time_ns).collect();

        // Edges, rather than the latest request alone, so that threads and backward scans make no jumps.
        let (mut edges, mut positions) = (HashSet::new(), HashMap::new());
        let (mut jumps, mut distance, mut bytes) = (0.0, 0.0, 0.0);
        for request in &sent {
            let (start, end) = (request.offset, request.offset.saturating_add(request.bytes?));
            let fresh = [start, end].map(|edge| edges.insert((request.file, edge)));
            jumps += f64::from(fresh == [true, true]);
            distance += positions.insert(request.file, end).map_or(0, |last| start.abs_diff(last)) as f64;
            bytes += (end - start) as f64;
        }
        let requests = sent.len() as f64;
        Some(Traced {
            latency_us: median_us(completed.iter().filter_map(latency).collect())?,
            request_gap_us: median_us(gaps(&sent))?,
            completion_gap_us: median_us(gaps(&completed))?,
            jump_share: jumps / requests,
            mean_jump_kib: distance / 1024.0 / requests,
            run_kib: (bytes / 1024.0 / jumps.max(1.0)).min(LONGEST_RUN_KIB),
        })
    }
}

fn median_us(mut nanoseconds: Vec<u64>) -> Option<f64> {
    nanoseconds.sort_unstable();
    nanoseconds.get(nanoseconds.len() / 2).map(|middle| *middle as f64 / 1e3)
}

#[cfg(test)]
mod tests {
    use trimtab_host::storage::FileId;

    use super::*;

    /// One page each millisecond, answered after two.
    fn reads(pages: [u64; 8]) -> Reads {
        let requests = |delay_ms: u64, bytes| {
            let request = |(page, at_ms): (u64, u64)| Request {
                time_ns: at_ms * 1_000_000,
                file: FileId { device: 52, inode: 1 },
                offset: page * 4096,
                bytes,
            };
            pages.into_iter().zip(delay_ms..).map(request).collect()
        };
        Reads { sent: requests(0, Some(4096)), completed: requests(2, None) }
    }

    #[test]
    fn only_requests_that_continue_no_run_are_jumps() {
        let share = |pages| Traced::of(&reads(pages), 52).unwrap().jump_share;
        assert_eq!(share([7, 6, 5, 4, 3, 2, 1, 0]), 0.125);
        assert_eq!(share([0, 50, 1, 51, 2, 52, 3, 53]), 0.25);
        assert_eq!(share([90, 10, 70, 30, 50, 20, 80, 40]), 1.0);
    }

    #[test]
    fn a_scan_has_its_times_and_another_mount_has_none() {
        let scan = reads([0, 1, 2, 3, 4, 5, 6, 7]);
        let wanted = Traced {
            latency_us: 2000.0,
            request_gap_us: 1000.0,
            completion_gap_us: 1000.0,
            jump_share: 0.125,
            mean_jump_kib: 0.0,
            run_kib: 32.0,
        };
        assert_eq!([52, 53].map(|device| Traced::of(&scan, device)), [Some(wanted), None]);
    }
}
