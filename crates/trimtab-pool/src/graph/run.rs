//! Runs a planned graph. Up to one *runner* for each worker takes tasks from a shared heap, and ends when the heap
//! is empty. Whoever adds to the heap starts runners to match.

use std::cell::UnsafeCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::{Body, Plan};
use crate::progress::Progress;
use crate::sync::lock;
use crate::worker::with_worker;
use crate::{Scope, Worker};

/// A successor is run at once if its rank falls short of the best by no more than one part in this many.
const HAND_ON_SLACK: u64 = 16;

/// The highest rank comes first, and among equals the task that was added first.
type Ready = (u64, Reverse<usize>);

struct Slot<'run, 'env> {
    /// Each predecessor releases its work here, and the last acquires everyone's.
    waiting_for: AtomicUsize,
    body: UnsafeCell<&'run mut Body<'env>>,
}

// SAFETY: the body is `Send`, and only the one runner that makes the task ready or takes it from the heap uses it.
unsafe impl Sync for Slot<'_, '_> {}

#[derive(Default)]
struct Queue {
    ready: BinaryHeap<Ready>,
    runners: usize,
}

/// On its own cache lines, since the rest of a run is only read.
#[derive(Default)]
#[repr(align(128))]
struct Shared {
    queue: Mutex<Queue>,
    /// A hint: the best rank in the heap, or zero.
    best: AtomicU64,
}

struct Run<'run, 'env> {
    plan: &'run Plan,
    slots: Vec<Slot<'run, 'env>>,
    shared: Shared,
    progress: Option<Progress>,
}

pub(super) fn run(worker: &Worker, plan: &Plan, bodies: &mut [Body<'_>]) {
    let slots = bodies.iter_mut().zip(&plan.predecessor_counts);
    let slots = slots.map(|(body, &count)| Slot { waiting_for: count.into(), body: body.into() }).collect();
    let run = Run { plan, slots, shared: Shared::default(), progress: Progress::of_this_process() };
    let sources = (0..plan.ranks.len()).filter(|&task| plan.predecessor_counts[task] == 0);
    *lock(&run.shared.queue) = Queue { ready: sources.map(|task| run.ready(task)).collect(), runners: 1 };
    worker.scope(|scope| run.runner(worker, scope));
}

impl Run<'_, '_> {
    fn ready(&self, task: usize) -> Ready {
        (self.plan.ranks[task], Reverse(task))
    }

    fn runner<'scope>(&'scope self, worker: &Worker, scope: &Scope<'scope>) {
        let mut released = Vec::new();
        let mut next = self.exchange(worker, scope, &mut released, None);
        while let Some(task) = next {
            // SAFETY: a task becomes ready once, and we are the runner that got it.
            unsafe { (*self.slots[task].body.get())() };
            if let Some(progress) = self.progress {
                progress.add(1);
            }
            worker.checkpoint();

            let mut best: Option<Ready> = None;
            for &successor in self.plan.successors(task) {
                let waiting_for = &self.slots[successor].waiting_for;
                // The last predecessor has nobody to tell.
                if waiting_for.load(Acquire) == 1 || waiting_for.fetch_sub(1, AcqRel) == 1 {
                    let ready = Some(self.ready(successor));
                    released.extend(best.min(ready));
                    best = best.max(ready);
                }
            }
            let rival = self.shared.best.load(Relaxed);
            let kept =
                best.take_if(|(rank, _)| *rank >= rival - rival / HAND_ON_SLACK).map(|(_, task)| task.0);
            released.extend(best);
            let undisturbed = kept.is_some() && released.is_empty();
            next = if undisturbed { kept } else { self.exchange(worker, scope, &mut released, kept) };
        }
    }

    /// Puts `released` on the heap, and returns the runner's next task. None ends the runner.
    fn exchange<'scope>(
        &'scope self,
        worker: &Worker,
        scope: &Scope<'scope>,
        released: &mut Vec<Ready>,
        kept: Option<usize>,
    ) -> Option<usize> {
        let mut queue = lock(&self.shared.queue);
        while let Some(ready) = released.pop() {
            queue.ready.push(ready);
        }
        let next = kept.or_else(|| queue.ready.pop().map(|(_, task)| task.0));
        self.shared.best.store(queue.ready.peek().map_or(0, |(rank, _)| *rank), Relaxed);
        let helpers = worker.registry().size().saturating_sub(queue.runners).min(queue.ready.len());
        queue.runners = queue.runners + helpers - usize::from(next.is_none());
        drop(queue);
        for _ in 0..helpers {
            scope.spawn(|scope| with_worker(|worker| self.runner(worker, scope)));
        }
        next
    }
}
