//! Decides when the sensor is attached. Every event costs the job time, so a job that is served from
//! the cache is left alone, and a very busy one is only sampled.

use std::time::{Duration, Instant};

use trimtab_host::Activity;
use trimtab_host::storage::{Storage, machine_read_bytes};

use crate::live::Pace;

/// Near the upper end of what `./dev bench kernel` measures, where I/O has cooled the processor's caches.
const EVENT_COST_S: f64 = 250e-9;
/// The share of a core that events may cost the job while nothing is being tried.
const BUDGET: f64 = 0.002;
const LONGEST_NAP: Duration = Duration::from_secs(10);
/// Slower reading than this gains nothing worth a look.
pub const LEAST_BYTES_PER_S: f64 = 128e3;
const FAULT_BYTES: u64 = 4096;
/// A slow reader with a large readahead may be seen to read only this often.
const LONGEST_GAP: Duration = Duration::from_secs(2);
/// This many looks follow a burst quickly, to see whether it goes on.
const QUICK_LOOKS: u32 = 5;

pub struct Gate {
    looking: Pace,
    /// Bytes read, when, and whether by the whole machine.
    reading: Option<(u64, Instant, bool)>,
    /// Until when to stay detached, unless the rate of reading leaves the one that the nap began with.
    nap: Option<(Instant, Option<f64>)>,
    /// Whether the job hardly read at the latest look.
    pub is_quiet: bool,
    /// When it was last seen to read, and the looks since.
    last_read: Option<(Instant, u32)>,
    quick_looks_left: u32,
}

impl Gate {
    pub fn new() -> Self {
        Gate {
            looking: Pace::new(Duration::ZERO, 0.001),
            reading: Some((0, Instant::now(), false)),
            nap: None,
            is_quiet: false,
            last_read: None,
            quick_looks_left: 0,
        }
    }

    /// How long to detach after an interval with this many events, if at all.
    pub fn nap_after(events: u64, seconds: f64) -> Option<Duration> {
        let nap = events as f64 * EVENT_COST_S / BUDGET - seconds;
        (nap > 1.0).then(|| Duration::from_secs_f64(nap).min(LONGEST_NAP))
    }

    pub fn close(&mut self, nap: Option<Duration>) {
        (self.reading, self.is_quiet, self.last_read) = (None, false, Some((Instant::now(), 0)));
        self.nap = nap.map(|nap| (Instant::now() + nap, None));
    }

    pub fn looks_again_soon(&self) -> bool {
        self.quick_looks_left > 0
    }

    /// Whether to attach now.
    pub fn opens(&mut self, storage: &mut dyn Storage) -> bool {
        self.quick_looks_left = self.quick_looks_left.saturating_sub(1);
        self.read_rate(storage).is_some_and(|rate| self.opens_at(rate, Instant::now()))
    }

    /// One burst is not enough: it is usually a program being loaded.
    fn opens_at(&mut self, rate: f64, now: Instant) -> bool {
        let napping = self.nap.as_mut().is_some_and(|(until, usual)| {
            let usual = *usual.get_or_insert(rate);
            now < *until && (usual / 1.6..=usual * 1.6).contains(&rate)
        });
        self.is_quiet = rate < LEAST_BYTES_PER_S;
        if self.is_quiet {
            self.last_read = self.last_read.map(|(then, looks)| (then, looks.saturating_add(1)));
            return false;
        }
        // Among many jobs, looks are far apart, but for the quick ones.
        let is_recent = |(then, looks)| looks <= QUICK_LOOKS || now - then < LONGEST_GAP;
        let goes_on = self.last_read.replace((now, 0)).is_some_and(is_recent);
        self.quick_looks_left = if goes_on { 0 } else { QUICK_LOOKS };
        goes_on && !napping
    }

    fn read_rate(&mut self, storage: &mut dyn Storage) -> Option<f64> {
        let now = Instant::now();
        // For a job of many processes, the machine's total is the only figure cheap enough to read often.
        let by_machine = self.looking.interval() > Duration::from_secs(1);
        let seen = (!by_machine || self.looking.is_due()).then(|| self.looking.run(|| storage.activity()));
        let of_job = |seen: Activity| seen.disk_bytes.unwrap_or(0).max(seen.major_faults * FAULT_BYTES);
        let bytes = if by_machine { machine_read_bytes() } else { seen.map(of_job) }?;
        let (before, then, same) = self.reading.replace((bytes, now, by_machine))?;
        // A sum that falls has lost a process, which may have been reading.
        (same == by_machine).then(|| bytes.abs_diff(before) as f64 / (now - then).as_secs_f64().max(1e-3))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each look opens the gate, given its second and the rate that it sees.
    fn looks(seen: &[(f64, f64)]) -> Vec<bool> {
        let (mut gate, start) = (Gate::new(), Instant::now());
        seen.iter().map(|&(at_s, rate)| gate.opens_at(rate, start + Duration::from_secs_f64(at_s))).collect()
    }

    #[test]
    fn lone_bursts_do_not_attach_the_sensor() {
        let seen = (0..40).map(|look| (f64::from(look) * 0.3, if look % 10 == 0 { 1e8 } else { 0.0 }));
        assert_eq!(looks(&seen.collect::<Vec<_>>()), [false; 40]);
    }

    #[test]
    fn reading_that_goes_on_does_however_it_is_spaced() {
        assert_eq!(looks(&[(0.05, 1e6), (0.1, 1e6)]), [false, true]);
        assert_eq!(looks(&[(0.05, 1e6), (0.1, 0.0), (0.4, 0.0), (0.7, 1e6)]), [false, false, false, true]);
        assert_eq!(looks(&[(0.05, 1e6), (0.1, 0.0), (5.2, 1e6)]), [false, false, true]);
    }

    #[test]
    fn only_a_busy_job_is_sampled() {
        assert_eq!(Gate::nap_after(3000, 0.3), None);
        assert_eq!(Gate::nap_after(56_000, 0.3).map(|nap| nap.as_secs()), Some(6));
        assert_eq!(Gate::nap_after(10_000_000, 0.3), Some(LONGEST_NAP));
    }
}
