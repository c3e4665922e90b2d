use std::ptr::NonNull;
use std::sync::Arc;

use crate::deque::{BATCH_FROM, Deque, Steal};
use crate::sync::HAS_MEMBARRIER;
use crate::{Watched, spawn};

pub const MODELS: &[(&str, fn())] = &[
    ("deque: owner and thief, fenced", || race("++--", 1, 4, Mode::Fenced)),
    ("deque: a slot is used again, fenced", || race("+-+-", 1, 4, Mode::Fenced)),
    ("deque: owner and thief", || race("++--", 1, 4, Mode::Asymmetric)),
    ("deque: a slot is used again", || race("+-+-", 1, 4, Mode::Asymmetric)),
    ("deque: it grows under a thief", || race("++--", 1, 1, Mode::Asymmetric)),
    ("deque: two thieves", || race("+-", 2, 4, Mode::Asymmetric)),
    ("deque: membarrier is refused late", || race("+f+--", 1, 4, Mode::Refused)),
    ("deque: a thief stops the owner, with no barrier", || race("+--", 1, 4, Mode::Refused)),
    ("deque: the owner goes on after a stop, with no barrier", || race("+--+-", 1, 4, Mode::Refused)),
    ("deque: a thief comes in mid-pop, fenced", mid_pop),
    ("deque: a batch meets the owner", batch),
];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Asymmetric,
    Fenced,
    Refused,
}

struct Shared {
    deque: Deque<Watched>,
    /// Bumped when pushed and again when taken.
    jobs: Vec<Watched>,
}

impl Shared {
    fn new(jobs: usize, capacity: usize, mode: Mode) -> Arc<Self> {
        HAS_MEMBARRIER.set(mode == Mode::Asymmetric);
        let jobs = (0..jobs).map(|_| Watched::default()).collect();
        Arc::new(Self { deque: Deque::new(capacity, mode == Mode::Fenced), jobs })
    }

    /// Follows a script of pushes (`+`), pops (`-`) and the change to fences (`f`).
    fn own(&self, script: &str) {
        let mut jobs = self.jobs.iter();
        // SAFETY: only the model's first thread calls this.
        script.chars().for_each(|step| unsafe {
            match step {
                '+' => {
                    let job = jobs.next().expect("there is a job for each push");
                    job.bump();
                    if self.deque.push(job.into()) {
                        self.deque.make_room();
                        self.deque.rearm();
                    }
                }
                '-' => self.deque.pop().into_iter().for_each(run),
                _ => self.deque.use_fences(),
            }
        });
    }

    fn steal(&self, more: Option<&mut Vec<NonNull<Watched>>>) {
        if let Steal::Taken(job) = self.deque.steal(more) {
            run(job);
        }
    }

    fn assert_all_ran_once(&self) {
        assert!(self.jobs.iter().all(|job| job.get() == 2), "each job must run exactly once");
    }
}

fn run(job: NonNull<Watched>) {
    // SAFETY: the jobs outlive the threads.
    unsafe { job.as_ref() }.bump();
}

fn race(script: &str, thieves: usize, capacity: usize, mode: Mode) {
    let shared = Shared::new(script.matches('+').count(), capacity, mode);
    let thieves: Vec<_> = (0..thieves).map(|_| spawn(&shared, |shared| shared.steal(None))).collect();
    shared.own(script);
    thieves.into_iter().for_each(|thief| thief.join().expect("the thief ends"));
    shared.assert_all_ran_once();
}

/// loom does not switch threads at a fence, so this holds the owner just before the one in `settle`.
fn mid_pop() {
    let shared = Shared::new(2, 4, Mode::Fenced);
    let thief = spawn(&shared, |shared| shared.steal(None));
    shared.own("++");
    // SAFETY: this thread is the owner, and `settle` is its next call.
    unsafe {
        assert!(!shared.deque.retract());
        thief.join().expect("the thief ends");
        assert!(shared.deque.settle());
    }
    shared.jobs[1].bump();
    shared.own("-");
    shared.assert_all_ran_once();
}

fn batch() {
    let shared = Shared::new(BATCH_FROM, 2 * BATCH_FROM, Mode::Asymmetric);
    shared.own(&"+".repeat(BATCH_FROM));
    let thief = spawn(&shared, |shared| {
        let mut more = Vec::new();
        shared.steal(Some(&mut more));
        more.into_iter().for_each(run);
    });
    shared.own(&"-".repeat(BATCH_FROM));
    thief.join().expect("the thief ends");
    shared.assert_all_ran_once();
}
