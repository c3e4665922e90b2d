//! Plain calls.

#[path = "../forks.rs"]
pub mod forks;

use std::ops::Range;

type Context<'a, 'b> = ();

pub struct Runtime;

impl Runtime {
    pub fn new(_threads: usize) -> Self {
        Self
    }

    fn enter<R: Send>(&self, work: impl FnOnce(Context<'_, '_>) -> R + Send) -> R {
        work(())
    }
}

#[inline(always)]
fn join<A: Send, B: Send>(
    (): Context<'_, '_>,
    a: impl FnOnce(Context<'_, '_>) -> A + Send,
    b: impl FnOnce(Context<'_, '_>) -> B + Send,
) -> (A, B) {
    (a(()), b(()))
}

fn sum((): Context<'_, '_>, items: Range<u32>, item: &(impl Fn(u32) -> u64 + Sync)) -> u64 {
    items.map(item).sum()
}
