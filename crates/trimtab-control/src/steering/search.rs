//! Which setting is worth a trial, and whether a trial has shown enough.

use std::f64::consts::TAU;
use std::sync::Arc;

use super::belief::Belief;
use super::budget::{Budget, cautious_time};
use super::phases::Phases;
use super::prior::Prior;
use super::{Options, Pair, TIME, dot, weights};
use crate::{Proposal, Reason, Search, Setting, Trial, Verdict};

/// Bounds the cost of a step. A phase that has tried this many settings chooses among them.
const MOST_VISITED: usize = 32;
/// The smallest gain that is worth a change.
const WORTHWHILE: f64 = 0.002;
/// What even a trial of an equal setting is taken to waste, so that trials come to an end.
const LEAST_WASTE: f64 = 0.002;
/// The shortest and the longest horizon at the start of a phase, in periods.
const HORIZON: Pair = [20.0, 70.0];
/// Deviations by which the belief must favour a candidate. It need not be many: a kept setting is still measured.
const SURE: f64 = 0.3;
/// Control, candidate, control, candidate: the fewest periods that tell a gain from a step or a spike in load.
const FEWEST_PERIODS: usize = 4;
const MOST_PERIODS: usize = 8;
/// Race is measured again after this many periods at least, and rarely enough to cost this share of the goal.
const AUDIT: (f64, f64) = (60.0, 0.002);
/// The same for a phase that has run on the model's word alone.
const FIRST_AUDIT: (f64, f64) = (20.0, 0.008);
/// And under a budget, which a change that shows only at race would spend unseen.
const BUDGET_AUDIT: (f64, f64) = (20.0, 0.03);

#[derive(Debug)]
pub(super) struct GaussianSearch {
    pub prior: Arc<Prior>,
    pub phases: Phases,
    pub budget: Option<Budget>,
    weights: Pair,
    pub switch_seconds: f64,
    /// The usual length of a period, in seconds.
    pub period: f64,
    /// Periods since race was last measured.
    pub since_race: usize,
}

/// How settings compare with the kept one, time included.
///
/// A kept setting that is slower than the budget allows takes turns with a faster one, the anchor. The line
/// between the two gives time its price, and a setting is better if it lies below that line.
pub(super) struct Plan {
    kept: usize,
    pub anchor: usize,
    /// The share of the kept setting's cost that one more unit of time against race is worth.
    price: f64,
}

impl GaussianSearch {
    pub fn new(prior: Prior, options: &Options) -> GaussianSearch {
        let prior = Arc::new(prior);
        GaussianSearch {
            phases: Phases::new(prior.clone()),
            prior,
            budget: options.max_slowdown.map(Budget::new),
            weights: weights(options.goal),
            switch_seconds: options.switch_seconds,
            period: 0.0,
            since_race: 0,
        }
    }

    pub fn belief(&self) -> &Belief {
        &self.phases.current.belief
    }

    /// Whether a slot may run before it is verified: it all but surely beats race, within the budget.
    pub fn is_safe(&self, slot: usize) -> bool {
        let belief = self.belief();
        let worst = dot(self.weights, belief.mean[slot]) + 3.0 * belief.variance(slot, self.weights).sqrt();
        worst < 0.0
            && self.budget.as_ref().is_none_or(|budget| budget.drain(cautious_time(belief, slot)) < 0.0)
    }

    /// The best of the slots that are safe.
    pub fn head_start(&self) -> Option<usize> {
        let cost = |&slot: &usize| dot(self.weights, self.belief().mean[slot]);
        let safe = (0..self.prior.settings.len()).filter(|&slot| self.is_safe(slot));
        safe.min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    pub fn plan(&self, kept: usize) -> Plan {
        let Some(budget) = self.budget.as_ref().filter(|budget| budget.drain(self.time(kept)) > 0.0) else {
            return Plan { kept, anchor: kept, price: 0.0 };
        };
        let price = |anchor: usize| (self.cost(anchor, kept) - 1.0) / (self.time(kept) - self.time(anchor));
        let earns = |slot: usize| cautious_time(self.belief(), slot) <= 1.0 + budget.slowdown() / 2.0;
        let measured = self.belief().visited().iter().filter(|at| at.readings > 1 && earns(at.slot));
        let anchors = measured.map(|at| at.slot).chain([self.prior.race]);
        let anchor = anchors.min_by(|&a, &b| price(a).total_cmp(&price(b))).unwrap_or(self.prior.race);
        Plan { kept, anchor, price: price(anchor).max(0.0) }
    }

    /// The seconds that may still be lost, if there is a budget.
    pub fn credit(&self) -> Option<f64> {
        self.budget.as_ref().map(|budget| budget.credit(self.belief(), self.period))
    }

    /// The credit that one period at a slot may take.
    pub fn drain(&self, slot: usize) -> f64 {
        self.budget
            .as_ref()
            .map_or(0.0, |budget| self.period * budget.drain(cautious_time(self.belief(), slot)))
    }

    fn affords(&self, credit: Option<f64>, slot: usize) -> bool {
        let needed = || self.drain(slot).max(0.0) + 2.0 * self.switch_seconds;
        slot == self.prior.race || credit.is_none_or(|credit| credit >= needed())
    }

    fn time(&self, slot: usize) -> f64 {
        self.belief().mean[slot][TIME].exp()
    }

    /// What the goal counts, at one slot over another.
    fn cost(&self, slot: usize, base: usize) -> f64 {
        (dot(self.weights, self.belief().mean[slot]) - dot(self.weights, self.belief().mean[base])).exp()
    }

    /// The log of a slot's cost over the kept one's, time included. Negative is better.
    fn gap(&self, plan: &Plan, slot: usize) -> f64 {
        (self.cost(slot, plan.kept) + plan.price * (self.time(slot) - self.time(plan.kept))).max(1e-3).ln()
    }

    /// The share of the work that the budget would let a slot do.
    fn share(&self, plan: &Plan, time: f64) -> f64 {
        match self.budget.as_ref().map(|budget| 1.0 + budget.slowdown()) {
            Some(limit) if time > limit => (limit - self.time(plan.anchor)) / (time - self.time(plan.anchor)),
            _ => 1.0,
        }
    }

    /// The weights under which the variance of [`Self::gap`] is taken.
    fn priced_weights(&self, plan: &Plan) -> Pair {
        [self.weights[0] + plan.price * self.time(plan.kept), self.weights[1]]
    }

    /// Periods over which a gain will pay. It is longer if phases have been long, and as this one lasts.
    fn horizon(&self) -> f64 {
        (self.phases.usual_length() / 3.0).clamp(HORIZON[0], HORIZON[1])
            + self.phases.current.age as f64 / 5.0
    }

    /// A switch, as a share of a period.
    fn switch_cost(&self) -> f64 {
        self.switch_seconds / self.period.max(f64::MIN_POSITIVE)
    }

    /// The share of a period that is wasted by spending it at a slot.
    fn waste(&self, plan: &Plan, slot: usize, variance: f64) -> f64 {
        let gap = self.gap(plan, slot) + variance / 2.0;
        gap.exp_m1().max(0.0) * self.time(plan.kept) / self.time(slot) + 2.0 * self.switch_cost()
    }

    /// What trying a slot is expected to gain over the horizon, less what the trying wastes.
    fn worth(&self, plan: &Plan, slot: usize, variance: f64, noise: f64) -> f64 {
        let gain = -self.gap(plan, slot) - WORTHWHILE;
        if gain < -3.5 * variance.sqrt() {
            return 0.0;
        }
        let doubt = self.belief().variance(slot, [1.0, 0.0]).sqrt();
        let stake = self.horizon() * self.share(plan, self.time(slot) * (-doubt / 2.0).exp());
        let waste = self.waste(plan, slot, variance) + LEAST_WASTE;
        // One period may say too little where several would settle the matter.
        let after = |periods: f64| {
            let revealed = variance / (variance + noise / periods).sqrt();
            stake * expected_excess(gain, revealed) - periods * waste
        };
        [1.0, 4.0, 12.0].map(after).into_iter().fold(0.0, f64::max)
    }

    fn audit_is_due(&self, plan: &Plan) -> bool {
        let (periods, cost) = match self.budget {
            Some(_) => BUDGET_AUDIT,
            None if self.belief().visits(self.prior.race) == 0 => FIRST_AUDIT,
            None => AUDIT,
        };
        let interval = (self.waste(plan, self.prior.race, 0.0) / cost).max(periods);
        plan.kept != self.prior.race && self.since_race as f64 > interval
    }
}

impl Search for GaussianSearch {
    fn propose(&mut self, kept: Setting) -> Option<Proposal> {
        let plan = self.plan(self.prior.slot(kept));
        if self.audit_is_due(&plan) {
            return Some(Proposal { setting: self.prior.settings[self.prior.race], reason: Reason::Audit });
        }
        let (belief, weights, credit) = (self.belief(), self.priced_weights(&plan), self.credit());
        let noise = self.phases.noise.variance(weights);
        let is_open = |slot: usize| {
            let has_room =
                belief.visited().len() < MOST_VISITED || slot == self.prior.race || belief.visits(slot) > 0;
            slot != plan.kept && has_room && self.affords(credit, slot)
        };
        let variances = belief.variances_against(plan.kept, weights);
        let worths = variances
            .iter()
            .enumerate()
            .map(|(slot, &variance)| (slot, self.worth(&plan, slot, variance, noise)));
        let (slot, _) = worths
            .filter(|&(slot, worth)| worth > 0.0 && is_open(slot))
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        let reason = if self.gap(&plan, slot) < 0.0 { Reason::Model } else { Reason::Explore };
        Some(Proposal { setting: self.prior.settings[slot], reason })
    }

    /// The belief may end a trial after one period, but alone it never keeps a setting: each of the last three
    /// switches must have moved the reward the same way. No single trend, step or spike in load does that.
    fn judge(&mut self, kept: Setting, trial: &Trial, _noise: f64) -> Option<Verdict> {
        let (plan, slot) = (self.plan(self.prior.slot(kept)), self.prior.slot(trial.candidate));
        let (evidence, gain) = (trial.evidence(), -self.gap(&plan, slot));
        let is_race = slot == self.prior.race;
        if gain <= if is_race { 0.0 } else { WORTHWHILE } {
            return Some(Verdict::Undo(evidence));
        }
        if evidence.periods >= FEWEST_PERIODS {
            let doubt = self.belief().variances_against(plan.kept, self.priced_weights(&plan))[slot].sqrt();
            // Under a budget the better setting may be the one that costs more, and is faster.
            let direction = -self.cost(slot, plan.kept).ln().signum();
            let least = evidence.ratio.ln().abs() / 8.0;
            let favours = |(at, pair): (usize, &[f64])| {
                let towards_candidate = if at.is_multiple_of(2) { 1.0 } else { -1.0 };
                (pair[1] - pair[0]) * towards_candidate * direction > least
            };
            let agreed = trial.rewards().windows(2).enumerate().rev().take(FEWEST_PERIODS - 1).all(favours);
            if agreed && (is_race || gain > SURE * doubt) {
                return Some(Verdict::Keep(evidence));
            }
        }
        let is_over = evidence.periods >= MOST_PERIODS || !self.affords(self.credit(), slot);
        is_over.then_some(Verdict::Undo(evidence))
    }
}

/// The mean of `max(x, 0)` for a normal `x`.
fn expected_excess(mean: f64, deviation: f64) -> f64 {
    let z = mean.abs() / deviation.max(f64::MIN_POSITIVE);
    if z > 6.0 {
        return mean.max(0.0);
    }
    // The normal tail, by Abramowitz and Stegun's 26.2.17.
    let t = 1.0 / (1.0 + 0.231_641_9 * z);
    let terms = [1.330_274_429, -1.821_255_978, 1.781_477_937, -0.356_563_782, 0.319_381_53];
    let tail_over_density = terms.iter().fold(0.0, |sum, term| (sum + term) * t);
    let density = (-z * z / 2.0).exp() / TAU.sqrt();
    mean.max(0.0) + deviation * density * (1.0 - z * tail_over_density).max(0.0)
}
