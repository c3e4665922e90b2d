//! Hardware counters of a job's threads, and of all that they start.
//!
//! This file uses nothing else of the crate, so that the aarch64 check can build it alone.

use std::io;

use perf_event::events::{Cache, CacheId, CacheOp, CacheResult, Hardware};
use perf_event::{Builder, Counter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Instructions,
    Cycles,
    /// Loads that miss the first level, and so go to the second.
    L1Misses,
    /// Requests that reach the last level.
    L3References,
    L3Misses,
}

const EVENTS: [Event; 5] =
    [Event::Instructions, Event::Cycles, Event::L1Misses, Event::L3References, Event::L3Misses];

/// Totals so far, indexed by [`Event`]. `None` for an event that is not counted.
pub type Counts = [Option<f64>; EVENTS.len()];

#[derive(Clone, Copy, Default)]
struct Raw {
    count: u64,
    enabled_ns: u64,
    running_ns: u64,
}

/// One event of one thread, on every kind of core.
struct Tally {
    event: Event,
    counters: Vec<Counter>,
    last: Raw,
    total: f64,
}

pub struct Counters(Vec<Tally>);

impl Counters {
    /// `core_pmus` are the PMU types of a hybrid processor, where a plain event counts on one kind of core only.
    ///
    /// Only user space is counted, which needs no privilege. Fails if instructions cannot be counted.
    pub fn open(threads: &[u32], core_pmus: &[u32]) -> io::Result<Self> {
        let pmus = if core_pmus.len() > 1 { core_pmus } else { &[0] };
        let mut tallies = Vec::new();
        for event in EVENTS {
            let opened = threads.iter().map(|tid| {
                let counters = pmus.iter().map(|pmu| open(event, *tid, *pmu)).collect::<io::Result<_>>()?;
                Ok(Tally { event, counters, last: Raw::default(), total: 0.0 })
            });
            let ended = |tally: &io::Result<Tally>| matches!(tally, Err(error) if error.raw_os_error() == Some(libc::ESRCH));
            match opened.filter(|tally| !ended(tally)).collect::<io::Result<Vec<_>>>() {
                Ok(opened) => tallies.extend(opened),
                Err(error) if event == Event::Instructions => return Err(error),
                Err(_) => {}
            }
        }
        Ok(Counters(tallies))
    }

    /// A count of 1 for each event that could be opened.
    pub fn example(&self) -> Counts {
        EVENTS.map(|event| self.0.iter().any(|tally| tally.event == event).then_some(1.0))
    }

    pub fn read(&mut self) -> Counts {
        let mut counts = Counts::default();
        for tally in &mut self.0 {
            if let Ok(now) = read_together(&mut tally.counters) {
                tally.advance(now);
            }
            if tally.last.running_ns > 0 {
                *counts[tally.event as usize].get_or_insert(0.0) += tally.total;
            }
        }
        counts
    }
}

impl Tally {
    /// Scales each interval alone, because the share of time on a multiplexed PMU changes.
    fn advance(&mut self, now: Raw) {
        let running = now.running_ns.saturating_sub(self.last.running_ns);
        if running > 0 {
            let enabled = now.enabled_ns.saturating_sub(self.last.enabled_ns).max(running);
            self.total +=
                now.count.saturating_sub(self.last.count) as f64 * (enabled as f64 / running as f64);
            self.last = now;
        }
    }
}

/// Each kind of core is enabled all the time but runs for its share, so scaling each alone would count twice.
fn read_together(counters: &mut [Counter]) -> io::Result<Raw> {
    counters.iter_mut().try_fold(Raw::default(), |sum, counter| {
        let read = counter.read_count_and_time()?;
        Ok(Raw {
            count: sum.count + read.count,
            enabled_ns: sum.enabled_ns.max(read.time_enabled),
            running_ns: sum.running_ns + read.time_running,
        })
    })
}

fn open(event: Event, tid: u32, pmu: u32) -> io::Result<Counter> {
    let mut builder = match event {
        Event::Instructions => Builder::new(Hardware::INSTRUCTIONS),
        Event::Cycles => Builder::new(Hardware::CPU_CYCLES),
        Event::L1Misses => {
            Builder::new(Cache { which: CacheId::L1D, operation: CacheOp::READ, result: CacheResult::MISS })
        }
        Event::L3References => Builder::new(Hardware::CACHE_REFERENCES),
        Event::L3Misses => Builder::new(Hardware::CACHE_MISSES),
    };
    // The upper half of a generic event's config chooses the PMU.
    builder.attrs_mut().config |= u64::from(pmu) << 32;
    builder.observe_pid(tid as i32).inherit(true).enabled(true).build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiplexed_counter_is_scaled_interval_by_interval() {
        let mut tally =
            Tally { event: Event::Cycles, counters: Vec::new(), last: Raw::default(), total: 0.0 };
        let mut after = |count, enabled_ns, running_ns| {
            tally.advance(Raw { count, enabled_ns, running_ns });
            tally.total
        };
        assert_eq!(after(1000, 10, 10), 1000.0);
        assert_eq!(after(1100, 20, 15), 1200.0);
        assert_eq!(after(1100, 30, 15), 1200.0);
        assert_eq!(after(1200, 40, 20), 1600.0);
    }
}
