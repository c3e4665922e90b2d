//! trimtab-pool, with the worker passed along.

#[path = "../forks.rs"]
pub mod forks;

use std::ops::Range;

use trimtab_pool::{Pool, Worker, prelude::*};

type Context<'a, 'b> = &'a Worker;

pub struct Runtime(Pool);

impl Runtime {
    pub fn new(threads: usize) -> Self {
        Self(Pool::new(threads))
    }

    fn enter<R: Send>(&self, work: impl FnOnce(Context<'_, '_>) -> R + Send) -> R {
        self.0.run(work)
    }
}

#[inline(always)]
fn join<A: Send, B: Send>(
    worker: Context<'_, '_>,
    a: impl FnOnce(Context<'_, '_>) -> A + Send,
    b: impl FnOnce(Context<'_, '_>) -> B + Send,
) -> (A, B) {
    worker.join(a, b)
}

fn sum(_: Context<'_, '_>, items: Range<u32>, item: &(impl Fn(u32) -> u64 + Sync)) -> u64 {
    items.into_par_iter().map(item).sum()
}
