//! What the tuners of one run share: the journal, the job's counter, the record, and the turn to experiment.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use trimtab_control::Period;
use trimtab_host::Target;
use trimtab_host::journal::{Journal, Store, Undo};
use trimtab_host::progress::Counter;
use trimtab_timeline::{Builder, ContainerId, Event, Extra, Seconds, State, Trace, TrackId};

use crate::Result;
use crate::summary::{Action, Decision, Summary};

/// The summary keeps this many; the timeline keeps all.
const MOST_DECISIONS: usize = 10_000;

pub struct Context {
    pub journal: Rc<Journal>,
    pub target: Target,
    pub counter: Option<Counter>,
    pub turn: Turn,
    pub timeline: Builder,
    job: ContainerId,
    started: Instant,
    decisions: Vec<Decision>,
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
            counter,
            turn: Turn::default(),
            timeline,
            job,
            started: Instant::now(),
            decisions: Vec::new(),
            notes: Vec::new(),
        })
    }

    pub fn now(&self) -> Seconds {
        Seconds(self.started.elapsed().as_secs_f64())
    }

    /// The job's own count of work, if it has a counter.
    pub fn counted_work(&self) -> Option<u64> {
        self.counter.as_ref()?.read().ok()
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
        if self.decisions.len() < MOST_DECISIONS {
            self.decisions.push(Decision {
                time_s: (now.0 * 1e3).round() / 1e3,
                subject: lane.name.clone(),
                action,
                text,
            });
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
}

impl Turn {
    pub fn join(&mut self) -> Player {
        self.players += 1;
        Player(self.players)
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
