//! loom's check of the deque, the latches, sleeping and resizing, on the crate's own source files.
//!
//! The last test removes each ordering and fence of those files in turn, and demands that a model then fails.
#![allow(dead_code, reason = "the included files also serve the rest of the crate")]

#[path = "../../src/deque.rs"]
mod deque;
#[path = "../../src/latch.rs"]
mod latch;
#[path = "../../src/sleep.rs"]
mod sleep;

mod deque_models;
mod latch_models;
mod sleep_models;
mod sync;

use std::collections::BTreeSet;
use std::process::{Command, ExitCode};
use std::sync::{Arc, OnceLock};

use testkit::trial;

/// Data that loom watches for races, as a job's contents or results would be.
#[derive(Default)]
pub struct Watched(loom::cell::Cell<u32>);

// SAFETY: loom runs one thread at a time, and fails the model on any access that is not ordered.
unsafe impl Sync for Watched {}

impl Watched {
    pub fn bump(&self) {
        self.0.set(self.0.get() + 1);
    }

    pub fn get(&self) -> u32 {
        self.0.get()
    }
}

/// Starts a loom thread with a share of `state`.
pub fn spawn<S: 'static, R: 'static>(
    state: &Arc<S>,
    body: impl FnOnce(&S) -> R + 'static,
) -> loom::thread::JoinHandle<R> {
    let state = Arc::clone(state);
    loom::thread::spawn(move || body(&state))
}

struct Model {
    name: &'static str,
    body: fn(),
    /// The places that ask for an ordering, once the model has passed.
    ordered_at: OnceLock<BTreeSet<String>>,
}

impl Model {
    fn check(&self) -> &BTreeSet<String> {
        self.ordered_at.get_or_init(|| {
            sync::HAS_MEMBARRIER.set(true);
            let mut builder = loom::model::Builder::new();
            builder.preemption_bound.get_or_insert(3);
            builder.check(self.body);
            sync::ORDERED_AT.take().iter().map(ToString::to_string).collect()
        })
    }

    /// In a process of its own, since a failing model may abort.
    fn fails_without(&self, place: &str) -> bool {
        let mut command = Command::new(std::env::current_exe().expect("the test knows its path"));
        let output = command
            .args(["--exact", self.name])
            .env(sync::WEAKEN, place)
            .env("RUST_BACKTRACE", "0")
            .output()
            .expect("it starts");
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        !output.status.success()
            && ["Causality violation", "deadlock", "exactly once"].iter().any(|sign| said.contains(sign))
    }
}

fn every_ordering_is_needed(models: &[Model]) {
    let places: BTreeSet<&String> = models.iter().flat_map(Model::check).collect();
    let sources = [
        include_str!("../../src/deque.rs"),
        include_str!("../../src/latch.rs"),
        include_str!("../../src/sleep.rs"),
    ];
    let marks = ["Acquire)", "Release)", "AcqRel)", "Release,", "(SeqCst)", "_barrier()"];
    let code = sources.iter().flat_map(|source| source.lines()).map(str::trim);
    let ordered = code.filter(|line| !line.starts_with("//") && !line.starts_with("use "));
    let in_source = ordered.filter(|line| marks.iter().any(|mark| line.contains(mark))).count();
    assert_eq!(places.len(), in_source, "the models reach only {places:#?}");

    let is_needed =
        |place: &str| models.iter().any(|model| model.check().contains(place) && model.fails_without(place));
    let needless: Vec<_> = places.into_iter().filter(|place| !is_needed(place)).collect();
    assert!(needless.is_empty(), "no model fails without the ordering at {needless:#?}");
}

fn main() -> ExitCode {
    let all = [latch_models::MODELS, deque_models::MODELS, sleep_models::MODELS].concat();
    let models: &[Model] = Vec::leak(
        all.into_iter().map(|(name, body)| Model { name, body, ordered_at: OnceLock::new() }).collect(),
    );
    let mut trials: Vec<_> =
        models.iter().map(|model| trial(model.name, &[], || _ = model.check())).collect();
    trials.push(trial("removing any ordering fails a model", &[], || every_ordering_is_needed(models)));
    testkit::run_suite(trials)
}
