//! The one loop: a [`Search`] proposes, measurement decides, and what does not help is undone.

use std::collections::VecDeque;

use serde::Serialize;

use crate::{Evidence, Goal, Sample, Trial, Verdict};

/// One combination of knob values, by its place in the search's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Setting(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Model,
    Neighbour,
    /// It is probably no better, but might be much better.
    Explore,
    /// The untuned setting, measured again in case the job has changed unnoticed.
    Audit,
}

#[derive(Clone, Copy, Debug)]
pub struct Proposal {
    pub setting: Setting,
    pub reason: Reason,
}

/// Chooses what to try. It knows the knobs; the controller knows only settings and rewards.
pub trait Search {
    /// Sees every sample, in a trial or not.
    fn record(&mut self, _setting: Setting, _sample: &Sample) {}

    /// The next candidate, or `None` to hold. It is asked after every period outside a trial.
    fn propose(&mut self, kept: Setting) -> Option<Proposal>;

    /// Whether the trial just proposed goes on after one unpromising period.
    fn is_patient(&self, reason: Reason) -> bool {
        reason == Reason::Model
    }

    /// Ends a trial, or asks for another period with `None`.
    fn judge(&mut self, _kept: Setting, trial: &Trial, noise: f64) -> Option<Verdict> {
        trial.verdict(noise)
    }

    /// Hears how a trial ended.
    fn learn(&mut self, _kept: Setting, _candidate: Setting, _verdict: Verdict) {}
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Try { candidate: Setting, reason: Reason },
    Keep { candidate: Setting, over: Setting, evidence: Evidence },
    Undo { candidate: Setting, back_to: Setting, evidence: Evidence },
    Settle { setting: Setting },
}

/// What the next period is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Hold,
    Trial,
    Control,
}

/// Differences that estimate the noise.
const HISTORY: usize = 12;
/// The noise that is assumed until it has been measured.
const FIRST_NOISE: f64 = 0.04;
/// Failed trials that may share one control period.
const TRIALS_PER_CONTROL: usize = 2;

#[derive(Debug)]
pub struct Controller<S> {
    pub search: S,
    /// While this is off, a trial may end but none begins.
    pub may_try: bool,
    goal: Goal,
    kept: Setting,
    trial: Option<Trial>,
    /// The latest log reward at the kept setting, and how many trials have started from it.
    control: Option<(f64, usize)>,
    /// Sizes of the differences between successive periods at one setting.
    wobbles: VecDeque<f64>,
    settled: bool,
}

impl<S: Search> Controller<S> {
    /// Starts at `untuned`, the setting that the job would have without trimtab.
    pub fn new(search: S, goal: Goal, untuned: Setting) -> Self {
        Controller {
            search,
            may_try: true,
            goal,
            kept: untuned,
            trial: None,
            control: None,
            wobbles: VecDeque::new(),
            settled: false,
        }
    }

    /// The best setting verified so far.
    pub fn kept(&self) -> Setting {
        self.kept
    }

    /// The setting for the next period.
    pub fn setting(&self) -> Setting {
        self.trial
            .as_ref()
            .filter(|trial| trial.candidate_is_next())
            .map_or(self.kept, |trial| trial.candidate)
    }

    pub fn period(&self) -> Period {
        match &self.trial {
            Some(trial) if trial.candidate_is_next() => Period::Trial,
            None if self.settled => Period::Hold,
            _ => Period::Control,
        }
    }

    pub fn is_mid_trial(&self) -> bool {
        self.trial.is_some()
    }

    /// Drops a trial whose periods can no longer be compared, as when the job pauses or changes phase.
    pub fn interrupt(&mut self) {
        self.trial = None;
        self.control = None;
    }

    /// Like [`Self::interrupt`], and gives the undoing of a trial that was under way.
    pub(crate) fn abandon(&mut self) -> Option<Decision> {
        let trial = self.trial.take();
        self.interrupt();
        trial.map(|trial| Decision::Undo {
            candidate: trial.candidate,
            back_to: self.kept,
            evidence: trial.evidence(),
        })
    }

    /// Goes on from another setting, as in a new phase.
    pub fn restart(&mut self, setting: Setting) {
        self.interrupt();
        (self.kept, self.settled) = (setting, false);
    }

    /// Takes the sample of a period that ran at [`Self::setting`].
    pub fn observe(&mut self, sample: &Sample) -> Vec<Decision> {
        let mut decisions = Vec::new();
        let setting = self.setting();
        let Some(reward) = self.goal.log_reward(sample) else {
            self.interrupt();
            return decisions;
        };
        self.search.record(setting, sample);
        if setting == self.kept {
            self.note_control(reward);
        }
        if let Some(mut trial) = self.trial.take() {
            if let Some(previous) = trial.add(reward).filter(|_| setting == trial.candidate) {
                self.note_wobble(reward - previous);
            }
            let noise = self.noise();
            match self.search.judge(self.kept, &trial, noise) {
                Some(verdict) => {
                    let latest = (setting == trial.candidate).then_some(reward);
                    decisions.push(self.conclude(trial.candidate, verdict, latest));
                }
                None => self.trial = Some(trial),
            }
        }
        if self.trial.is_none() && self.may_try {
            decisions.extend(self.begin_trial());
        }
        decisions
    }

    fn note_control(&mut self, reward: f64) {
        if let Some((previous, _)) = self.control.replace((reward, 0)) {
            self.note_wobble(reward - previous);
        }
    }

    fn note_wobble(&mut self, difference: f64) {
        self.wobbles.push_front(difference.abs());
        self.wobbles.truncate(HISTORY);
    }

    /// The median difference between two periods is about one deviation, and one change of load does not move
    /// it. An estimate from few periods is often too low, so it is raised.
    fn noise(&self) -> f64 {
        let mut wobbles: Vec<f64> = self.wobbles.iter().copied().collect();
        wobbles.sort_by(f64::total_cmp);
        let median = wobbles.get(wobbles.len() / 2).copied().unwrap_or_default();
        median + (2.0 * median + FIRST_NOISE) / wobbles.len().max(1) as f64
    }

    fn conclude(&mut self, candidate: Setting, verdict: Verdict, latest: Option<f64>) -> Decision {
        self.search.learn(self.kept, candidate, verdict);
        match verdict {
            Verdict::Keep(evidence) => {
                self.control = latest.map(|reward| (reward, 0));
                Decision::Keep { candidate, over: std::mem::replace(&mut self.kept, candidate), evidence }
            }
            Verdict::Undo(evidence) => Decision::Undo { candidate, back_to: self.kept, evidence },
        }
    }

    fn begin_trial(&mut self) -> Option<Decision> {
        let (control, uses) = self.control.as_mut().filter(|(_, uses)| *uses < TRIALS_PER_CONTROL)?;
        let proposal = self.search.propose(self.kept).filter(|proposal| proposal.setting != self.kept);
        let was_settled = std::mem::replace(&mut self.settled, proposal.is_none());
        let Some(Proposal { setting, reason }) = proposal else {
            return (!was_settled).then_some(Decision::Settle { setting: self.kept });
        };
        *uses += 1;
        self.trial = Some(Trial::new(setting, self.search.is_patient(reason), *control));
        Some(Decision::Try { candidate: setting, reason })
    }
}
