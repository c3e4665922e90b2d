//! The ways of assigning a loop's items to workers.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

/// How a loop's items are assigned to workers. A `grain` is a number of consecutive items; 0 counts as 1.
///
/// The static schedules fix the shares, one for each worker. Whichever worker is free runs a share, so they
/// finish even when the pool is busy or shrinks.
///
/// # Memory
/// Results are combined in order, and a worker merges only adjacent runs as it goes. So on several workers,
/// `reduce`, `sum` and `collect` under `Interleaved` and `Dynamic` hold up to one partial result for each run,
/// `length / grain` in all, until the loop ends. Choose a larger grain if that is too many. `LongestFirst` holds
/// its order, and up to one result, for each item. The other schedules hold a few results for each worker and
/// level of splitting, and `for_each` holds none.
///
/// # Example
/// ```
/// use trimtab_pool::{Schedule, prelude::*};
///
/// let files = ["a", "a much longer one", "short"];
/// let size = |i: usize| files[i].len() as u64;
/// let upper: Vec<_> = files.par_iter().schedule(Schedule::LongestFirst(&size)).map(|f| f.to_uppercase()).collect();
/// assert_eq!(upper[2], "SHORT");
/// ```
#[derive(Default)]
#[non_exhaustive]
pub enum Schedule<'a> {
    /// Splits into a few pieces for each worker, and further whenever a worker runs out. Needs no grain.
    #[default]
    Auto,
    /// Static: one block of consecutive items for each worker.
    Blocked,
    /// Static: runs of items are dealt out in turn.
    Interleaved {
        /// The length of a run.
        grain: usize,
    },
    /// Blocks whose bounds follow the cost that was measured in the loop's last round.
    SemiStatic(&'a mut Balance),
    /// Each worker takes the next run of items from a shared counter.
    Dynamic {
        /// The length of a run.
        grain: usize,
    },
    /// Each worker takes the costliest item that is left. The function gives the cost at a position, in any unit.
    LongestFirst(&'a (dyn Fn(usize) -> u64 + Sync)),
    /// Halves the range with `join`, and leaves the balance to stealing.
    Stealing {
        /// The length at which halving stops.
        grain: usize,
    },
}

impl fmt::Debug for Schedule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => write!(f, "Auto"),
            Self::Blocked => write!(f, "Blocked"),
            Self::Interleaved { grain } => write!(f, "Interleaved {{ grain: {grain} }}"),
            Self::SemiStatic(balance) => write!(f, "SemiStatic({balance:?})"),
            Self::Dynamic { grain } => write!(f, "Dynamic {{ grain: {grain} }}"),
            Self::LongestFirst(_) => write!(f, "LongestFirst(..)"),
            Self::Stealing { grain } => write!(f, "Stealing {{ grain: {grain} }}"),
        }
    }
}

/// What [`Schedule::SemiStatic`] remembers between the rounds of one loop.
///
/// The first round has equal blocks, and so has any round whose length differs from the last one's.
///
/// ```
/// use trimtab_pool::{Balance, Schedule, prelude::*};
///
/// let mut cells = vec![1.0_f64; 1000];
/// let mut balance = Balance::default();
/// for _ in 0..3 {
///     cells.par_iter_mut().schedule(Schedule::SemiStatic(&mut balance)).for_each(|cell| *cell *= 2.0);
/// }
/// assert_eq!(cells[999], 8.0);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Balance {
    /// Consecutive ranges from 0, each with the time that it took.
    pub(super) costs: Vec<(Range<usize>, Duration)>,
}

/// Share `index` of `shares` nearly equal ones.
pub(super) fn share(range: &Range<usize>, index: usize, shares: usize) -> Range<usize> {
    let bound = |index: usize| range.start + (range.len() as u128 * index as u128 / shares as u128) as usize;
    bound(index)..bound(index + 1)
}

impl Balance {
    /// At most `shares` blocks of equal cost, none empty, which cover `0..length`.
    pub(super) fn blocks(&self, length: usize, shares: usize) -> Vec<Range<usize>> {
        let total: f64 = self.costs.iter().map(|(_, cost)| cost.as_secs_f64()).sum();
        let known = total > 0.0 && self.costs.last().is_some_and(|(range, _)| range.end == length);
        let mut bounds = vec![0];
        if known {
            let mut before = 0.0;
            for (range, cost) in &self.costs {
                let cost = cost.as_secs_f64();
                while bounds.len() < shares {
                    let missing = total * bounds.len() as f64 / shares as f64 - before;
                    if missing >= cost {
                        break;
                    }
                    let items = (range.len() as f64 * missing / cost).round() as usize;
                    bounds.push(range.start + items.min(range.len()));
                }
                before += cost;
            }
        } else {
            bounds.extend((1..shares).map(|index| share(&(0..length), index, shares).start));
        }
        bounds.push(length);
        // The loop's soundness rests on disjoint blocks, so that is not left to floating point.
        bounds.sort_unstable();
        bounds.dedup();
        bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_follow_the_measured_cost() {
        let seconds = Duration::from_secs;
        let balance =
            Balance { costs: vec![(0..50, seconds(1)), (50..60, seconds(0)), (60..100, seconds(4))] };
        assert_eq!(balance.blocks(100, 2), [0..75, 75..100]);
        assert_eq!(balance.blocks(100, 5), [0..60, 60..70, 70..80, 80..90, 90..100]);
        assert_eq!(balance.blocks(10, 2), [0..5, 5..10], "another length starts afresh");
        assert_eq!(Balance::default().blocks(2, 4), [0..1, 1..2]);
    }
}
