//! One stream's controller: it turns intervals into samples, and decisions into sentences.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use trimtab_control::{Controller, Decision, Goal, Ladder, Period, Reason, Sample, Setting};
use trimtab_host::storage::{DiskCounters, KiB, Reach, page_bytes};
use trimtab_timeline::{Scale, Seconds, TrackId};

use super::features::{Access, Interval, Pattern};
use super::files::{StreamKey, Tally};
use super::gate::LEAST_BYTES_PER_S;
use super::summary::Gain;
use super::tempo::Tempo;
use super::verdicts::{Finding, Verdicts};
use crate::live::standing::StreamStanding;
use crate::live::{Context, Lane, Player};
use crate::summary::{Action, Label};

const SIZES_KIB: [u32; 11] = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096];
/// An interval grows until it holds this much work, or lasts this long.
const LEAST_WORK: u64 = 4;
const LONGEST_INTERVAL_S: f64 = 1.1;
/// The job's own counter is used if it moves at least this much in an interval.
const LEAST_COUNT: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Measure {
    Accesses,
    Counter,
    /// The counter stood still while the job read, so it is not used again.
    AccessesOnly,
}

pub struct Stream {
    pub key: StreamKey,
    pub interval: Interval,
    /// What the job's counter gained in the interval.
    pub counted: u64,
    pub disk_counters: Option<DiskCounters>,
    controller: Controller<Ladder>,
    sizes: Vec<KiB>,
    pub untuned: KiB,
    pub suggested: Option<KiB>,
    verdicts: Verdicts,
    /// The latest evidence, until the model has heard of it.
    pub finding: Option<Finding>,
    measure: Measure,
    player: Player,
    /// Whether it has the turn and is comparing settings.
    experimenting: bool,
    /// Whether it would, were it not for another job's trial or the common schedule.
    pub waiting: bool,
    /// The kept value's rate over the untuned one's, and the periods behind that.
    pub gain: (f64, usize, Label),
    /// The rate in the latest period at the kept value, and the ratio of a value that was kept since.
    control_rate: Option<f64>,
    unconfirmed: Option<f64>,
    /// Whether that period held much work, and whether the first search has ended.
    plentiful: bool,
    has_settled: bool,
    pub trials: usize,
    pub needless: bool,
    pub fetched: u64,
    pub files: BTreeMap<Reach, Tally>,
    lane: Lane,
    progress: TrackId<trimtab_timeline::Sample>,
    readahead: TrackId<trimtab_timeline::Sample>,
    shown: KiB,
    next_point_s: f64,
}

impl Stream {
    /// It was first seen over the last `seen_s` seconds.
    pub fn new(
        key: StreamKey,
        untuned: KiB,
        allowed: Option<&RangeInclusive<KiB>>,
        seen_s: f64,
        context: &mut Context,
    ) -> Self {
        // Twice the untuned value is how SEQUENTIAL advice shows, so trimtab's own values must differ from it.
        let distinct =
            |kib: u32| KiB(if kib == untuned.0.saturating_mul(2) && kib > 8 { kib + kib / 4 } else { kib });
        let mut sizes: Vec<KiB> = SIZES_KIB
            .map(distinct)
            .into_iter()
            .filter(|size| {
                *size == size.in_whole_pages() && allowed.is_none_or(|allowed| allowed.contains(size))
            })
            .chain([untuned])
            .collect();
        sizes.sort();
        sizes.dedup();
        let start = Setting(sizes.partition_point(|size| *size < untuned));
        let ladder = Ladder::new(sizes.iter().map(|size| f64::from(size.0.max(2))).collect(), start);
        let lane = context.lane("Stream", &format!("{} on {}", key.manner, key.disk));
        context.decide(&lane, Action::Phase, format!("Saw {} begin, at {untuned}.", key.manner));
        let work = if key.manner.counts_jumps() { "Accesses" } else { "Pages" };
        let readahead = context.timeline.variable(lane.container, "Readahead", "KiB", Scale::Log);
        context.timeline.sample(
            readahead,
            Seconds((context.now().0 - seen_s).max(0.0)),
            f64::from(untuned.0),
        );
        Stream {
            progress: context.timeline.variable(lane.container, work, "per second", Scale::Linear),
            readahead,
            key,
            interval: Interval::default(),
            counted: 0,
            disk_counters: None,
            controller: Controller::new(ladder, Goal::Time, start),
            sizes,
            untuned,
            suggested: None,
            verdicts: Verdicts::default(),
            finding: None,
            measure: Measure::Accesses,
            player: context.turn.join(),
            experimenting: false,
            waiting: false,
            gain: (1.0, 0, Label::Estimated),
            control_rate: None,
            unconfirmed: None,
            plentiful: false,
            has_settled: false,
            trials: 0,
            needless: false,
            fetched: 0,
            files: BTreeMap::new(),
            lane,
            shown: untuned,
            next_point_s: 0.0,
        }
    }

    pub fn value(&self) -> KiB {
        self.sizes[self.controller.setting().0]
    }

    pub fn kept(&self) -> KiB {
        self.sizes[self.controller.kept().0]
    }

    /// Present if a value was kept.
    pub fn verified_gain(&self) -> Option<Gain> {
        let (ratio, periods, label) = self.gain;
        (self.kept() != self.untuned).then_some(Gain { ratio, periods, label })
    }

    pub fn standing(&self) -> StreamStanding {
        StreamStanding {
            disk: self.key.disk.to_string(),
            manner: self.key.manner,
            untuned_kib: self.untuned.0,
            kib: self.value().0,
            period: self.lane.period(),
            gain: self.verified_gain(),
        }
    }

    /// On a disk that another job reads, a larger readahead would win by taking that job's share.
    pub fn share_disk(&mut self, shared: bool, context: &mut Context) {
        let may_raise = std::mem::replace(&mut self.ladder().may_raise, !shared);
        if shared && self.kept().max(self.value()) > self.untuned {
            let untuned = Setting(self.sizes.partition_point(|size| *size < self.untuned));
            self.controller.restart(self.controller.kept().min(untuned));
            self.verdicts = Verdicts::default();
            self.pause(context);
            self.ladder().restart();
            if self.kept() == self.untuned {
                self.gain = (1.0, 0, Label::Estimated);
            }
            let text = format!("Back to {} while another job reads {}.", self.kept(), self.key.disk);
            context.decide(&self.lane, Action::Yield, text);
        } else if !shared && !may_raise {
            self.ladder().restart();
        }
    }

    pub fn tempo(&self) -> Tempo {
        match self.key.manner.pattern {
            _ if self.plentiful && !self.has_settled => Tempo::Brisk,
            Pattern::Random => Tempo::Short,
            Pattern::Scan => Tempo::Usual,
        }
    }

    pub fn is_experimenting(&self) -> bool {
        self.experimenting
    }

    pub fn ladder(&mut self) -> &mut Ladder {
        &mut self.controller.search
    }

    pub fn is_complete(&self) -> bool {
        self.interval.work(self.key.manner) >= LEAST_WORK || self.interval.seconds >= LONGEST_INTERVAL_S
    }

    pub fn bytes_per_s(&self) -> f64 {
        (self.interval.counters.fetched * page_bytes()) as f64 / self.interval.seconds.max(1e-3)
    }

    pub fn is_active(&self) -> bool {
        self.interval.work(self.key.manner) >= LEAST_WORK && self.bytes_per_s() >= LEAST_BYTES_PER_S
    }

    pub fn suggest(&mut self, size: KiB) {
        // Asked once per search, at the value that the search starts from.
        if !self.experimenting {
            // A model's class can be any number, and this one is offered as advice and remembered.
            let (least, most) = (self.sizes[0], self.sizes[self.sizes.len() - 1]);
            let size = size.clamp(least, most).in_whole_pages();
            self.suggested.get_or_insert(size);
            self.controller.search.suggest(f64::from(size.0));
        }
    }

    /// Ends the interval, and plots it unless a change was settling in it.
    pub fn next_interval(&mut self, context: &mut Context, clean: bool) {
        let (now, ended) = (context.now().0, std::mem::take(&mut self.interval));
        self.fetched += ended.counters.fetched;
        self.counted = 0;
        // Points thin out as a run grows, so that weeks fit in a few megabytes.
        if clean && ended.seconds > 0.0 && (self.experimenting || now >= self.next_point_s) {
            let rate = if ended.counters.events() == 0 {
                f64::NAN
            } else {
                ended.work(self.key.manner) as f64 / ended.seconds
            };
            context.timeline.sample(self.progress, Seconds((now - ended.seconds).max(0.0)), rate);
            self.next_point_s = now * 1.001;
        }
    }

    /// Plots the value, and returns the one before.
    pub fn show(&mut self, context: &mut Context, value: KiB) -> KiB {
        if self.shown != value {
            context.timeline.sample(self.readahead, context.now(), f64::from(value.0));
        }
        std::mem::replace(&mut self.shown, value)
    }

    /// Drops any trial, and lets the others have their turn.
    pub fn pause(&mut self, context: &mut Context) {
        self.controller.interrupt();
        (self.experimenting, self.waiting, self.unconfirmed) = (false, false, None);
        context.turn.leave(self.player);
        context.show_period(&mut self.lane, None);
    }

    pub fn yield_disk(&self, context: &mut Context) {
        context.decide(
            &self.lane,
            Action::Yield,
            format!("Someone else set the readahead of {}, and theirs stays.", self.key.disk),
        );
    }

    /// Whether trying values could help. Random read() calls get no readahead from the kernel at any value.
    fn may_gain(&mut self) -> bool {
        let (manner, sums) = (self.key.manner, &self.interval.counters);
        let exact = sums.fetched <= sums.returned + sums.returned / 4;
        self.needless =
            manner.access == Access::Read && manner.pattern == Pattern::Random && exact && self.trials == 0;
        self.is_active() && !self.needless && self.interval.reachable * 4 >= sums.fetched
    }

    /// Hands a complete interval, in which no other setting changed, to the controller.
    pub fn judge(&mut self, context: &mut Context) {
        let on_trial = self.controller.period() == Period::Trial;
        if !on_trial && !self.may_gain() {
            return self.pause(context);
        }
        let wants_turn = self.controller.period() != Period::Hold;
        self.controller.may_try = context.turn.is_open() && context.neighbours.take_turn(&self.key.disk);
        self.waiting = false;
        if wants_turn && !self.controller.may_try && !self.controller.is_mid_trial() {
            self.pause(context);
            self.waiting = true;
            return;
        }
        if (wants_turn && !context.turn.take(self.player))
            || (!wants_turn && context.turn.others_wait(self.player))
        {
            return self.controller.interrupt();
        }
        let sample = self.sample(on_trial);
        self.temper_gain(&sample);
        if !on_trial {
            let per_s = self.interval.work(self.key.manner) as f64 / self.interval.seconds;
            self.plentiful = match self.key.manner.counts_jumps() {
                true => Tempo::is_plentiful(per_s, 0.0),
                false => Tempo::is_plentiful(0.0, (per_s * page_bytes() as f64).min(self.bytes_per_s())),
            };
        }
        self.controller.search.is_hurried = self.tempo() == Tempo::Brisk;
        let mut decisions = self.controller.observe(&sample);
        if decisions.iter().any(|decision| matches!(decision, Decision::Keep { .. })) {
            // A throttled disk saves up credit, which flatters the first period at a smaller size. The next
            // trial starts from a later one.
            decisions.retain(|decision| !matches!(decision, Decision::Try { .. }));
            self.controller.interrupt();
        }
        let concluded = decisions
            .iter()
            .any(|decision| matches!(decision, Decision::Keep { .. } | Decision::Undo { .. }));
        self.experimenting = self.controller.period() != Period::Hold;
        self.has_settled |= !self.experimenting;
        if self.experimenting && concluded && context.turn.others_wait(self.player) {
            decisions.retain(|decision| !matches!(decision, Decision::Try { .. }));
            self.pause(context);
            context.turn.take(self.player);
        } else if self.experimenting {
            context.turn.take(self.player);
        } else {
            context.turn.leave(self.player);
        }
        decisions.into_iter().for_each(|decision| self.record(decision, context));
        context.show_period(&mut self.lane, Some(self.controller.period()));
    }

    /// Caps the latest gain at what the first period after the trial shows, should the trial have been flattered.
    fn temper_gain(&mut self, sample: &Sample) {
        if self.controller.period() == Period::Trial {
            return;
        }
        let rate = sample.work / sample.seconds;
        if let Some((before, claimed)) = self.control_rate.replace(rate).zip(self.unconfirmed.take()) {
            let share = ((rate / before).max(1.0) / claimed).min(1.0);
            self.gain.0 *= share;
            self.ladder().temper(share);
        }
    }

    fn sample(&mut self, on_trial: bool) -> Sample {
        let measure = match self.measure {
            Measure::Accesses if !self.experimenting && self.counted >= LEAST_COUNT => Measure::Counter,
            Measure::Counter if !on_trial && self.counted == 0 => Measure::AccessesOnly,
            same => same,
        };
        if measure != std::mem::replace(&mut self.measure, measure) {
            self.controller.interrupt();
        }
        let work =
            if measure == Measure::Counter { self.counted } else { self.interval.work(self.key.manner) };
        // A candidate under which nothing happens has lost.
        Sample { seconds: self.interval.seconds, work: (work as f64).max(0.5), joules: None }
    }

    fn record(&mut self, decision: Decision, context: &mut Context) {
        let size = |setting: Setting| self.sizes[setting.0];
        let (label, unit) = if self.measure == Measure::Counter {
            (Label::Measured, "the job's own work")
        } else {
            (Label::Estimated, self.key.manner.unit())
        };
        let (action, text) = match decision {
            Decision::Try { candidate, reason } => {
                self.trials += 1;
                let why = if reason == Reason::Model { "as the first guess" } else { "as a neighbour" };
                (Action::Try, format!("Trying {} {why}.", size(candidate)))
            }
            Decision::Keep { candidate, over, evidence } => {
                let (ratio, periods, before) = self.gain;
                let label_of_all = if periods > 0 && before != label { Label::Estimated } else { label };
                let total = (ratio * evidence.ratio, periods + evidence.periods, label_of_all);
                self.gain = if size(candidate) == self.untuned { (1.0, 0, label) } else { total };
                self.unconfirmed = (size(candidate) != self.untuned).then_some(evidence.ratio);
                let (new, old) = (size(candidate), size(over));
                (
                    Action::Keep,
                    format!(
                        "Kept {new}: {:.2}x the rate at {old}, in {unit} over {} periods ({label}).",
                        evidence.ratio, evidence.periods
                    ),
                )
            }
            Decision::Undo { candidate, back_to, evidence } => {
                let doubt = if evidence.ratio > 1.0 { ", which is within the noise" } else { "" };
                (
                    Action::Undo,
                    format!(
                        "Undid {}: {:.2}x the rate at {}{doubt} ({label}).",
                        size(candidate),
                        evidence.ratio,
                        size(back_to)
                    ),
                )
            }
            Decision::Settle { setting } => (Action::Settle, format!("Settled at {}.", size(setting))),
        };
        self.finding = self.verdicts.note(&decision, &self.sizes).or(self.finding.take());
        context.decide(&self.lane, action, text);
    }
}
