//! Judges one candidate against the setting in force, from alternating periods.
//!
//! Each period is compared with the mean of its two neighbours, which ran the other setting. A steady trend
//! cancels out of that contrast, and a step or a spike in load makes the contrasts disagree. Only a real
//! effect makes them point the same way.

use serde::Serialize;

use crate::Setting;

/// The smallest gain that is worth a change.
const MARGIN: f64 = 0.025;
/// A loss that ends even a patient trial at once.
const CLEAR_LOSS: f64 = -0.2;
/// A gain that needs no statistics, if the latest four periods show it. Earlier ones may not, as files join the trial.
const OVERWHELMING: f64 = 0.9;
/// How many standard errors a gain must stand above zero.
const CERTAINTY: f64 = 2.5;
const MOST_CONTRASTS: usize = 5;
/// A patient trial takes this many contrasts before it calls a tie, and may go on for as many more.
const PATIENCE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Evidence {
    /// The candidate's reward over that of the setting in force.
    pub ratio: f64,
    /// Periods measured, controls included.
    pub periods: usize,
}

impl Evidence {
    /// A trial is undone at the first sign of a loss, which may be noise. This one is too large for that.
    pub fn is_overwhelming_loss(&self) -> bool {
        self.ratio.ln() < -OVERWHELMING
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Keep(Evidence),
    Undo(Evidence),
}

#[derive(Clone, Debug)]
pub struct Trial {
    pub candidate: Setting,
    /// Whether one unpromising period is too little to give up on.
    patient: bool,
    /// Log rewards: a control first, then candidate and control in turn.
    rewards: Vec<f64>,
}

impl Trial {
    pub(crate) fn new(candidate: Setting, patient: bool, control: f64) -> Self {
        Trial { candidate, patient, rewards: vec![control] }
    }

    /// Returns the previous reward at the same setting.
    pub(crate) fn add(&mut self, log_reward: f64) -> Option<f64> {
        self.rewards.push(log_reward);
        self.rewards.iter().rev().nth(2).copied()
    }

    pub fn candidate_is_next(&self) -> bool {
        self.rewards.len() % 2 == 1
    }

    pub(crate) fn rewards(&self) -> &[f64] {
        &self.rewards
    }

    fn contrasts(&self) -> Vec<f64> {
        let sign = |index: usize| if index.is_multiple_of(2) { 1.0 } else { -1.0 };
        self.rewards
            .windows(3)
            .enumerate()
            .map(|(i, three)| sign(i) * (three[1] - (three[0] + three[2]) / 2.0))
            .collect()
    }

    fn gain(&self) -> f64 {
        match self.rewards[..] {
            [] | [_] => 0.0,
            [control, candidate] => candidate - control,
            _ => mean(&self.contrasts()),
        }
    }

    /// The candidate's best period over the best control.
    pub(crate) fn best_gain(&self) -> f64 {
        let best = |first| self.rewards.iter().skip(first).step_by(2).copied().fold(f64::MIN, f64::max);
        best(1) - best(0)
    }

    pub fn evidence(&self) -> Evidence {
        Evidence { ratio: self.gain().exp(), periods: self.rewards.len() }
    }

    /// `noise` is the deviation of one period's log reward. `None` asks for another period.
    pub fn verdict(&self, noise: f64) -> Option<Verdict> {
        let (gain, contrasts) = (self.gain(), self.contrasts());
        let undo = Some(Verdict::Undo(self.evidence()));
        let patience = if self.patient { PATIENCE } else { 0 };
        let hopeless = if contrasts.len() < patience { CLEAR_LOSS } else { MARGIN };
        if gain < hopeless {
            return undo;
        }
        if contrasts.len() < 2 {
            return None;
        }
        let scatter =
            mean(&contrasts.iter().map(|contrast| (contrast - gain).powi(2)).collect::<Vec<_>>()).sqrt();
        let error = noise.max(scatter) * 2.0 / (self.rewards.len() as f64).sqrt();
        // The latest period has one neighbour so far, and must agree too.
        let [.., before, latest] = self.rewards[..] else { return None };
        let last_step = if self.candidate_is_next() { before - latest } else { latest - before };
        // A long trial may have one contrast that an odd period spoiled.
        let dissent = contrasts.iter().filter(|contrast| **contrast <= gain / 4.0).count();
        let certain = gain > MARGIN.max(CERTAINTY * error)
            && last_step > gain / 4.0
            && dissent <= (contrasts.len() - 1) / 4;
        if certain || contrasts.iter().rev().take(2).chain([&last_step]).all(|step| *step > OVERWHELMING) {
            return Some(Verdict::Keep(self.evidence()));
        }
        undo.filter(|_| {
            contrasts.len() >= MOST_CONTRASTS + patience
                || (contrasts.len() >= patience && gain < error / 2.0)
        })
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds rates (control, candidate, control...) and gives whether the candidate was kept.
    fn kept(rates: &[f64]) -> Option<bool> {
        let mut trial = Trial::new(Setting(1), true, rates[0].ln());
        rates[1..].iter().find_map(|rate| {
            trial.add(rate.ln());
            trial.verdict(0.02).map(|verdict| matches!(verdict, Verdict::Keep(_)))
        })
    }

    #[test]
    fn a_gain_is_kept_only_after_a_control_period() {
        assert_eq!(kept(&[100.0, 280.0]), None);
        assert_eq!(kept(&[100.0, 280.0, 101.0, 275.0]), Some(true));
    }

    #[test]
    fn a_gain_too_small_to_matter_is_not_kept_however_sure() {
        let mut trial = Trial::new(Setting(1), true, 0.0);
        let verdict = [0.01, 0.0, 0.01, 0.0].into_iter().find_map(|reward| {
            trial.add(reward);
            trial.verdict(0.001)
        });
        assert!(matches!(verdict, Some(Verdict::Undo(_))), "{verdict:?}");
    }

    #[test]
    fn a_loss_is_undone_at_once() {
        assert_eq!(kept(&[100.0, 30.0]), Some(false));
    }

    #[test]
    fn a_change_in_load_is_not_credited() {
        let warming = [100.0, 150.0, 225.0, 337.0, 506.0];
        let step = [100.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0];
        let spike = [100.0, 300.0, 100.0, 100.0, 100.0, 100.0, 100.0];
        for load in [&warming[..], &step, &spike] {
            let rest = std::iter::repeat_n(load[load.len() - 1], 6);
            assert_eq!(kept(&load.iter().copied().chain(rest).collect::<Vec<_>>()), Some(false), "{load:?}");
        }
    }

    #[test]
    fn a_large_gain_is_kept_though_it_grows() {
        let mut trial = Trial::new(Setting(1), true, 20_f64.ln());
        for rate in [60_f64, 22.0, 400.0] {
            trial.add(rate.ln());
        }
        assert!(matches!(trial.verdict(3.0), Some(Verdict::Keep(_))));
    }

    #[test]
    fn a_large_gain_is_kept_though_its_first_period_was_spoiled() {
        assert_eq!(kept(&[20.0, 25.0, 21.0, 800.0, 20.0, 790.0]), Some(true));
    }

    #[test]
    fn a_gain_shows_through_a_trend() {
        assert_eq!(kept(&[100.0, 160.0, 64.0, 102.0]), Some(true));
    }
}
