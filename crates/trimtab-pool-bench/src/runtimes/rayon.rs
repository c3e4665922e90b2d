//! rayon.

#[path = "../forks.rs"]
pub mod forks;

use std::ops::Range;

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

type Context<'a, 'b> = ();

pub struct Runtime(pub ThreadPool);

impl Runtime {
    pub fn new(threads: usize) -> Self {
        Self(
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .stack_size(32 << 20)
                .build()
                .expect("threads start"),
        )
    }

    fn enter<R: Send>(&self, work: impl FnOnce(Context<'_, '_>) -> R + Send) -> R {
        self.0.install(|| work(()))
    }
}

#[inline(always)]
fn join<A: Send, B: Send>(
    (): Context<'_, '_>,
    a: impl FnOnce(Context<'_, '_>) -> A + Send,
    b: impl FnOnce(Context<'_, '_>) -> B + Send,
) -> (A, B) {
    rayon::join(|| a(()), || b(()))
}

fn sum((): Context<'_, '_>, items: Range<u32>, item: &(impl Fn(u32) -> u64 + Sync)) -> u64 {
    items.into_par_iter().map(item).sum()
}
