//! The search for one knob whose values are sizes, such as readahead: the model's guess, then its neighbours.

use std::collections::BTreeMap;

use crate::{Proposal, Reason, Sample, Search, Setting, Trial, Verdict};

/// A rung is tried only if it could gain this much.
const WORTH_TRYING: f64 = 0.15;
/// A gain this large that could not be verified may be the foot of a gentle slope, which shows better further out.
const HINT: f64 = 0.04;
/// Seconds of holding before the first second look. Each look that finds nothing triples the wait.
const FIRST_WAIT_S: f64 = 20.0;
/// The first seconds of a phase are its least steady, so a guess or a hint that failed in them is soon retried.
const RETRIAL_WAIT_S: f64 = 1.5;
const LONGEST_WAIT_S: f64 = 600.0;
/// A rate that stays this far from where it settled, for this many periods, brings the next look forward.
const SHIFT: f64 = 0.5;
const SHIFTED_PERIODS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Below,
    Above,
}

#[derive(Debug)]
pub struct Ladder {
    /// Ascending and positive.
    sizes: Vec<f64>,
    untuned: Setting,
    /// Whether sizes above the untuned one may be tried.
    pub may_raise: bool,
    /// Whether periods are too short for one of them to rule out a rung.
    pub is_hurried: bool,
    guess: Option<Setting>,
    /// The rung beyond one that gave a hint, which is tried next.
    further: Option<Setting>,
    /// Whether one slow period may have lost the trial just judged, and the rung that was last retried for that.
    may_be_hiccup: bool,
    doubted: Option<Setting>,
    /// Log rewards of the rungs tried in this search, relative to the kept one.
    scores: BTreeMap<Setting, f64>,
    /// The sides still to explore, the next one last.
    open: Vec<Side>,
    /// Whether the last trial won, which earns a longer stride.
    climbing: bool,
    moved: bool,
    retried: bool,
    hold: Hold,
}

#[derive(Debug, Default)]
struct Hold {
    wait_s: f64,
    held_s: f64,
    log_rate: Option<f64>,
    shifted: u32,
}

impl Ladder {
    pub fn new(sizes: Vec<f64>, untuned: Setting) -> Self {
        Ladder {
            sizes,
            untuned,
            may_raise: true,
            is_hurried: false,
            guess: None,
            further: None,
            may_be_hiccup: false,
            doubted: None,
            scores: BTreeMap::new(),
            open: vec![Side::Below, Side::Above],
            climbing: false,
            moved: false,
            retried: false,
            hold: Hold { wait_s: FIRST_WAIT_S, ..Hold::default() },
        }
    }

    /// Gives the model's opinion, which the next search starts with.
    pub fn suggest(&mut self, size: f64) {
        self.guess = self.nearest(size, 0..self.sizes.len());
    }

    /// Forgets what was measured, for a job that now behaves differently.
    pub fn restart(&mut self) {
        let wait_s = if self.moved {
            FIRST_WAIT_S
        } else {
            (self.hold.wait_s * 3.0).clamp(FIRST_WAIT_S, LONGEST_WAIT_S)
        };
        self.hold = Hold { wait_s, ..Hold::default() };
        self.scores.clear();
        self.open = vec![Side::Below, Side::Above];
        (self.climbing, self.moved, self.further, self.doubted) = (false, false, None, None);
    }

    /// The latest gain has since shown to be only `share` of what its trial said.
    pub fn temper(&mut self, share: f64) {
        self.scores.values_mut().for_each(|score| *score -= share.ln());
    }

    /// Counts time that the job spent at the kept size while nothing was measured.
    pub fn pass(&mut self, seconds: f64) {
        self.hold.held_s += seconds;
    }

    /// The seconds until the next search, unless it is due already.
    pub fn next_look_s(&self) -> Option<f64> {
        Some(self.hold.wait_s - self.hold.held_s).filter(|seconds| *seconds > 0.0)
    }

    /// Whether the rate has just left where it settled, so that the next periods should be measured.
    pub fn is_shifting(&self) -> bool {
        (1..SHIFTED_PERIODS).contains(&self.hold.shifted)
    }

    fn distance(&self, rung: usize, size: f64) -> f64 {
        (self.sizes[rung] / size).ln().abs()
    }

    fn nearest(&self, size: f64, rungs: impl Iterator<Item = usize>) -> Option<Setting> {
        rungs.min_by(|a, b| self.distance(*a, size).total_cmp(&self.distance(*b, size))).map(Setting)
    }

    /// Throughput changes at most in proportion to the size, so each tried rung bounds those around it.
    fn could_gain(&self, rung: usize) -> bool {
        self.scores
            .iter()
            .all(|(tried, score)| score + self.distance(rung, self.sizes[tried.0]) > WORTH_TRYING)
    }

    fn next_on(&self, side: Side, kept: Setting) -> Option<Setting> {
        let size = self.sizes[kept.0];
        let stride = if self.climbing || size >= 128.0 { 4.0 } else { 2.0 };
        let (bound, rungs, outward) = match side {
            Side::Below => {
                let bound = self.scores.range(..kept).next_back().map(|(rung, _)| rung.0);
                (bound, bound.map_or(0, |rung| rung + 1)..kept.0, size / stride)
            }
            Side::Above => {
                let bound = self.scores.range(Setting(kept.0 + 1)..).next().map(|(rung, _)| rung.0);
                (bound, kept.0 + 1..bound.unwrap_or(self.sizes.len()), size * stride)
            }
        };
        // Ties go to the rung nearer the kept one, where a mistake costs less.
        let aim = bound
            .map_or(outward, |rung| size * (self.sizes[rung] / size).powf(0.49).clamp(1.0 / stride, stride));
        self.nearest(aim, rungs.filter(|rung| self.allows(Setting(*rung)) && self.could_gain(*rung)))
    }

    /// A long stride past `rung`, unless something out there has been tried.
    fn beyond(&self, rung: Setting, side: Side) -> Option<Setting> {
        let (rungs, aim) = match side {
            Side::Below => (0..rung.0, self.sizes[rung.0] / 4.0),
            Side::Above => (rung.0 + 1..self.sizes.len(), self.sizes[rung.0] * 4.0),
        };
        let is_untried = !self.scores.keys().any(|tried| rungs.contains(&tried.0));
        self.nearest(aim, rungs.filter(|rung| self.allows(Setting(*rung)))).filter(|_| is_untried)
    }

    fn allows(&self, rung: Setting) -> bool {
        self.may_raise || rung <= self.untuned
    }
}

impl Search for Ladder {
    fn record(&mut self, _setting: Setting, sample: &Sample) {
        if !self.open.is_empty() || self.further.is_some() {
            return;
        }
        let hold = &mut self.hold;
        let log_rate = (sample.work / sample.seconds).ln();
        hold.held_s += sample.seconds;
        let shifted = (log_rate - *hold.log_rate.get_or_insert(log_rate)).abs() > SHIFT;
        hold.shifted = if shifted { hold.shifted + 1 } else { 0 };
        if hold.held_s >= hold.wait_s || (hold.shifted >= SHIFTED_PERIODS && hold.held_s >= hold.wait_s / 8.0)
        {
            let slowed =
                hold.shifted >= SHIFTED_PERIODS && hold.log_rate.is_some_and(|settled| log_rate < settled);
            self.restart();
            // A kept value must never be what holds a slowed job back.
            self.guess = if slowed { Some(self.untuned) } else { self.guess };
        }
    }

    fn propose(&mut self, kept: Setting) -> Option<Proposal> {
        if self.scores.is_empty()
            && !self.open.is_empty()
            && let Some(setting) = self.guess.filter(|guess| *guess != kept && self.allows(*guess))
        {
            return Some(Proposal { setting, reason: Reason::Model });
        }
        self.further = self.further.filter(|rung| self.allows(*rung));
        if let Some(setting) = self.further {
            return Some(Proposal { setting, reason: Reason::Neighbour });
        }
        while let Some(side) = self.open.last() {
            if let Some(setting) = self.next_on(*side, kept) {
                return Some(Proposal { setting, reason: Reason::Neighbour });
            }
            self.open.pop();
        }
        None
    }

    fn is_patient(&self, reason: Reason) -> bool {
        reason == Reason::Model || self.is_hurried || self.further.is_some()
    }

    fn judge(&mut self, _kept: Setting, trial: &Trial, noise: f64) -> Option<Verdict> {
        let verdict = trial.verdict(noise);
        self.may_be_hiccup = self.is_hurried
            && matches!(verdict, Some(Verdict::Undo(evidence)) if evidence.ratio.ln() <= HINT
                && !evidence.is_overwhelming_loss()
                && (evidence.periods <= 2 || trial.best_gain() > WORTH_TRYING));
        verdict
    }

    fn learn(&mut self, kept: Setting, candidate: Setting, verdict: Verdict) {
        if std::mem::take(&mut self.may_be_hiccup) && self.doubted.replace(candidate) != Some(candidate) {
            // With nothing learned, it is proposed again.
            return;
        }
        self.doubted = None;
        let was_further = self.further.take().is_some();
        let guessed = self.scores.is_empty() && self.guess == Some(candidate);
        let (side, other) =
            if candidate > kept { (Side::Above, Side::Below) } else { (Side::Below, Side::Above) };
        match verdict {
            Verdict::Keep(evidence) => {
                // A rung that looked good but could not be verified deserves another trial.
                self.scores.retain(|_, score| *score < WORTH_TRYING);
                self.scores.insert(kept, 0.0);
                self.scores.remove(&candidate);
                self.scores.values_mut().for_each(|score| *score -= evidence.ratio.ln());
                self.open = vec![other, side];
                (self.climbing, self.moved) = (!guessed, true);
                self.hold.wait_s = self.hold.wait_s.max(FIRST_WAIT_S);
            }
            Verdict::Undo(evidence) => {
                self.scores.insert(candidate, evidence.ratio.ln());
                self.climbing = false;
                let hints = evidence.ratio.ln() > HINT;
                self.further = self.beyond(candidate, side).filter(|_| hints);
                let is_early = self.hold.wait_s <= FIRST_WAIT_S;
                if (guessed || hints) && is_early && !std::mem::replace(&mut self.retried, true) {
                    self.hold.wait_s = RETRIAL_WAIT_S;
                }
                if was_further {
                    return;
                }
                // A far rung that did about as well may have the peak between it and here.
                let far = candidate.0.abs_diff(kept.0) > 1 && (guessed || evidence.ratio > 0.6);
                let first_here =
                    self.scores.keys().filter(|tried| (**tried > kept) == (candidate > kept)).count() == 1;
                // With a single peak, a far tie on one side leaves nothing to gain on the other.
                self.open.retain(|open| *open != side && !(far && evidence.ratio > 0.9));
                if far && first_here {
                    self.open.push(side);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Controller, Decision, Goal};

    const SIZES: [f64; 11] = [4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0, 1024.0, 2048.0, 4096.0];
    const UNTUNED: Setting = Setting(5);

    /// Runs `periods` of 0.4 s at `rate(size, period)`; gives the kept size, the mean rate and the decisions.
    fn check(
        guess: Option<f64>,
        periods: usize,
        mut rate: impl FnMut(f64, usize) -> f64,
    ) -> (f64, f64, Vec<Decision>) {
        let mut ladder = Ladder::new(SIZES.to_vec(), UNTUNED);
        guess.inspect(|size| ladder.suggest(*size));
        let mut controller = Controller::new(ladder, Goal::Time, UNTUNED);
        let (mut total, mut decisions) = (0.0, Vec::new());
        for period in 0..periods {
            let rate = rate(SIZES[controller.setting().0], period);
            total += rate;
            decisions.extend(controller.observe(&Sample { seconds: 0.4, work: rate * 0.4, joules: None }));
        }
        (SIZES[controller.kept().0], total / periods as f64, decisions)
    }

    fn peak_at(best: f64) -> impl Fn(f64, usize) -> f64 {
        move |size, _| 1000.0 * (size / best).min(best / size).powf(0.8)
    }

    #[test]
    fn any_peak_is_found_from_any_guess() {
        for best in SIZES {
            for guess in [None, Some(16.0), Some(128.0), Some(1024.0)] {
                assert_eq!(check(guess, 45, peak_at(best)).0, best, "from {guess:?}");
            }
        }
    }

    #[test]
    fn a_right_guess_settles_within_ten_periods() {
        let (size, _, decisions) = check(Some(16.0), 10, peak_at(16.0));
        assert_eq!((size, decisions.last()), (16.0, Some(&Decision::Settle { setting: Setting(2) })));
    }

    #[test]
    fn a_long_job_at_its_best_value_loses_under_one_percent() {
        let (size, mean, _) = check(Some(16.0), 3000, peak_at(128.0));
        assert!(size == 128.0 && mean > 990.0, "{size} {mean}");
    }

    #[test]
    fn a_value_that_starts_to_hurt_is_left() {
        let (before, after) = (peak_at(16.0), peak_at(256.0));
        let rate = |size, period| if period < 20 { before(size, period) } else { after(size, period) };
        assert_eq!(check(Some(16.0), 60, rate).0, 256.0);
    }

    #[test]
    fn a_right_guess_is_found_in_noise_and_after_a_flattering_start() {
        let found = (0..200).filter(|seed| {
            let mut random = fastrand::Rng::with_seed(*seed);
            let rate = |size: f64, period| {
                let start = if period == 0 { 2.0 } else { 1.0 };
                start * size.min(512.0).powf(0.35) * (0.4 * (random.f64() - 0.5)).exp()
            };
            check(Some(512.0), 25, rate).0 >= 256.0
        });
        let found = found.count();
        assert!(found >= 180, "{found} of 200");
    }

    #[test]
    fn a_slope_too_gentle_to_show_in_one_stride_is_climbed() {
        let climbed = (0..200).filter(|seed| {
            let mut random = fastrand::Rng::with_seed(*seed);
            let rate = |size: f64, _| size.powf(0.075) * (0.3 * (random.f64() - 0.5)).exp();
            check(Some(512.0), 40, rate).0 >= 512.0
        });
        let climbed = climbed.count();
        assert!(climbed >= 160, "{climbed} of 200");
    }

    #[test]
    fn one_hiccup_does_not_end_a_hurried_climb() {
        for spoiled in 1..12 {
            let mut ladder = Ladder::new(SIZES.to_vec(), UNTUNED);
            ladder.is_hurried = true;
            let mut controller = Controller::new(ladder, Goal::Time, UNTUNED);
            for period in 0..40 {
                let size = SIZES[controller.setting().0];
                let work = size.min(2048.0).powf(0.2) * if period == spoiled { 0.5 } else { 1.0 };
                controller.observe(&Sample { seconds: 0.1, work, joules: None });
            }
            assert!(SIZES[controller.kept().0] >= 1024.0, "period {spoiled}");
        }
    }

    #[test]
    fn wandering_load_is_seldom_taken_for_a_gain() {
        let fooled = (0..200).filter(|seed| {
            let (mut random, mut load) = (fastrand::Rng::with_seed(*seed), 1000.0);
            let wander = |_, _| {
                load *= (0.4 * (random.f64() - 0.5)).exp();
                load
            };
            check(Some(16.0), 40, wander).0 != 128.0
        });
        let fooled = fooled.count();
        assert!(fooled <= 10, "{fooled} of 200");
    }
}
