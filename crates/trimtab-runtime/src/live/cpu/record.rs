//! The CPU tuner's lane on the timeline, and its decisions in words.

use trimtab_control::{Cause, Decision, Event, Evidence, Goal, Period, Sample};
use trimtab_host::cpu::{Knob, Setting};
use trimtab_timeline::{Scale, Seconds};

use super::pilot::Pilot;
use super::summary::Work;
use crate::live::{Context, Lane};
use crate::summary::{Action, Label};

pub struct Record {
    lane: Lane,
    goal: Goal,
    /// How the joules are come by.
    pub label: Label,
    shown: Option<Setting>,
}

impl Record {
    pub fn new(context: &mut Context, goal: Goal, label: Label) -> Self {
        Record { lane: context.lane("Processors", "CPUs"), goal, label, shown: None }
    }

    pub fn shown_period(&self) -> Option<String> {
        self.lane.period()
    }

    fn plot(&self, context: &mut Context, (name, unit): (&str, &str), at: Seconds, value: f64) {
        let track = context.timeline.variable(self.lane.container, name, unit, Scale::Linear);
        context.timeline.sample(track, at, value);
    }

    pub fn setting(&mut self, context: &mut Context, setting: &Setting, period: Option<Period>) {
        context.show_period(&mut self.lane, period);
        if self.shown.as_ref() == Some(setting) {
            return;
        }
        self.shown = Some(setting.clone());
        for (knob, value) in &setting.0 {
            let title = match knob {
                Knob::Sockets => ("Sockets", ""),
                Knob::Cores => ("Cores per socket", ""),
                Knob::Smt => ("Threads per core", ""),
                Knob::FreqMhz => ("Frequency limit", "MHz"),
                Knob::UncoreMhz => ("Uncore limit", "MHz"),
                Knob::CapW => ("Power limit", "W"),
            };
            self.plot(context, title, context.now(), f64::from(*value));
        }
    }

    /// A period's rates, from its start.
    pub fn period(
        &self,
        context: &mut Context,
        start: Seconds,
        sample: &Sample,
        work: Option<Work>,
        mhz: Option<u32>,
    ) {
        let power = if self.label == Label::Measured { "Power" } else { "Power (estimated)" };
        let work_name = if work == Some(Work::Instructions) { "Instructions" } else { "Progress" };
        for (title, value) in [
            ((work_name, "/s"), work.map(|_| sample.work / sample.seconds)),
            ((power, "W"), sample.joules.map(|joules| joules / sample.seconds)),
            (("Achieved frequency", "MHz"), mhz.map(f64::from)),
        ] {
            value.into_iter().for_each(|value| self.plot(context, title, start, value));
        }
    }

    pub fn say(&self, context: &mut Context, action: Action, text: String) {
        context.decide(&self.lane, action, text);
    }

    pub fn event(&self, context: &mut Context, event: Event, pilot: &Pilot, earlier_phases: usize) {
        let name = |setting| pilot.values(setting);
        let (action, text) = match event {
            Event::Decision(Decision::Try { candidate, .. }) => {
                (Action::Try, format!("Trying {}.", name(candidate)))
            }
            Event::Decision(Decision::Keep { candidate, over, evidence }) => {
                (Action::Keep, format!("Kept {}: {}.", name(candidate), self.evidence(evidence, name(over))))
            }
            Event::Decision(Decision::Undo { candidate, back_to, evidence }) => (
                Action::Undo,
                format!("Undid {}: {}.", name(candidate), self.evidence(evidence, name(back_to))),
            ),
            Event::Decision(Decision::Settle { setting }) => {
                (Action::Settle, format!("Settled on {}.", name(setting)))
            }
            Event::Phase { number, seen_before } => {
                let verb = if seen_before { "is back" } else { "begins" };
                (Action::Phase, format!("Phase {} {verb}.", earlier_phases + number + 1))
            }
            Event::Move { setting, cause } => {
                let why = match cause {
                    Cause::Predicted => "it is predicted to be better",
                    Cause::Recalled => "it was best when this phase last ran",
                    Cause::Unverified => "nothing is known of this phase",
                    Cause::Unmeasured => "work or energy cannot be measured",
                    Cause::Budget => "the slowdown budget is spent",
                    Cause::Recovered => "the slowdown budget has recovered",
                };
                let action = if cause == Cause::Predicted { Action::Try } else { Action::Settle };
                (action, format!("Moved to {}: {why}.", name(setting)))
            }
        };
        self.say(context, action, text);
    }

    fn evidence(&self, Evidence { ratio, periods }: Evidence, against: &Setting) -> String {
        let (reward, label) = match self.goal {
            Goal::Time => ("work per second", Label::Measured),
            Goal::Energy => ("work per joule", self.label),
            Goal::Edp => ("work per joule times work per second", self.label),
        };
        match periods {
            0 => "the trial was cut short".to_owned(),
            _ => format!("{ratio:.2}x the {reward} of {against}, over {periods} periods ({label})"),
        }
    }
}
