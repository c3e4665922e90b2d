use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU8};
use std::time::{Duration, Instant};

use trimtab_pool::Worker;

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }

    #[track_caller]
    pub fn wait(&self) {
        eventually("a flag is raised", || self.is_raised());
    }
}

/// Panics without printing.
pub fn fail(message: &'static str) {
    resume_unwind(Box::new(message))
}

pub fn fail_if(condition: bool, message: &'static str) {
    if condition {
        fail(message);
    }
}

#[track_caller]
pub fn panic_of<R>(work: impl FnOnce() -> R) -> String {
    let Err(payload) = catch_unwind(AssertUnwindSafe(work)) else { panic!("it did not panic") };
    payload
        .downcast_ref::<&str>()
        .map(ToString::to_string)
        .or_else(|| payload.downcast_ref().cloned())
        .unwrap()
}

/// Counts the values that are alive, so that a leak and a double drop both show.
#[derive(Default)]
pub struct Census(AtomicIsize);

pub struct Member<'a>(&'a Census);

impl Census {
    pub fn member(&self) -> Member<'_> {
        self.0.fetch_add(1, SeqCst);
        Member(self)
    }

    pub fn alive(&self) -> isize {
        self.0.load(SeqCst)
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}

/// Panics when dropped.
pub struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        fail("bomb");
    }
}

pub fn counters(length: usize) -> Vec<AtomicU8> {
    (0..length).map(|_| AtomicU8::new(0)).collect()
}

pub fn all_are(counters: &[AtomicU8], count: u8) -> bool {
    counters.iter().all(|counter| counter.load(SeqCst) == count)
}

/// Counts each one up, with a fork for each.
pub fn visit(worker: &Worker, counters: &[AtomicU8]) {
    if let [counter] = counters {
        counter.fetch_add(1, SeqCst);
    } else {
        let (left, right) = counters.split_at(counters.len() / 2);
        worker.join(|w| visit(w, left), |w| visit(w, right));
    }
}

/// Returns once `count` workers have been in leaves of one fork tree at the same time.
pub fn gather(worker: &Worker, count: isize) {
    fn branch(worker: &Worker, leaves: isize, count: isize, arrived: &AtomicIsize) {
        if leaves == 1 {
            arrived.fetch_add(1, SeqCst);
            return eventually("all workers meet", || arrived.load(SeqCst) == count);
        }
        worker.join(|w| branch(w, leaves - 1, count, arrived), |w| branch(w, 1, count, arrived));
    }
    branch(worker, count, count, &AtomicIsize::new(0));
}
