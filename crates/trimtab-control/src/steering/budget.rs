//! `--max-slowdown` as an account in seconds. Every period earns its allowance and pays for what it lost.
//!
//! What a setting loses is known only from the belief, so the current phase is priced afresh after every
//! reading, on the cautious side.

use std::collections::BTreeMap;

use super::TIME;
use super::belief::Belief;

/// Probing may begin at once, on the assumption that the run lasts this many periods.
const SHORTEST_RUN: f64 = 20.0;
/// Deviations that are added to what a setting is believed to lose.
const CAUTION: f64 = 2.0;

#[derive(Debug)]
pub(super) struct Budget {
    slowdown: f64,
    /// What past phases left, less the switches and the periods without work.
    banked: f64,
    /// Seconds per slot since the phase began.
    spent: BTreeMap<usize, f64>,
    elapsed: f64,
}

impl Budget {
    pub fn new(slowdown: f64) -> Budget {
        Budget { slowdown, banked: 0.0, spent: BTreeMap::new(), elapsed: 0.0 }
    }

    pub fn slowdown(&self) -> f64 {
        self.slowdown
    }

    pub fn run(&mut self, slot: usize, seconds: f64) {
        *self.spent.entry(slot).or_default() += seconds;
        self.elapsed += seconds;
    }

    /// Time in which no work was done.
    pub fn lose(&mut self, seconds: f64) {
        self.banked -= seconds;
    }

    pub fn close_phase(&mut self, belief: &Belief) {
        self.banked = self.balance(|slot| cautious_time(belief, slot));
        self.spent.clear();
    }

    /// The seconds that may still be lost.
    pub fn credit(&self, belief: &Belief, period: f64) -> f64 {
        let advance = self.slowdown * (SHORTEST_RUN * period - self.elapsed).max(0.0);
        advance + self.balance(|slot| cautious_time(belief, slot))
    }

    /// The share of this phase's allowance that caution holds back. Measuring race frees it.
    pub fn held_back(&self, belief: &Belief) -> f64 {
        let likely = self.balance(|slot| belief.mean[slot][TIME].exp());
        let allowance = self.slowdown * self.spent.values().sum::<f64>();
        (likely - self.balance(|slot| cautious_time(belief, slot))) / allowance.max(f64::MIN_POSITIVE)
    }

    /// The credit that one second costs at this time against race. Negative if it earns.
    pub fn drain(&self, time: f64) -> f64 {
        1.0 - (1.0 + self.slowdown) / time
    }

    fn balance(&self, time: impl Fn(usize) -> f64) -> f64 {
        self.banked - self.spent.iter().map(|(&slot, seconds)| seconds * self.drain(time(slot))).sum::<f64>()
    }
}

/// A slot's time against race, which the truth is unlikely to exceed.
pub(super) fn cautious_time(belief: &Belief, slot: usize) -> f64 {
    (belief.mean[slot][TIME] + CAUTION * belief.variance(slot, [1.0, 0.0]).sqrt()).exp()
}
