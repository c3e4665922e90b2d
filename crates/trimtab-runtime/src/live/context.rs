//! What the tuners of one run share: the journal, the job's counter, the record, and the turn to experiment.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use trimtab_control::Period;
use trimtab_host::Target;
use trimtab_host::journal::{Journal, Store, Undo};
use trimtab_host::progress::Counter;
use trimtab_timeline::{Builder, ContainerId, Event, Extra, Seconds, State, Trace, TrackId};

use super::neighbours::Neighbours;
use super::schedule;
use super::standing::Standing;
use crate::Result;
use crate::summary::{Action, Decision, Summary};

/// The summary keeps this many; the timeline keeps all.
const MOST_DECISIONS: usize = 10_000;
const RECENT_DECISIONS: usize = 8;

pub struct Context {
    pub journal: Rc<Journal>,
    pub target: Target,
    /// One for each task, with what it showed when it was added.
    counters: Vec<(Counter, u64)>,
    pub neighbours: Neighbours,
    /// Present under `--mpi`.
    pub mpi: Option<trimtab_mpi::waiting::Monitor>,
    pub turn: Turn,
    pub timeline: Builder,
    job: ContainerId,
    started: Instant,
    decisions: Vec<Decision>,
    counts: BTreeMap<Action, u64>,
    /// The newest first.
    recent: VecDeque<Decision>,
    notes: Vec<String>,
}

/// One tuned thing's place on the timeline.
pub struct Lane {
    pub container: ContainerId,
    name: String,
    periods: TrackId<State>,
    decisions: TrackId<Event>,
    shown: Option<&'static str>,
}

impl Lane {
    pub fn period(&self) -> Option<String> {
        self.shown.map(str::to_owned)
    }
}

impl Context {
    pub fn new(job_name: &str, target: Target, counter: Option<Counter>) -> Result<Context> {
        let mut timeline = Builder::new();
        timeline.set_origin(SystemTime::now());
        let job = timeline.container(ContainerId::ROOT, "Job", job_name, Seconds(0.0));
        let journal = Rc::new(Journal::new(Store::of_this_node())?);
        if let (Some(counter), Target::Below { .. }) = (&counter, &target) {
            journal.attach(Undo::Counter { path: counter.path().to_owned() });
        }
        Ok(Context {
            journal,
            target,
            counters: counter.into_iter().map(|counter| (counter, 0)).collect(),
            neighbours: Neighbours::default(),
            mpi: None,
            turn: Turn::default(),
            timeline,
            job,
            started: Instant::now(),
            decisions: Vec::new(),
            counts: BTreeMap::new(),
            recent: VecDeque::new(),
            notes: Vec::new(),
        })
    }

    pub fn now(&self) -> Seconds {
        Seconds(self.started.elapsed().as_secs_f64())
    }

    /// The job's own count of work, if it has a counter.
    pub fn counted_work(&self) -> Option<u64> {
        let counts =
            self.counters.iter().filter_map(|(counter, base)| Some(counter.read().ok()?.wrapping_sub(*base)));
        counts.reduce(u64::wrapping_add)
    }

    pub(super) fn add_counter(&mut self, counter: Counter) {
        self.counters.extend(counter.read().map(|base| (counter, base)));
    }

    pub fn lane(&mut self, kind: &str, name: &str) -> Lane {
        let container = self.timeline.container(self.job, kind, name, self.now());
        let (periods, decisions) =
            (self.timeline.states(container, "Period"), self.timeline.events(container, "Decision"));
        Lane { container, name: name.to_owned(), periods, decisions, shown: None }
    }

    /// `None` for a time in which nothing is tuned.
    pub fn show_period(&mut self, lane: &mut Lane, period: Option<Period>) {
        let name = period.map(|period| match period {
            Period::Hold => "hold",
            Period::Trial => "trial",
            Period::Control => "control",
        });
        match (name != std::mem::replace(&mut lane.shown, name), name) {
            (true, Some(name)) => self.timeline.set_state(lane.periods, self.now(), name),
            (true, None) => self.timeline.end_states(lane.periods, self.now()),
            (false, _) => {}
        }
    }

    pub fn decide(&mut self, lane: &Lane, action: Action, text: String) {
        let now = self.now();
        self.timeline.event(lane.decisions, now, text.as_str(), Extra::NONE);
        let decision =
            Decision { time_s: (now.0 * 1e3).round() / 1e3, subject: lane.name.clone(), action, text };
        if self.decisions.len() < MOST_DECISIONS {
            self.decisions.push(decision.clone());
        }
        *self.counts.entry(action).or_default() += 1;
        self.recent.truncate(RECENT_DECISIONS - 1);
        self.recent.push_front(decision);
    }

    /// Grows with every decision and every change of a setting.
    pub(super) fn revision(&self) -> u64 {
        self.counts.values().sum::<u64>() + self.turn.changes
    }

    pub(super) fn standing(&self) -> Standing {
        Standing {
            decisions: self.counts.clone(),
            latest: self.recent.front().cloned(),
            earlier: self.recent.iter().skip(1).cloned().collect(),
            tuner_cpu_s: super::cpu_time().as_secs_f64(),
            ..Standing::default()
        }
    }

    /// Adds a sentence to the summary, once.
    pub fn note(&mut self, text: String) {
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    pub(super) fn finish(self, end: Seconds, summary: &mut Summary) -> Trace {
        summary.decisions = self.decisions;
        summary.notes.extend(self.notes);
        self.timeline.finish_at(end)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Player(usize);

/// Only one controller experiments at a time, or each would measure the other's changes.
#[derive(Debug, Default)]
pub struct Turn {
    players: usize,
    /// The holder first.
    queue: VecDeque<Player>,
    changes: u64,
    pub(super) among_nodes: bool,
}

impl Turn {
    pub fn join(&mut self) -> Player {
        self.players += 1;
        Player(self.players)
    }

    /// Whether a trial may begin now.
    pub fn is_open(&self) -> bool {
        !self.among_nodes || schedule::is_open(SystemTime::now())
    }

    /// Queues the player, and says whether it has the turn.
    pub fn take(&mut self, player: Player) -> bool {
        if !self.queue.contains(&player) {
            self.queue.push_back(player);
        }
        self.queue.front() == Some(&player)
    }

    /// A player that is idle or retired must call this.
    pub fn leave(&mut self, player: Player) {
        self.queue.retain(|queued| *queued != player);
    }

    pub fn is_taken(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn others_wait(&self, player: Player) -> bool {
        self.queue.iter().any(|queued| *queued != player)
    }

    /// Call this after changing any setting.
    pub fn changed(&mut self) {
        self.changes += 1;
    }

    /// A period over which this number moved saw two settings, and is no evidence.
    pub fn changes(&self) -> u64 {
        self.changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_work_of_all_tasks_is_summed_from_when_each_joined() {
        let mut context = Context::new("job", Target::SlurmJob(1), None).unwrap();
        for (before, after) in [(0_u64, 30_u64), (1000, 1012)] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, before.to_le_bytes()).unwrap();
            context.add_counter(Counter::open(file.path().to_owned()).unwrap());
            std::fs::write(&file, after.to_le_bytes()).unwrap();
        }
        assert_eq!(context.counted_work(), Some(42));
    }
}
