//! The verified policy: the controller and its search, with phases and the budget around them.

use super::belief::Reading;
use super::phases::Finding;
use super::prior::Prior;
use super::search::GaussianSearch;
use super::{Cause, Estimate, Event, Options};
use crate::{Controller, Goal, Period, Sample, Setting};

/// Periods without a measure after which an untested setting is given up.
const MOST_BLIND: usize = 3;
/// A candidate under which the job did no work counts as this many times slower than the period before.
const STALL: f64 = 20.0;
/// The share of the allowance that may lie unused for want of periods at race.
const MOST_HELD_BACK: f64 = 0.3;
/// The credit with which the kept setting resumes: the allowance of so many periods, and so many switches.
const STRETCH_PERIODS: f64 = 6.0;
const STRETCH_SWITCHES: f64 = 10.0;

#[derive(Debug)]
pub(super) struct Verified {
    controller: Controller<GaussianSearch>,
    goal: Goal,
    /// The faster setting that runs while the budget recovers.
    repaying: Option<Setting>,
    blind: usize,
    /// The latest sample at the kept setting, if it had work.
    control: Option<Sample>,
}

impl Verified {
    pub fn new(prior: Prior, options: &Options) -> Verified {
        let race = prior.settings[prior.race];
        let controller = Controller::new(GaussianSearch::new(prior, options), options.goal, race);
        Verified { controller, goal: options.goal, repaying: None, blind: 0, control: None }
    }

    pub fn setting(&self) -> Setting {
        self.repaying.unwrap_or(self.controller.setting())
    }

    pub fn kept(&self) -> Setting {
        self.controller.kept()
    }

    pub fn period(&self) -> Period {
        if self.repaying.is_some() { Period::Hold } else { self.controller.period() }
    }

    pub fn phase(&self) -> usize {
        self.controller.search.phases.current.number
    }

    /// A setting's figures against race, once race has been measured in this phase.
    pub fn estimate(&self, setting: Setting) -> Option<Estimate> {
        let search = &self.controller.search;
        let [time, power] = search.belief().mean[search.prior.slot(setting)];
        (search.belief().visits(search.prior.race) > 0)
            .then(|| Estimate { time_ratio: time.exp(), energy_ratio: (time + power).exp() })
    }

    pub fn interrupt(&mut self) {
        self.controller.interrupt();
        self.control = None;
    }

    pub fn allow_trials(&mut self, allowed: bool) {
        self.controller.may_try = allowed;
    }

    pub fn return_to_race(&mut self) {
        self.restart(self.race());
    }

    pub fn observe(&mut self, sample: &Sample) -> Vec<Event> {
        let setting = self.setting();
        let period = &mut self.controller.search.period;
        *period = if *period > 0.0 { 0.9 * *period + 0.1 * sample.seconds } else { sample.seconds };
        let sample = self.with_stall_counted(setting, sample);
        let mut events = match self.goal.log_reward(&sample) {
            Some(_) => self.measure(setting, &sample),
            None => self.go_blind(setting, &sample),
        };
        events.extend(self.keep_budget());
        let switched = self.setting() != setting;
        let search = &mut self.controller.search;
        if let Some(budget) = search.budget.as_mut().filter(|_| switched) {
            budget.lose(search.switch_seconds);
        }
        events
    }

    fn race(&self) -> Setting {
        let prior = &self.controller.search.prior;
        prior.settings[prior.race]
    }

    fn restart(&mut self, setting: Setting) {
        self.controller.restart(setting);
        (self.repaying, self.control) = (None, None);
    }

    /// A candidate that stops the job has to count against it, or it would be tried for ever.
    fn with_stall_counted(&mut self, setting: Setting, sample: &Sample) -> Sample {
        if setting == self.kept() {
            self.control = (sample.work > 0.0).then_some(*sample);
        }
        match self.control {
            Some(control) if sample.work == 0.0 && self.period() == Period::Trial => {
                Sample { work: control.work / control.seconds * sample.seconds / STALL, ..*sample }
            }
            _ => *sample,
        }
    }

    fn go_blind(&mut self, setting: Setting, sample: &Sample) -> Vec<Event> {
        let race = self.race();
        self.blind += 1;
        self.controller.interrupt();
        if let Some(budget) = self.controller.search.budget.as_mut().filter(|_| setting != race) {
            budget.lose(sample.seconds);
        }
        if self.blind < MOST_BLIND || self.kept() == race {
            return Vec::new();
        }
        self.restart(race);
        vec![Event::Move { setting: race, cause: Cause::Unmeasured }]
    }

    fn measure(&mut self, setting: Setting, sample: &Sample) -> Vec<Event> {
        self.blind = 0;
        let kept = self.kept();
        let search = &mut self.controller.search;
        let (slot, kept) = (search.prior.slot(setting), search.prior.slot(kept));
        let power =
            sample.joules.map(|joules| (joules / sample.seconds).ln()).filter(|power| power.is_finite());
        let reading = [Some(sample.seconds.ln() - sample.work.ln()), power];
        if let Some(budget) = &mut search.budget {
            budget.run(slot, sample.seconds);
        }
        match search.phases.observe(slot, if self.repaying.is_some() { slot } else { kept }, reading) {
            Finding::Ordinary => {
                search.since_race =
                    if slot == search.prior.race { 0 } else { search.since_race.saturating_add(1) };
                let is_first = search.phases.current.age == 1;
                let Some(start) = is_first.then(|| search.head_start()).flatten() else {
                    return self.decide(sample);
                };
                let setting = search.prior.settings[start];
                self.restart(setting);
                vec![Event::Move { setting, cause: Cause::Predicted }]
            }
            Finding::Surprise => self.controller.abandon().map(Event::Decision).into_iter().collect(),
            Finding::Change => self.change_phase(slot, kept, reading, sample),
        }
    }

    fn decide(&mut self, sample: &Sample) -> Vec<Event> {
        let decisions = if self.repaying.is_some() { Vec::new() } else { self.controller.observe(sample) };
        decisions.into_iter().map(Event::Decision).collect()
    }

    fn change_phase(&mut self, slot: usize, kept: usize, reading: Reading, sample: &Sample) -> Vec<Event> {
        let mut events: Vec<Event> = self.controller.abandon().map(Event::Decision).into_iter().collect();
        let search = &mut self.controller.search;
        search.phases.discard_unconfirmed();
        if let Some(budget) = &mut search.budget {
            budget.close_phase(&search.phases.current.belief);
        }
        let seen_before = search.phases.change(slot, kept, reading);
        if search.budget.is_some() {
            // A phase that was recalled wrongly would spend the budget unseen.
            search.since_race = usize::MAX;
        }
        let (start, cause) = match seen_before {
            true => (search.phases.current.kept, Cause::Recalled),
            false if search.is_safe(slot) => (slot, Cause::Predicted),
            false => (search.prior.race, Cause::Unverified),
        };
        let setting = search.prior.settings[start];
        events.push(Event::Phase { number: self.phase(), seen_before });
        self.restart(setting);
        if start != slot || start != kept {
            events.push(Event::Move { setting, cause });
        }
        if start == slot {
            self.control = Some(*sample);
            events.extend(self.decide(sample));
        }
        events
    }

    /// Leaves the kept setting when the credit runs out, and returns when there is enough for a good stretch.
    fn keep_budget(&mut self) -> Vec<Event> {
        let search = &self.controller.search;
        let (Some(budget), Some(credit)) = (&search.budget, search.credit()) else { return Vec::new() };
        let kept = search.prior.slot(self.kept());
        let drain = search.drain(kept);
        let anchor = search.plan(kept).anchor;
        let needs_race = anchor == kept || budget.held_back(search.belief()) > MOST_HELD_BACK;
        let faster = search.prior.settings[if needs_race { search.prior.race } else { anchor }];
        if self.repaying.is_some() {
            let stretch = (STRETCH_PERIODS * budget.slowdown() * search.period).max(2.0 * drain)
                + STRETCH_SWITCHES * search.switch_seconds;
            let next = (drain > 0.0 && credit < stretch || credit < 0.0).then_some(faster);
            let event = match next {
                Some(setting) => Event::Move { setting, cause: Cause::Budget },
                None => Event::Move { setting: self.kept(), cause: Cause::Recovered },
            };
            return (std::mem::replace(&mut self.repaying, next) != next)
                .then_some(event)
                .into_iter()
                .collect();
        }
        let earns_well = drain < -budget.slowdown() * search.period / 2.0;
        if kept == search.prior.race || earns_well || credit >= drain.max(0.0) + search.switch_seconds {
            return Vec::new();
        }
        self.repaying = Some(faster);
        let undone = self.controller.abandon().map(Event::Decision);
        undone.into_iter().chain([Event::Move { setting: faster, cause: Cause::Budget }]).collect()
    }
}
