//! Serial work, kept out of line so that every runtime runs the same machine code for it.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The finaliser of SplitMix64.
pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ (value >> 31)
}

#[inline(never)]
pub fn churn(seed: u64, steps: u64) -> u64 {
    (0..steps).fold(seed, |value, _| mix(value))
}

/// Lomuto's scheme without branches. Returns the pivot's place.
#[inline(never)]
pub fn partition(values: &mut [u32]) -> usize {
    let last = values.len() - 1;
    let (pivot, mut low) = (values[last], 0);
    for i in 0..last {
        let smaller = values[i] < pivot;
        values.swap(i, low);
        low += usize::from(smaller);
    }
    values.swap(low, last);
    low
}

#[inline(never)]
pub fn sort_short(values: &mut [u32]) {
    values.sort_unstable();
}

/// Uses up CPU time. By the wall clock, two threads that share a CPU would seem to run in parallel.
#[inline(never)]
pub fn spin(time: Duration) {
    let used =
        || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).expect("CPU time is not negative");
    let end = used() + time;
    while used() < end {}
}
