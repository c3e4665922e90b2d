//! Who may run: sleeping, waking and resizing.
//!
//! The pool's size is a number of permits, not a set of threads. A worker gives up its permit when it finds no
//! work, and sleeps. When more run than there are permits, the first to reach a fork is *suspended*, with its
//! deques open to thieves, and gets the next free permit. All of that state is under one lock.
//!
//! # Why no wake-up is lost
//!
//! | Event | Its side | The sleeper's side |
//! |---|---|---|
//! | a push | store `bottom`, light barrier, read `limit` | trip every deque, heavy barrier, read `bottom` |
//! | a push, fenced | store `bottom`, fence, read `alarm` | set every `alarm`, fence, read `bottom` |
//! | a latch | set it, fence, read `asleep` | set `asleep`, fence, read the latch |
//! | work from outside | queue it, lock, look for a sleeper | lock, register, read the queue |
//!
//! In each row at least one side sees the other's store. The flags carry no data, because whoever sees one takes
//! the lock before it acts, so they are `Relaxed`. Alarms are set and cleared only under the lock, and stay set
//! for as long as there is both a sleeper and a free permit.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use crate::deque::Deque;
use crate::sync::{AtomicBool, Condvar, Mutex, MutexGuard, fence, heavy_barrier, lock};

/// A suspended worker may hold a lock that the running ones wait for, so after this long it goes on anyway.
const LONGEST_SUSPENSION: Duration = Duration::from_millis(250);

/// The part of a worker that other threads use.
#[repr(C)]
pub(crate) struct Seat<T> {
    /// The second halves of `join`s, which nest strictly, so the owner knows what it takes back.
    pub(crate) forks: Deque<T>,
    /// Jobs of scopes, and continuations.
    pub(crate) tasks: Deque<T>,
    alarm: AtomicBool,
    asleep: AtomicBool,
    bell: Condvar,
}

impl<T> Seat<T> {
    pub(crate) fn new(capacity: usize, fenced: bool) -> Self {
        Self {
            forks: Deque::new(capacity, fenced),
            tasks: Deque::new(capacity, fenced),
            alarm: AtomicBool::new(true),
            asleep: AtomicBool::new(false),
            bell: Condvar::new(),
        }
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.forks.is_empty() || !self.tasks.is_empty()
    }

    #[inline]
    pub(crate) fn is_alarmed(&self) -> bool {
        self.alarm.load(Relaxed)
    }

    fn raise_alarm(&self) {
        if !self.is_alarmed() {
            self.alarm.store(true, Relaxed);
            self.forks.trip();
            self.tasks.trip();
        }
    }

    /// Follows a push that asked for attention. True if the owner must go on to `Sleep::attend`.
    ///
    /// # Safety
    /// Only the owner may call this.
    pub(crate) unsafe fn after_push(&self) -> bool {
        // SAFETY: we are the owner.
        unsafe {
            self.forks.make_room();
            self.tasks.make_room();
        }
        if !self.forks.is_fenced() {
            return true;
        }
        fence(SeqCst);
        self.is_alarmed()
    }
}

/// What the protocol needs to know of a pool.
pub(crate) trait Crew {
    type Job;
    fn seat(&self, index: usize) -> &Seat<Self::Job>;
    /// Whether there is work anywhere but in the seat of `thief`.
    fn has_work_for(&self, thief: usize) -> bool;
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Running,
    /// Running, and to be suspended at its next fork if there are still too many.
    AskedToYield,
    /// Asleep until there is work or its latch is set.
    Idle,
    /// Asleep until its latch is set.
    Waiting,
    Suspended,
}

impl Status {
    fn runs(self) -> bool {
        matches!(self, Status::Running | Status::AskedToYield)
    }
}

struct State {
    permits: usize,
    running: usize,
    workers: Vec<Status>,
}

impl State {
    /// A worker in this status, if there is a permit for it.
    fn next(&self, wanted: Status) -> Option<usize> {
        self.workers.iter().position(|&status| status == wanted).filter(|_| self.running < self.permits)
    }

    /// An idle worker other than `me`, if there is a permit for it.
    fn idle_colleague(&self, me: usize) -> Option<usize> {
        let mut others = (0..self.workers.len()).filter(|&index| index != me);
        others.find(|&index| self.workers[index] == Status::Idle).filter(|_| self.running < self.permits)
    }
}

pub(crate) struct Sleep {
    state: Mutex<State>,
    /// A hint that more workers run than there are permits.
    crowded: AtomicBool,
    /// The kernel has refused a heavy barrier, so every owner should go over to fences.
    refused: AtomicBool,
}

impl Sleep {
    pub(crate) fn new(permits: usize, fenced: bool) -> Self {
        Self {
            state: Mutex::new(State { permits, running: 0, workers: Vec::new() }),
            crowded: AtomicBool::new(false),
            refused: AtomicBool::new(fenced),
        }
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.crowded.load(Relaxed)
    }

    pub(crate) fn running(&self) -> usize {
        lock(&self.state).running
    }

    /// Counts in the next seat's worker, as running.
    pub(crate) fn enlist(&self) {
        let mut state = lock(&self.state);
        state.workers.push(Status::Running);
        state.running += 1;
        self.crowded.store(state.running > state.permits, Relaxed);
    }

    pub(crate) fn resize(&self, crew: &impl Crew, permits: usize) {
        let mut state = lock(&self.state);
        state.permits = permits;
        // A sleeper that wakes for nothing goes back to sleep, and on the way raises the alarms.
        while let Some(index) = state.next(Status::Suspended).or_else(|| state.next(Status::Idle)) {
            self.admit(crew, &mut state, index);
        }
        self.thin_out(crew, &mut state);
    }

    /// Wakes a sleeper for new work, if there is one and a permit for it.
    pub(crate) fn offer(&self, crew: &impl Crew) {
        let mut state = lock(&self.state);
        if let Some(index) = state.next(Status::Idle) {
            self.admit(crew, &mut state, index);
        }
    }

    /// Wakes a worker whose latch has just been set, permit or not: others may be waiting for it.
    pub(crate) fn notify(&self, crew: &impl Crew, index: usize) {
        fence(SeqCst);
        if crew.seat(index).asleep.load(Relaxed) {
            let mut state = lock(&self.state);
            if matches!(state.workers[index], Status::Idle | Status::Waiting) {
                self.admit(crew, &mut state, index);
            }
        }
    }

    /// Asks every owner to go over to fences.
    pub(crate) fn barrier_refused(&self, crew: &impl Crew) {
        let state = lock(&self.state);
        self.refused.store(true, Relaxed);
        (0..state.workers.len()).for_each(|index| crew.seat(index).raise_alarm());
    }

    /// Sleeps until `done` holds or, for a worker that `steals`, until there may be work. It may return early.
    pub(crate) fn sleep(&self, crew: &impl Crew, me: usize, steals: bool, done: impl Fn() -> bool) {
        let seat = crew.seat(me);
        let mut state = lock(&self.state);
        self.dismiss(&mut state, me, if steals { Status::Idle } else { Status::Waiting });
        seat.asleep.store(true, Relaxed);
        if let Some(index) = state.next(Status::Suspended) {
            self.admit(crew, &mut state, index);
        }
        let vacancy = state.running < state.permits;
        if vacancy {
            (0..state.workers.len()).for_each(|index| crew.seat(index).raise_alarm());
        }
        // A worker that is not running has been through the lock since its last push.
        let pushes_in_flight = vacancy && state.running > 0;
        drop(state);

        if !pushes_in_flight || self.refused.load(Relaxed) {
            fence(SeqCst);
        } else if !heavy_barrier() {
            // A push may go unseen. That costs parallelism once; its owner still runs the job.
            self.barrier_refused(crew);
        }
        // The sleeper cannot take its own forks, so they are a reason only to wake another.
        let (done, work) = (done(), crew.has_work_for(me));

        let mut state = lock(&self.state);
        if !state.workers[me].runs() && (done || (work && steals && state.running < state.permits)) {
            self.admit(crew, &mut state, me);
        } else if let Some(index) = state.idle_colleague(me).filter(|_| work || seat.has_work()) {
            self.admit(crew, &mut state, index);
        }
        while !state.workers[me].runs() {
            state = seat.bell.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Answers an alarm: wakes a sleeper for the caller's jobs, or suspends the caller. A suspension is
    /// announced through `suspended(true)` and `suspended(false)`.
    ///
    /// # Safety
    /// Only the owner of seat `me` may call this.
    pub(crate) unsafe fn attend(&self, crew: &impl Crew, me: usize, suspended: impl Fn(bool)) {
        let seat = crew.seat(me);
        let mut state = lock(&self.state);
        if state.workers[me] == Status::AskedToYield && state.running > state.permits {
            suspended(true);
            state = self.suspend(crew, state, me);
            suspended(false);
        }
        state.workers[me] = Status::Running;
        if let Some(index) = state.next(Status::Idle).filter(|_| seat.has_work()) {
            self.admit(crew, &mut state, index);
        }
        // SAFETY: we are the owner.
        unsafe {
            if self.refused.load(Relaxed) && !seat.forks.is_fenced() {
                seat.forks.use_fences();
                seat.tasks.use_fences();
            }
            if state.next(Status::Idle).is_none() {
                seat.alarm.store(false, Relaxed);
                seat.forks.rearm();
                seat.tasks.rearm();
            }
        }
    }

    fn suspend<'a>(
        &self,
        crew: &impl Crew,
        mut state: MutexGuard<'a, State>,
        me: usize,
    ) -> MutexGuard<'a, State> {
        self.dismiss(&mut state, me, Status::Suspended);
        while !state.workers[me].runs() {
            let waited = crew.seat(me).bell.wait_timeout(state, LONGEST_SUSPENSION);
            let (guard, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            state = guard;
            if wait.timed_out() && !state.workers[me].runs() {
                self.admit(crew, &mut state, me);
            }
        }
        state
    }

    fn admit(&self, crew: &impl Crew, state: &mut State, index: usize) {
        state.running += 1;
        self.thin_out(crew, state);
        state.workers[index] = Status::Running;
        let seat = crew.seat(index);
        seat.asleep.store(false, Relaxed);
        seat.bell.notify_one();
    }

    fn dismiss(&self, state: &mut State, index: usize, status: Status) {
        state.workers[index] = status;
        state.running -= 1;
        self.crowded.store(state.running > state.permits, Relaxed);
    }

    fn thin_out(&self, crew: &impl Crew, state: &mut State) {
        let crowded = state.running > state.permits;
        self.crowded.store(crowded, Relaxed);
        for (index, status) in
            state.workers.iter_mut().enumerate().filter(|(_, status)| crowded && status.runs())
        {
            *status = Status::AskedToYield;
            crew.seat(index).raise_alarm();
        }
    }
}
