//! `CLOCK_MONOTONIC` at half the price. Its two readings would otherwise be half of what a traced call costs.
//!
//! A thread reads the real clock every few tens of microseconds, and in between adds the ticks of the CPU's
//! counter. No error can build up, and a counter that jumps only causes another real reading.

use std::cell::Cell;

use crate::sys::now_ns;

/// How long a real reading is built on: about 25 µs.
const FRESH_TICKS: u64 = 1 << 16;
/// A reading that took longer was interrupted, and its moment is not known well enough to build on.
const UNDISTURBED_TICKS: u64 = 400;
/// Two undisturbed readings this far apart give the rate to one part in 2,500.
const CALIBRATION_TICKS: u64 = 1_000_000;

/// One moment on both clocks.
#[derive(Clone, Copy)]
struct Anchor {
    ticks: u64,
    ns: u64,
}

impl Anchor {
    /// The real clock, and an anchor if the reading was undisturbed.
    fn take() -> (u64, Option<Anchor>) {
        let (before, ns, after) = (ticks(), now_ns(), ticks());
        let is_sharp = after.wrapping_sub(before) < UNDISTURBED_TICKS;
        (ns, is_sharp.then_some(Anchor { ticks: before.midpoint(after), ns }))
    }

    fn insist() -> Option<Anchor> {
        (0..100).find_map(|_| Anchor::take().1)
    }
}

thread_local! {
    static ANCHOR: Cell<Option<Anchor>> = const { Cell::new(None) };
    static LATEST_NS: Cell<u64> = const { Cell::new(0) };
}

pub struct Stopwatch {
    /// Nanoseconds in 2^32 ticks, where the counter can be trusted.
    rate: Option<u64>,
}

impl Stopwatch {
    /// Takes about half a millisecond.
    pub fn calibrate() -> Stopwatch {
        let rate = || {
            // The kernel uses the counter only if it is steady, and the same on all CPUs.
            let source =
                std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource").ok()?;
            let first = (cfg!(target_arch = "x86_64") && source == b"tsc\n").then(Anchor::insist)??;
            while ticks().wrapping_sub(first.ticks) < CALIBRATION_TICKS {
                std::hint::spin_loop();
            }
            let last = Anchor::insist()?;
            let elapsed = u128::from(last.ns.checked_sub(first.ns)?) << 32;
            elapsed.checked_div(last.ticks.checked_sub(first.ticks)?.into())?.try_into().ok()
        };
        Stopwatch { rate: rate() }
    }

    /// Never earlier than the thread's last reading.
    #[inline]
    pub fn now_ns(&self) -> u64 {
        let Some(rate) = self.rate else { return now_ns() };
        let since = ANCHOR.get().map(|anchor| (anchor.ns, ticks().wrapping_sub(anchor.ticks)));
        let ns = match since {
            Some((ns, elapsed @ ..FRESH_TICKS)) => ns + (elapsed.wrapping_mul(rate) >> 32),
            _ => {
                let (ns, anchor) = Anchor::take();
                ANCHOR.set(anchor);
                ns
            }
        };
        LATEST_NS.set(ns.max(LATEST_NS.get()));
        LATEST_NS.get()
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
use crate::sys::now_ns as ticks;
