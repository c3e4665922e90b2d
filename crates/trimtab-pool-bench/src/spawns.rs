//! The cost of an async spawn. Each workload's result is the number of spawns that it made.

use std::hint::black_box;

use anyhow::Result;
use trimtab_pool::Pool;
use trimtab_pool::cilk::{Spawner, block_on};

use crate::Timer;

pub fn run(workload: &str, threads: usize, size: u32, timer: Timer) -> Result<()> {
    let pool = Pool::new(threads);
    match workload {
        "spawn-fib" => timer.measure(|| pool.run(|_| block_on(|tasks| fib(tasks, black_box(size))))),
        _ => timer.measure(|| pool.run(|_| block_on(|tasks| spawn_loop(tasks, size)))),
    }
    Ok(())
}

#[expect(clippy::manual_async_fn, reason = "a recursive task must state that it is Send")]
fn fib(tasks: Spawner<'_>, n: u32) -> impl Future<Output = u64> + Send {
    async move {
        if n < 2 {
            return 0;
        }
        let a = tasks.spawn(fib(tasks, n - 1)).await;
        let b = tasks.spawn(fib(tasks, n - 2)).await;
        2 + a.await + b.await
    }
}

async fn spawn_loop(tasks: Spawner<'_>, count: u32) -> u64 {
    for i in 0..count {
        tasks.spawn(async move { _ = black_box(i) }).await;
    }
    count.into()
}
