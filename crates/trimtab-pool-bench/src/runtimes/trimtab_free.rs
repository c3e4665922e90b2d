//! trimtab-pool through its free functions, as after a move from rayon.

#[path = "../forks.rs"]
pub mod forks;

use std::ops::Range;

use trimtab_pool::{Pool, prelude::*};

type Context<'a, 'b> = ();

pub struct Runtime(Pool);

impl Runtime {
    pub fn new(threads: usize) -> Self {
        Self(Pool::new(threads))
    }

    fn enter<R: Send>(&self, work: impl FnOnce(Context<'_, '_>) -> R + Send) -> R {
        self.0.run(|_| work(()))
    }
}

#[inline(always)]
fn join<A: Send, B: Send>(
    (): Context<'_, '_>,
    a: impl FnOnce(Context<'_, '_>) -> A + Send,
    b: impl FnOnce(Context<'_, '_>) -> B + Send,
) -> (A, B) {
    trimtab_pool::join(|| a(()), || b(()))
}

fn sum((): Context<'_, '_>, items: Range<u32>, item: &(impl Fn(u32) -> u64 + Sync)) -> u64 {
    items.into_par_iter().map(item).sum()
}
