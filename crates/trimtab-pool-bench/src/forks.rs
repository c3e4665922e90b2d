//! The workloads that need only `join` or a loop. `tbb/workloads.cpp` has the same ones, with the same results.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, bail};

use super::{Context, Runtime, join, sum};
use crate::Timer;
use crate::kernels::{churn, mix, partition, sort_short, spin};

/// 1 MiB, which stays in a core's own cache. `tree-sum` goes over it as often as makes up a tree of the size asked for.
const CACHED_LEVELS: u32 = 15;

pub fn run(workload: &str, threads: usize, size: u32, timer: Timer) -> Result<()> {
    let runtime = Runtime::new(threads);
    match workload {
        "fib" => timer.measure(|| runtime.enter(|c| fib(c, black_box(size)))),
        "tree-sum" | "tree-sum-large" => {
            let levels = if workload == "tree-sum" { size.min(CACHED_LEVELS) } else { size };
            let tree = Node::full(levels);
            timer.measure(|| runtime.enter(|c| passes(c, black_box(&tree), size - levels)));
        }
        "queens" => {
            let board = Board { all: (1 << size) - 1, columns: 0, rising: 0, falling: 0 };
            timer.measure(|| runtime.enter(|c| queens(c, black_box(board), board.all)));
        }
        "quicksort" => {
            let unsorted: Vec<u32> = (0..size).map(|i| mix(i.into()) as u32).collect();
            let mut values = unsorted.clone();
            timer.measure(|| {
                values.copy_from_slice(&unsorted);
                runtime.enter(|c| quicksort(c, &mut values));
                values.iter().step_by(997).fold(0, |digest, &value| mix(digest ^ u64::from(value)) >> 12)
            });
        }
        "uts" => timer.measure(|| runtime.enter(|c| subtrees(c, black_box(1), 0, size))),
        "skewed-loop" => {
            let item = |i: u32| churn(i.into(), (u64::from(i) * 32 / u64::from(size)).pow(3) / 16) >> 40;
            timer.measure(|| runtime.enter(|c| sum(c, 0..size, &item)));
        }
        "chain" => timer.measure(|| runtime.enter(|c| chain(c, size))),
        _ => bail!("there is no workload {workload}"),
    }
    Ok(())
}

fn fib(context: Context<'_, '_>, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(context, move |c| fib(c, n - 1), move |c| fib(c, n - 2));
    a + b
}

struct Node {
    value: u64,
    children: Option<(Box<Node>, Box<Node>)>,
}

impl Node {
    fn full(levels: u32) -> Box<Node> {
        let children = (levels > 1).then(|| (Node::full(levels - 1), Node::full(levels - 1)));
        Box::new(Node { value: levels.into(), children })
    }
}

fn tree_sum(context: Context<'_, '_>, node: &Node) -> u64 {
    let Some((left, right)) = &node.children else { return node.value };
    let (left, right): (&Node, &Node) = (left, right);
    let (a, b) = join(context, move |c| tree_sum(c, left), move |c| tree_sum(c, right));
    node.value + a + b
}

fn passes(context: Context<'_, '_>, tree: &Node, doublings: u32) -> u64 {
    if doublings == 0 {
        return tree_sum(context, tree);
    }
    let (a, b) = join(context, |c| passes(c, tree, doublings - 1), |c| passes(c, tree, doublings - 1));
    a + b
}

/// The squares of the next row that are attacked, as bits.
#[derive(Clone, Copy)]
struct Board {
    all: u32,
    columns: u32,
    rising: u32,
    falling: u32,
}

/// Counts the solutions that put the next queen on one of `choices`.
fn queens(context: Context<'_, '_>, board: Board, choices: u32) -> u64 {
    if choices == 0 {
        return (board.columns == board.all).into();
    }
    let queen = choices & choices.wrapping_neg();
    let (columns, rising, falling) =
        (board.columns | queen, (board.rising | queen) << 1, (board.falling | queen) >> 1);
    let (next, free) =
        (Board { columns, rising, falling, ..board }, board.all & !(columns | rising | falling));
    let (a, b) = join(context, move |c| queens(c, next, free), move |c| queens(c, board, choices ^ queen));
    a + b
}

fn quicksort(context: Context<'_, '_>, values: &mut [u32]) {
    if values.len() <= 32 {
        return sort_short(values);
    }
    let pivot = partition(values);
    let (low, rest) = values.split_at_mut(pivot);
    join(context, move |c| quicksort(c, low), move |c| quicksort(c, &mut rest[1..]));
}

/// Unbalanced tree search on a binomial tree: a node has 8 children with probability 0.124, and otherwise none.
/// Counts the nodes under children `first..end` of `parent`.
fn subtrees(context: Context<'_, '_>, parent: u64, first: u32, end: u32) -> u64 {
    if end - first == 1 {
        let node = churn(parent ^ u64::from(first), 8);
        return 1 + if node % 1000 < 124 { subtrees(context, node, 0, 8) } else { 0 };
    }
    let middle = first.midpoint(end);
    let (a, b) =
        join(context, move |c| subtrees(c, parent, first, middle), move |c| subtrees(c, parent, middle, end));
    a + b
}

/// `leaves` of 20 ms each, in the most lopsided tree.
fn chain(context: Context<'_, '_>, leaves: u32) -> u64 {
    let leaf = || {
        spin(Duration::from_millis(20));
        1
    };
    if leaves == 1 {
        return leaf();
    }
    let (a, b) = join(context, move |c| chain(c, leaves - 1), move |_| leaf());
    a + b
}
