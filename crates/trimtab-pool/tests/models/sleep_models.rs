//! A lost wake-up shows as a deadlock: loom's timed waits never time out.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::deque::Steal;
use crate::latch::Latch;
use crate::sleep::{Crew, Seat, Sleep};
use crate::sync::{AtomicBool, HAS_MEMBARRIER};
use crate::{Watched, spawn};

pub const MODELS: &[(&str, fn())] = &[
    ("sleep: a latch wakes its waiter, fenced", || latch_wakes(true)),
    ("sleep: a latch wakes its waiter", || latch_wakes(false)),
    ("sleep: a push wakes a sleeper, fenced", || push_wakes(true, 2)),
    ("sleep: a push wakes a sleeper", || push_wakes(false, 2)),
    ("sleep: work from outside wakes a sleeper", outside_work_wakes),
    ("resize: growing wakes a sleeper for queued work", || push_wakes(false, 1)),
    ("resize: after shrinking, workers take turns", take_turns),
    ("resize: shrinking in mid-join loses no job", shrink_in_join),
];

struct Pair {
    sleep: Sleep,
    seats: [Seat<Watched>; 2],
    latches: [Latch; 2],
    injected: AtomicBool,
    job: Watched,
}

impl Crew for Pair {
    type Job = Watched;

    fn seat(&self, index: usize) -> &Seat<Watched> {
        &self.seats[index]
    }

    fn has_work_for(&self, thief: usize) -> bool {
        self.injected.load(Relaxed) || !self.seats[1 - thief].forks.is_empty()
    }
}

/// Worker 0 is the model's first thread and worker 1 its second, so each seat has one owner.
impl Pair {
    fn new(fenced: bool, permits: usize) -> Arc<Self> {
        HAS_MEMBARRIER.set(!fenced);
        let pair = Self {
            sleep: Sleep::new(permits, fenced),
            seats: [(); 2].map(|()| Seat::new(2, fenced)),
            latches: [(); 2].map(|()| Latch::new()),
            injected: AtomicBool::new(false),
            job: Watched::default(),
        };
        for me in 0..2 {
            pair.sleep.enlist();
            pair.attend(me);
        }
        Arc::new(pair)
    }

    fn attend(&self, me: usize) {
        // SAFETY: see above.
        unsafe { self.sleep.attend(self, me, |_| ()) }
    }

    fn fork(&self, me: usize) {
        // SAFETY: see above.
        if unsafe { self.seats[me].forks.push((&self.job).into()) && self.seats[me].after_push() } {
            self.attend(me);
        }
    }

    fn steal(&self, victim: usize) -> bool {
        let forks = &self.seats[victim].forks;
        !forks.is_empty() && matches!(forks.steal(None), Steal::Taken(_))
    }

    fn wait(&self, me: usize) {
        while !self.latches[me].is_set() {
            self.sleep.sleep(self, me, false, || self.latches[me].is_set());
        }
    }

    fn release(&self, waiter: usize) {
        // SAFETY: the latch is part of `self`.
        unsafe { Latch::set(&self.latches[waiter]) };
        self.sleep.notify(self, waiter);
    }
}

fn latch_wakes(fenced: bool) {
    let pair = Pair::new(fenced, 2);
    let other = spawn(&pair, |pair| pair.release(0));
    pair.wait(0);
    other.join().expect("it ends");
}

fn push_wakes(fenced: bool, permits: usize) {
    let pair = Pair::new(fenced, permits);
    let thief = spawn(&pair, |pair| {
        while !pair.steal(0) {
            pair.sleep.sleep(pair, 1, true, || false);
        }
    });
    pair.fork(0);
    if permits < 2 {
        pair.sleep.resize(&*pair, 2);
    }
    thief.join().expect("it ends");
}

fn outside_work_wakes() {
    let pair = Pair::new(false, 2);
    let worker = spawn(&pair, |pair| {
        while !pair.injected.load(Relaxed) {
            pair.sleep.sleep(pair, 1, true, || false);
        }
    });
    pair.injected.store(true, Relaxed);
    pair.sleep.offer(&*pair);
    worker.join().expect("it ends");
}

/// Both touch `job` after a fork, which is a race unless one is suspended until the other sleeps.
fn take_turns() {
    let pair = Pair::new(false, 2);
    pair.sleep.resize(&*pair, 1);
    let turn = |pair: &Pair, me: usize| {
        pair.fork(me);
        pair.job.bump();
        if pair.job.get() == 1 { pair.wait(me) } else { pair.release(1 - me) }
    };
    let other = spawn(&pair, move |pair| turn(pair, 1));
    turn(&pair, 0);
    other.join().expect("it ends");
}

fn shrink_in_join() {
    let pair = Pair::new(false, 2);
    let owner = spawn(&pair, |pair| {
        pair.fork(1);
        // SAFETY: see above.
        if unsafe { pair.seats[1].forks.pop() }.is_some() {
            pair.job.bump()
        } else {
            pair.wait(1)
        }
        pair.release(0);
    });
    pair.sleep.resize(&*pair, 1);
    if pair.steal(1) {
        pair.job.bump();
        pair.release(1);
    }
    pair.wait(0);
    owner.join().expect("it ends");
    assert_eq!(pair.job.get(), 1, "the job must run exactly once");
}
