//! chili. It has no loop, so a range is halved down to single items.

#[path = "../forks.rs"]
pub mod forks;

use std::num::NonZero;
use std::ops::Range;

use chili::{Config, Scope, ThreadPool};

type Context<'a, 'b> = &'a mut Scope<'b>;

pub struct Runtime(ThreadPool);

impl Runtime {
    pub fn new(threads: usize) -> Self {
        Self(ThreadPool::with_config(Config { thread_count: NonZero::new(threads), ..Config::default() }))
    }

    fn enter<R: Send>(&self, work: impl FnOnce(Context<'_, '_>) -> R + Send) -> R {
        work(&mut self.0.scope())
    }
}

#[inline(always)]
fn join<A: Send, B: Send>(
    scope: Context<'_, '_>,
    a: impl FnOnce(Context<'_, '_>) -> A + Send,
    b: impl FnOnce(Context<'_, '_>) -> B + Send,
) -> (A, B) {
    // chili runs its second closure first. The order decides how memory is walked, so it must be the others'.
    let (second, first) = scope.join(b, a);
    (first, second)
}

fn sum(scope: Context<'_, '_>, items: Range<u32>, item: &(impl Fn(u32) -> u64 + Sync)) -> u64 {
    if items.len() <= 1 {
        return items.map(item).sum();
    }
    let middle = items.start.midpoint(items.end);
    let (a, b) = join(scope, |s| sum(s, items.start..middle, item), |s| sum(s, middle..items.end, item));
    a + b
}
