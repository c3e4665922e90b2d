//! Runs a loop under each schedule. Whatever the schedule, the pieces are disjoint and cover the loop.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::schedule::{Balance, Schedule, share};
use crate::Worker;
use crate::progress::Progress;

/// `Auto` looks for hungry workers about this often within a leaf, and at least every `LONGEST_STEP` items.
const STEPS_PER_LEAF: usize = 8;
const LONGEST_STEP: usize = 4096;
/// `SemiStatic` times each block in this many parts.
const SAMPLES_PER_BLOCK: usize = 16;
/// Under a tuner, long pieces report their progress about this often.
const REPORT_INTERVAL: Duration = Duration::from_micros(500);

pub(super) struct Body<P, C> {
    piece: P,
    combine: C,
    progress: Option<Progress>,
}

impl<R: Send, P: Fn(Range<usize>) -> R + Sync, C: Fn(R, R) -> R + Sync> Body<P, C> {
    pub(super) fn new(piece: P, combine: C) -> Self {
        Self { piece, combine, progress: Progress::of_this_process() }
    }

    pub(super) fn run(&self, worker: &Worker, length: usize, schedule: Schedule<'_>) -> R {
        let all = 0..length;
        if length <= 1 {
            return self.piece(worker, all);
        }
        let shares = worker.registry().size().clamp(1, length);
        let runs = |grain: usize| {
            let grain = grain.max(1);
            (length.div_ceil(grain), move |run: usize| {
                run * grain..(run * grain).saturating_add(grain).min(length)
            })
        };
        match schedule {
            Schedule::Auto => self.auto(worker, all, eager_depth(worker)),
            Schedule::Stealing { grain } => {
                halve(worker, all, grain, &|w, range| self.piece(w, range), &self.combine)
            }
            Schedule::Blocked => {
                let block = |w: &Worker, index: Range<usize>| self.piece(w, share(&all, index.start, shares));
                halve(worker, 0..shares, 1, &block, &self.combine)
            }
            Schedule::Interleaved { grain } => {
                let (count, run) = runs(grain);
                let hand = |w: &Worker, index: Range<usize>| {
                    let mut kept = Kept::new();
                    (index.start..count).step_by(shares).for_each(|turn| self.keep(w, run(turn), &mut kept));
                    kept.results
                };
                self.in_order(halve(worker, 0..shares, 1, &hand, &concatenate))
            }
            Schedule::Dynamic { grain } => {
                let (count, run) = runs(grain);
                self.in_order(self.take_turns(worker, &Queue::new(count), &run))
            }
            Schedule::LongestFirst(cost) => {
                let mut order: Vec<usize> = all.collect();
                order.sort_by_cached_key(|&position| Reverse(cost(position)));
                self.in_order(
                    self.take_turns(worker, &Queue::new(length), &|turn| order[turn]..order[turn] + 1),
                )
            }
            Schedule::SemiStatic(balance) => self.semi_static(worker, length, shares, balance),
        }
    }

    #[inline]
    fn piece(&self, worker: &Worker, range: Range<usize>) -> R {
        worker.checkpoint();
        match self.progress {
            None => (self.piece)(range),
            Some(progress) => self.piece_with_reports(worker, range, progress),
        }
    }

    #[inline(never)]
    fn piece_with_reports(&self, worker: &Worker, mut range: Range<usize>, progress: Progress) -> R {
        let mut result = (self.piece)(cut(&mut range, 1));
        let (mut step, mut unreported, mut reported_at) = (1, u64::from(range.end > 0), None);
        while !range.is_empty() {
            let now = Instant::now();
            if now - *reported_at.get_or_insert(now) < REPORT_INTERVAL {
                step = usize::saturating_mul(step, 4);
            } else {
                progress.add(std::mem::take(&mut unreported));
                worker.checkpoint();
                (step, reported_at) = (step.div_ceil(4), Some(now));
            }
            let part = cut(&mut range, step);
            unreported += part.len() as u64;
            result = (self.combine)(result, (self.piece)(part));
        }
        progress.add(unreported);
        result
    }

    /// Splits `depth` times at once, so that a few long items spread without delay. After that it splits only
    /// when this worker has nothing left on offer.
    fn auto(&self, worker: &Worker, mut range: Range<usize>, depth: u32) -> R {
        if depth > 0 && range.len() > 1 {
            let (middle, home) = (range.start + range.len() / 2, worker.index());
            let (left, right) = worker.join(
                |w| self.auto(w, range.start..middle, depth - 1),
                |w| {
                    self.auto(
                        w,
                        middle..range.end,
                        if w.index() == home { depth - 1 } else { eager_depth(w) },
                    )
                },
            );
            return (self.combine)(left, right);
        }
        let step = range.len().div_ceil(STEPS_PER_LEAF).min(LONGEST_STEP);
        let mut result = None;
        loop {
            let hungry = range.len() > 1 && worker.seat.forks.is_empty() && worker.registry().size() > 1;
            let next = if hungry {
                self.auto(worker, cut(&mut range, usize::MAX), 1)
            } else {
                self.piece(worker, cut(&mut range, step))
            };
            let so_far = match result {
                Some(before) => (self.combine)(before, next),
                None => next,
            };
            if range.is_empty() {
                return so_far;
            }
            result = Some(so_far);
        }
    }

    fn take_turns(
        &self,
        worker: &Worker,
        queue: &Queue,
        run: &(impl Fn(usize) -> Range<usize> + Sync),
    ) -> Results<R> {
        let mut kept = Kept::new();
        loop {
            // Asking at every turn brings in the workers of a pool that has grown.
            if queue.takers.load(Relaxed) < worker.registry().size().min(queue.turns) {
                queue.takers.fetch_add(1, Relaxed);
                let take = |w: &Worker| self.take_turns(w, queue, run);
                let (left, right) = worker.join(take, take);
                return concatenate(concatenate(kept.results, left), right);
            }
            let turn = queue.next.fetch_add(1, Relaxed);
            if turn >= queue.turns {
                return kept.results;
            }
            self.keep(worker, run(turn), &mut kept);
        }
    }

    /// Keeps a piece's result for `in_order`, as part of the last one if they are adjacent. Results without data
    /// have no order, and so always merge.
    fn keep(&self, worker: &Worker, range: Range<usize>, kept: &mut Kept<R>) {
        let merges = size_of::<R>() == 0 || kept.end == range.start;
        kept.end = range.end;
        let (start, result) = (range.start, self.piece(worker, range));
        let entry = match kept.results.pop_if(|_| merges) {
            Some((start, before)) => (start, (self.combine)(before, result)),
            None => (start, result),
        };
        kept.results.push(entry);
    }

    fn in_order(&self, mut results: Results<R>) -> R {
        results.sort_by_key(|(start, _)| *start);
        results.into_iter().map(|(_, result)| result).reduce(&self.combine).expect("the loop is not empty")
    }

    fn semi_static(&self, worker: &Worker, length: usize, shares: usize, balance: &mut Balance) -> R {
        let blocks = balance.blocks(length, shares);
        let timed_block = |w: &Worker, index: Range<usize>| {
            let block = &blocks[index.start];
            let samples = SAMPLES_PER_BLOCK.min(block.len());
            let mut costs = Vec::with_capacity(samples);
            let results = (0..samples).map(|sample| {
                let (part, start) = (share(block, sample, samples), Instant::now());
                let result = self.piece(w, part.clone());
                costs.push((part, start.elapsed()));
                result
            });
            (results.reduce(&self.combine).expect("no block is empty"), costs)
        };
        let both = |a: (R, Vec<_>), b: (R, Vec<_>)| ((self.combine)(a.0, b.0), concatenate(a.1, b.1));
        let (result, costs) = halve(worker, 0..blocks.len(), 1, &timed_block, &both);
        balance.costs = costs;
        result
    }
}

/// Pieces' results, each with its first position.
type Results<R> = Vec<(usize, R)>;

/// One worker's results so far, and where the last of them ends.
struct Kept<R> {
    results: Results<R>,
    end: usize,
}

impl<R> Kept<R> {
    fn new() -> Self {
        Self { results: Vec::new(), end: 0 }
    }
}

/// The counters only hand out numbers, and `join` carries the results, so they are `Relaxed`.
struct Queue {
    turns: usize,
    next: AtomicUsize,
    takers: AtomicUsize,
}

impl Queue {
    fn new(turns: usize) -> Self {
        // Each taker counts once past the end, which must not wrap round to a turn that was taken.
        assert!(turns <= usize::MAX / 2, "a dynamic loop this long needs a larger grain");
        Self { turns, next: AtomicUsize::new(0), takers: AtomicUsize::new(1) }
    }
}

/// Enough halvings to give each worker two pieces.
fn eager_depth(worker: &Worker) -> u32 {
    match worker.registry().size() {
        0 | 1 => 0,
        workers => workers.next_power_of_two().ilog2() + 1,
    }
}

/// Takes up to `length` positions off the front.
#[inline]
fn cut(range: &mut Range<usize>, length: usize) -> Range<usize> {
    let start = range.start;
    range.start += length.min(range.len());
    start..range.start
}

fn concatenate<T>(mut left: Vec<T>, mut right: Vec<T>) -> Vec<T> {
    left.append(&mut right);
    left
}

fn halve<R: Send>(
    worker: &Worker,
    range: Range<usize>,
    grain: usize,
    leaf: &(impl Fn(&Worker, Range<usize>) -> R + Sync),
    combine: &(impl Fn(R, R) -> R + Sync),
) -> R {
    if range.len() <= grain.max(1) {
        return leaf(worker, range);
    }
    let middle = range.start + range.len() / 2;
    let (left, right) = worker.join(
        |w| halve(w, range.start..middle, grain, leaf, combine),
        |w| halve(w, middle..range.end, grain, leaf, combine),
    );
    combine(left, right)
}
