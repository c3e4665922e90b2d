//! The CPU tuner. Each period it measures work and joules, tells the controller, and applies what that asks for.

mod beat;
mod crowd;
mod pilot;
pub mod plan;
mod power;
mod record;
pub mod summary;

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use trimtab_control::{Decision, Event, Goal, Policy, Sample};
use trimtab_host::Tree;
use trimtab_host::cpu::{
    self, Abilities, Knob, LocalProcessors, MeterKind, Processors, Reading, Setting, Span,
};
use trimtab_timeline::Seconds;

use super::mpi::Waited;
use super::standing::{CpuStanding, Standing};
use super::{Context, Pace, Player, Tuner};
use crate::Result;
use crate::plan::Plan;
use crate::summary::{Action, Label, Summary};
use beat::Beat;
use crowd::Crowd;
use pilot::Pilot;
use plan::CpuPlan;
use power::Power;
use record::Record;
use summary::{CpuPhase, CpuSummary, Work};

/// A multiple of the 100 ms slices in which cgroups throttle, or it would alias with them.
const PERIOD: Duration = Duration::from_millis(300);
/// The published method's period. It also suits the ACPI meter, which averages over a second or more.
const SLOW_PERIOD: Duration = Duration::from_secs(5);
/// When nothing is being decided.
const IDLE_PERIOD: Duration = Duration::from_secs(1);
/// A period lasts at least this many times as long as a change of setting takes.
const PERIODS_PER_SWITCH: u32 = 20;
/// The share of one CPU that sensing may take.
const SENSING_SHARE: f64 = 0.003;
/// Periods in a row above the frequency limit, after which the user is told.
const OVERRULED_PERIODS: u32 = 10;

/// The start of a period.
struct Mark {
    at: Instant,
    shown_at: Seconds,
    reading: Reading,
    counted: Option<u64>,
    waited: Option<Waited>,
    changes: u64,
}

pub struct CpuTuner {
    plan: CpuPlan,
    observe: bool,
    processors: Box<dyn Processors>,
    abilities: Abilities,
    power: Option<Power>,
    pilot: Pilot,
    /// The phases of earlier pilots.
    phases: Vec<CpuPhase>,
    knobs_used: BTreeSet<Knob>,
    record: Record,
    first: Reading,
    mark: Mark,
    beat: Beat,
    sensing: Pace,
    switch_time: Duration,
    setting: Setting,
    work: Option<Work>,
    /// `None` until a process has been seen working. Before that, a trial of cores would move nothing.
    movable: Option<bool>,
    yielded: Vec<Knob>,
    crowd: Crowd,
    overruled_periods: u32,
    player: Player,
    in_trial: bool,
    standing_down: bool,
    near_time_limit: bool,
}

impl CpuTuner {
    pub fn new(plan: &Plan, context: &mut Context) -> Result<Self> {
        let (tree, cpus) = (Tree::new(context.target.clone()), plan.cpus_of(&context.target));
        let mut processors =
            LocalProcessors::for_job_on(&cpu::sysroot(), tree, cpus, context.journal.clone())?;
        if let Some(job) = plan.slurm_job.filter(|_| plan.cpu.may_set(Knob::FreqMhz) && !plan.observe) {
            processors.defer_to_slurm(job);
        }
        let abilities = processors.abilities();
        let power = Power::new(&plan.cpu, &abilities)?;
        // This also refuses a model or policy that does not fit, before the job starts.
        let pilot = Pilot::new(&plan.cpu, &abilities, BTreeSet::new())?;
        let first = processors.sense();
        let mut tuner = CpuTuner {
            plan: plan.cpu.clone(),
            observe: plan.observe,
            processors: Box::new(processors),
            record: Record::new(context, plan.cpu.goal, power.as_ref().map_or(Label::Measured, Power::label)),
            setting: abilities.offer.race(),
            abilities,
            power,
            pilot,
            phases: Vec::new(),
            knobs_used: BTreeSet::new(),
            mark: Mark::new(first.clone(), context),
            first,
            beat: Beat::new(),
            sensing: Pace::new(PERIOD, SENSING_SHARE),
            switch_time: Duration::ZERO,
            work: None,
            movable: None,
            yielded: Vec::new(),
            crowd: Crowd::default(),
            overruled_periods: 0,
            player: context.turn.join(),
            in_trial: false,
            standing_down: false,
            near_time_limit: false,
        };
        tuner.check_time_limit(context);
        tuner.choose_pilot()?;
        if context.neighbours.share_cpus() {
            tuner.give_way(context, false);
        }
        tuner.act(context)?;
        if tuner.setting != tuner.abilities.offer.race() {
            tuner.record.say(
                context,
                Action::Try,
                format!("Starting at {}, as the model says.", tuner.setting),
            );
        }
        Ok(tuner)
    }

    /// The knobs that could be turned now, were it not for `--observe`.
    fn knobs_in_play(&self) -> BTreeSet<Knob> {
        let modelled = self.power.as_ref().is_some_and(|power| power.label() == Label::Estimated);
        let may_turn = |knob: &Knob| match self.plan.policy {
            Policy::Race => false,
            Policy::Static | Policy::Classifier => true,
            // Threads that spin for a displaced one retire more instructions and do less work.
            Policy::Verified if !knob.is_shared() => {
                self.work == Some(Work::Progress) && self.movable.is_some()
            }
            // A lower limit never saves time, and a power model knows only the frequency.
            Policy::Verified => {
                self.work.is_some() && self.plan.goal != Goal::Time && (!modelled || *knob == Knob::FreqMhz)
            }
        };
        let is_ours = |knob: &Knob| {
            if knob.is_shared() { !self.yielded.contains(knob) } else { self.movable != Some(false) }
        };
        self.abilities
            .offer
            .knobs
            .keys()
            .copied()
            .filter(|knob| self.plan.may_set(*knob) && !self.near_time_limit)
            .filter(|knob| may_turn(knob) && is_ours(knob))
            .collect()
    }

    fn check_time_limit(&mut self, context: &mut Context) {
        let is_near = self.plan.tune && self.plan.race_at.is_some_and(|at| SystemTime::now() >= at);
        if is_near && !std::mem::replace(&mut self.near_time_limit, true) {
            let text = "The job's time limit is near, so its CPUs run untuned from here on.";
            self.record.say(context, Action::Settle, text.into());
            context.note(text.into());
        }
    }

    fn choose_pilot(&mut self) -> Result<()> {
        let knobs = if self.observe { BTreeSet::new() } else { self.knobs_in_play() };
        if knobs != self.pilot.knobs {
            self.close_phases();
            self.knobs_used.extend(&knobs);
            self.pilot = Pilot::new(&self.plan, &self.abilities, knobs)?;
            (self.in_trial, self.standing_down) = (false, false);
        }
        Ok(())
    }

    fn close_phases(&mut self) {
        if !self.pilot.knobs.is_empty() {
            self.phases.extend(self.pilot.phases(self.phases.len()));
        }
    }

    fn shortest_period(&self) -> Duration {
        let slow = self.plan.policy == Policy::Classifier
            || (self.plan.goal != Goal::Time && self.abilities.meter == Ok(MeterKind::Acpi));
        let least = match self.pilot.knobs.is_empty() {
            true if self.mark.shown_at.0 > 3.0 => IDLE_PERIOD,
            false if slow && self.mark.shown_at.0 > 1.0 => SLOW_PERIOD,
            _ => PERIOD,
        };
        least.max(self.sensing.interval()).max(self.switch_time * PERIODS_PER_SWITCH)
    }

    /// Ends the period. Returns what it measured, and whether no other tuner changed anything in it.
    fn measure(&mut self, context: &mut Context) -> (Sample, Vec<(&'static str, f64)>, bool) {
        let reading = self.sensing.run(|| self.processors.sense());
        let start = std::mem::replace(&mut self.mark, Mark::new(reading, context));
        let span = Span { from: &start.reading, to: &self.mark.reading };
        let progress = self.mark.counted.zip(start.counted).map(|(now, before)| now.saturating_sub(before));
        let spinning = self.mark.waited.zip(start.waited).and_then(|(now, before)| now.share_since(&before));
        let instructions =
            span.count(cpu::Event::Instructions).map(|all| all * (1.0 - spinning.unwrap_or(0.0)));
        if progress.is_some_and(|progress| progress > 0) {
            self.work = Some(Work::Progress);
        } else if instructions.is_some() {
            self.work.get_or_insert(Work::Instructions);
        }
        let work =
            if self.work == Some(Work::Progress) { progress.map(|done| done as f64) } else { instructions };
        let joules = self.power.as_mut().and_then(|power| power.spend(span, &self.setting));
        let sample = Sample { seconds: span.seconds(), work: work.unwrap_or(0.0), joules };
        self.record.period(context, start.shown_at, &sample, self.work, span.to.achieved_mhz);
        let features = span.features(self.abilities.given.len(), self.abilities.nominal_mhz);
        (sample, features, start.changes == self.mark.changes)
    }

    fn check_frequency(&mut self, context: &mut Context) {
        let (Some(limit), Some(achieved)) = (self.setting.get(Knob::FreqMhz), self.mark.reading.achieved_mhz)
        else {
            return;
        };
        if self.abilities.offer.race().get(Knob::FreqMhz) != Some(limit) {
            self.overruled_periods =
                if achieved > limit + limit / 8 { self.overruled_periods + 1 } else { 0 };
        }
        if self.overruled_periods == OVERRULED_PERIODS {
            context.note(
                "The CPUs ran faster than the frequency limit; firmware or a governor overrules it.".into(),
            );
        }
    }

    /// Returns whether a trial ended.
    fn decide(&mut self, context: &mut Context, sample: &Sample, features: &[(&str, f64)]) -> bool {
        let mut concluded = false;
        self.pilot.steering.allow_trials(context.turn.is_open());
        for event in self.pilot.steering.observe(sample, features) {
            match event {
                Event::Decision(Decision::Try { .. }) => self.in_trial = true,
                _ => (self.in_trial, concluded) = (false, true),
            }
            self.record.event(context, event, &self.pilot, self.phases.len());
        }
        concluded
    }

    /// Runs at race while another tuner experiments, or other programs share the meter and the clock.
    fn give_way(&mut self, context: &mut Context, mid_trial: bool) {
        let turns_shared = self.pilot.knobs.iter().any(|knob| knob.is_shared());
        let shares = turns_shared || (self.plan.goal != Goal::Time && self.abilities.meter.is_ok());
        if shares {
            self.crowd.watch(self.processors.as_mut(), &self.mark.reading, self.abilities.given.len());
        }
        let crowded = (shares && self.crowd.is_present) || (turns_shared && context.neighbours.share_cpus());
        if crowded {
            context.note(
                "Other programs used the job's CPUs for a time. CPUs were not tuned then, and the meter counts them \
                 too; give the job a cpuset of its own."
                    .into(),
            );
        }
        let gives_way = crowded
            || (self.plan.policy == Policy::Verified && context.turn.others_wait(self.player) && !mid_trial);
        match (std::mem::replace(&mut self.standing_down, gives_way), gives_way) {
            (false, true) => {
                self.in_trial = false;
                self.pilot.steering.stand_down();
                if !self.pilot.knobs.is_empty() {
                    let cause = if crowded { "other programs use them" } else { "another knob is on trial" };
                    self.record.say(
                        context,
                        Action::Settle,
                        format!("Leaving the CPUs as they were while {cause}."),
                    );
                }
            }
            (true, false) => self.pilot.steering.resume(),
            _ => {}
        }
        if self.in_trial {
            context.turn.take(self.player);
        } else {
            context.turn.leave(self.player);
        }
    }

    fn act(&mut self, context: &mut Context) -> Result<()> {
        let (wanted, started) = (self.pilot.setting().clone(), Instant::now());
        let applied = self.processors.apply(&wanted)?;
        if wanted != self.setting {
            // Smoothed, so that one delay does not stretch the periods.
            self.switch_time = (self.switch_time * 3 + started.elapsed().min(IDLE_PERIOD)) / 4;
            self.setting = wanted;
            context.turn.changed();
            self.mark.changes = context.turn.changes();
        }
        let period =
            (!self.pilot.knobs.is_empty() && !self.standing_down).then(|| self.pilot.steering.period());
        self.record.setting(context, &self.setting, period);
        self.movable = applied.movable.or(self.movable);
        if self.movable == Some(false) && self.plan.tune {
            context
                .note("Cores were left alone while the job's threads were pinned, or were MPI ranks.".into());
        }
        for knob in applied.yielded.iter().filter(|knob| !self.yielded.contains(knob)) {
            let text = format!("Someone else set {}, so it was left to them.", knob.name());
            self.record.say(context, Action::Yield, text.clone());
            context.note(text);
        }
        self.yielded = applied.yielded;
        Ok(())
    }

    /// Why there was less to tune than the user may have expected.
    fn advice(&self) -> Vec<String> {
        const REPORT_WORK: &str = "give --progress REGEX, or let the job add to TRIMTAB_PROGRESS";
        let (mut notes, offer) = (Vec::new(), &self.abilities.offer);
        if let Some(missing) = offer.withheld.get(&Knob::FreqMhz).filter(|_| self.plan.goal != Goal::Time) {
            notes.push(format!("Frequency was not tuned: {missing}."));
        }
        let forbidden = offer.knobs.keys().filter(|knob| self.plan.forbidden.contains(knob));
        let forbidden: Vec<_> = forbidden.map(|knob| knob.name()).collect();
        if !forbidden.is_empty() && self.plan.goal != Goal::Time {
            notes.push(format!("This node's policy keeps {} out of play.", forbidden.join(", ")));
        }
        let names: Vec<_> = self.knobs_in_play().into_iter().map(Knob::name).collect();
        if self.observe && !names.is_empty() {
            notes.push(format!("Without --observe, trimtab would tune {}.", names.join(", ")));
        }
        match (self.work, &self.abilities.counters) {
            _ if offer.knobs.is_empty() => notes.push("The job's CPUs offer only one setting.".into()),
            _ if self.plan.policy != Policy::Verified => {}
            (None, Err(missing)) => notes.push(format!(
                "CPUs were observed only: the job reported no work, and {}; {REPORT_WORK}.",
                missing.cause
            )),
            (Some(Work::Instructions), _) => notes.push(format!(
                "Cores were observed only, because threads that spin retire instructions too; {REPORT_WORK}."
            )),
            _ => {}
        }
        notes
    }
}

impl Mark {
    fn new(reading: Reading, context: &mut Context) -> Mark {
        let (counted, changes) = (context.counted_work(), context.turn.changes());
        let waited = context.mpi.as_mut().and_then(Waited::now);
        Mark { waited, at: Instant::now(), shown_at: context.now(), reading, counted, changes }
    }
}

impl Tuner for CpuTuner {
    fn step(&mut self, context: &mut Context) -> Result<Duration> {
        let judges = self.plan.policy == Policy::Verified && !self.pilot.knobs.is_empty();
        let count = context.counted_work().filter(|_| judges && self.work == Some(Work::Progress));
        if let Some(sleep) = self.beat.wait(self.mark.at.elapsed(), self.shortest_period(), count) {
            return Ok(sleep);
        }
        let work_before = self.work;
        let (sample, features, undisturbed) = self.measure(context);
        self.check_frequency(context);
        let mid_trial = if self.pilot.knobs.is_empty() {
            false
        } else if !judges || (self.work == work_before && (undisturbed || self.standing_down)) {
            !self.decide(context, &sample, &features) && self.in_trial && context.turn.take(self.player)
        } else {
            self.pilot.steering.interrupt();
            self.in_trial = false;
            false
        };
        self.check_time_limit(context);
        self.choose_pilot()?;
        self.give_way(context, mid_trial);
        self.act(context)?;
        let sleep = self.shortest_period().saturating_sub(self.mark.at.elapsed());
        let is_idle = self.pilot.knobs.is_empty() || self.standing_down;
        Ok(if is_idle { context.neighbours.unhurried(sleep) } else { sleep })
    }

    fn show(&self, standing: &mut Standing) {
        let number = self.phases.len() + self.pilot.steering.phase() + 1;
        let phases =
            if self.pilot.knobs.is_empty() { Vec::new() } else { self.pilot.phases(self.phases.len()) };
        let phase = phases.iter().find(|phase| phase.number == number);
        standing.cpu = Some(CpuStanding {
            phase: phase.map(|phase| phase.number),
            setting: self.setting.clone(),
            period: self.record.shown_period(),
            energy: self.power.as_ref().and_then(|power| power.total(&self.first, &self.mark.reading)),
            estimated_time_ratio: phase.and_then(|phase| phase.estimated_time_ratio),
            estimated_energy_ratio: phase.and_then(|phase| phase.estimated_energy_ratio),
        });
    }

    fn show_retired(&self, standing: &mut Standing) {
        let energy = self.power.as_ref().and_then(|power| power.total(&self.first, &self.mark.reading));
        standing.cpu = Some(CpuStanding { energy, ..CpuStanding::default() });
    }

    fn restore(&mut self, context: &mut Context) -> Result<()> {
        context.turn.leave(self.player);
        let (sample, features, _) = self.measure(context);
        // For the accounts alone: nothing that it decides is applied.
        self.pilot.steering.observe(&sample, &features);
        self.close_phases();
        self.record.setting(context, &self.abilities.offer.race(), None);
        self.processors.apply(&Setting::default())?;
        Ok(())
    }

    fn summarise(&mut self, _: &mut Context, summary: &mut Summary) {
        let energy = self.power.as_ref().and_then(|power| power.total(&self.first, &self.mark.reading));
        if energy.is_none() && self.power.is_some() && summary.seconds >= 1.0 {
            summary
                .notes
                .push("Energy is not known: the meter stood still or gave impossible values.".into());
        }
        if self.plan.tune {
            summary.notes.extend(self.advice());
        }
        summary.cpu = Some(CpuSummary {
            goal: self.plan.goal,
            policy: self.plan.policy.to_string(),
            max_slowdown: self.plan.max_slowdown,
            work: self.work,
            knobs: self.knobs_used.iter().copied().collect(),
            energy,
            phases: std::mem::take(&mut self.phases),
        });
    }
}
