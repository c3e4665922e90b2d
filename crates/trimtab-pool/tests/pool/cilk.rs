#![expect(clippy::manual_async_fn, reason = "a recursive task must state that it is Send")]

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};

use trimtab_pool::cilk::{Spawner, block_on};
use trimtab_pool::{Pool, join, prelude::*};

use crate::support::*;

trials![
    one_worker_keeps_the_serial_order,
    a_million_spawns_hold_few_tasks,
    the_continuation_is_stolen_and_the_last_to_arrive_goes_on,
    recursion_needs_no_stack,
    dropped_and_forgotten_handles,
    a_panic_at_each_place,
    a_sibling_awaits_a_handle,
    futures_polled_by_hand,
    misuse_panics,
    an_abandoned_output_cannot_spawn_from_its_destructor,
    tasks_mix_with_forks_and_loops,
    frames_of_any_size_and_alignment,
];

pub fn fib(tasks: Spawner<'_>, n: u32) -> impl Future<Output = u64> + Send {
    async move {
        if n < 2 {
            return n.into();
        }
        let a = tasks.spawn(fib(tasks, n - 1)).await;
        let b = tasks.spawn(fib(tasks, n - 2)).await;
        a.await + b.await
    }
}

fn on<'env, F>(workers: usize, start: impl FnOnce(Spawner<'env>) -> F + Send) -> F::Output
where
    F: Future<Output: Send> + Send + 'env,
{
    Pool::new(workers).run(|_| block_on(start))
}

fn one_worker_keeps_the_serial_order() {
    fn walk<'a>(
        tasks: Spawner<'a>,
        node: u32,
        order: &'a Mutex<Vec<u32>>,
    ) -> impl Future<Output = ()> + Send {
        async move {
            if node < 8 {
                tasks.spawn(walk(tasks, 2 * node, order)).await;
                order.lock().unwrap().push(node);
                tasks.spawn(walk(tasks, 2 * node + 1, order)).await;
            }
        }
    }
    let order = Mutex::default();
    on(1, |tasks| walk(tasks, 1, &order));
    assert_eq!(order.into_inner().unwrap(), [4, 2, 5, 1, 6, 3, 7]);
}

fn a_million_spawns_hold_few_tasks() {
    let (census, most, ran) = (&Census::default(), &AtomicIsize::new(0), &AtomicIsize::new(0));
    on(2, |tasks| async move {
        for _ in 0..1_000_000 {
            let member = census.member();
            let child = async move {
                most.fetch_max(census.alive(), SeqCst);
                ran.fetch_add(1, SeqCst);
                member
            };
            tasks.spawn(child).await;
        }
    });
    assert_eq!((ran.load(SeqCst), census.alive()), (1_000_000, 0));
    assert!(most.load(SeqCst) <= 3, "{most:?} tasks were alive at once");
}

fn the_continuation_is_stolen_and_the_last_to_arrive_goes_on() {
    for by_handle in [true, false] {
        let (pool, parent_waits, thread) = (Pool::new(2), &Flag::default(), || std::thread::current().id());
        let pool = &pool;
        let thief_is_idle_again = move || {
            let busy = || pool.stats().workers.iter().map(|worker| worker.busy).collect::<Vec<_>>();
            busy().iter().zip(busy()).any(|(before, after)| *before == after)
        };
        let task = |tasks| async move {
            let tasks: Spawner<'_> = tasks;
            let home = thread();
            let child = async move {
                assert_eq!(thread(), home);
                parent_waits.wait();
                eventually("the parent has arrived", thief_is_idle_again);
            };
            let child = tasks.spawn(child).await;
            assert_ne!(thread(), home);
            parent_waits.raise();
            if by_handle {
                child.await
            } else {
                tasks.sync().await
            }
            assert_eq!(thread(), home);
        };
        pool.run(|_| block_on(task));
    }
}

fn recursion_needs_no_stack() {
    fn descend(tasks: Spawner<'_>, depth: u32) -> impl Future<Output = u32> + Send {
        async move { if depth == 0 { 0 } else { 1 + tasks.spawn(descend(tasks, depth - 1)).await.await } }
    }
    let pool = Pool::with_stack_size(2, 256 << 10).unwrap();
    assert_eq!(pool.run(|_| block_on(|tasks| descend(tasks, 200_000))), 200_000);
}

fn dropped_and_forgotten_handles() {
    for forget in [false, true] {
        let (census, given_up, mut written) = (&Census::default(), &Flag::default(), false);
        let target = &mut written;
        on(2, |tasks| async move {
            let member = census.member();
            drop(tasks.spawn(async move { unreachable!("{:p} was never started", &member) }));
            let child = async move {
                given_up.wait();
                *target = true;
                census.member()
            };
            let handle = tasks.spawn(child).await;
            if forget {
                std::mem::forget(handle)
            } else {
                drop(handle)
            }
            given_up.raise();
        });
        assert!(written, "block_on returned before the child was done");
        assert_eq!(census.alive(), isize::from(forget));
    }
}

fn a_panic_at_each_place() {
    for (workers, stolen) in [(1, false), (2, true)] {
        for place in ["child", "unawaited child", "parent", "after sync", "bomb"] {
            let (census, went_on) = (&Census::default(), &Flag::default());
            let fail_at = move |here| fail_if(here == place, place);
            let task = |tasks| async move {
                let (tasks, _member): (Spawner<'_>, _) = (tasks, census.member());
                let child = async move {
                    if stolen {
                        went_on.wait();
                    }
                    fail_at("child");
                    fail_at("unawaited child");
                    (census.member(), (place == "bomb").then(|| Bomb))
                };
                let handle =
                    Some(tasks.spawn(child).await).filter(|_| !["unawaited child", "bomb"].contains(&place));
                went_on.raise();
                fail_at("parent");
                if let Some(handle) = handle {
                    handle.await;
                    assert_ne!(place, "child");
                }
                tasks.sync().await;
                fail_at("after sync");
                census.member()
            };
            assert_eq!(panic_of(|| on(workers, task)), place);
            assert_eq!(census.alive(), 0, "{place}");
        }
    }
}

fn a_sibling_awaits_a_handle() {
    for _ in 0..50 {
        let passed = &Flag::default();
        let sum = on(3, |tasks| async move {
            let first = tasks.spawn(async move { (passed.wait(), 1).1 }).await;
            let second = tasks.spawn(async move { first.await + 1 }).await;
            passed.raise();
            tasks.sync().await;
            second.await
        });
        assert_eq!(sum, 2);
    }
}

/// What a `join!` or a `select!` does.
fn futures_polled_by_hand() {
    for workers in [1, 3] {
        let ran = &Flag::default();
        let sum = on(workers, |tasks| async move {
            let (mut a, mut b, mut outputs) = (pin!(fib(tasks, 12)), pin!(fib(tasks, 13)), [None; 2]);
            let both = poll_fn(|cx| {
                for (future, output) in [&mut a, &mut b].into_iter().zip(&mut outputs) {
                    if output.is_none()
                        && let Poll::Ready(value) = future.as_mut().poll(cx)
                    {
                        *output = Some(value);
                    }
                }
                outputs.into_iter().sum::<Option<u64>>().map_or(Poll::Pending, Poll::Ready)
            });
            let sum = both.await;
            let mut cancelled = tasks.spawn(async move { ran.raise() });
            assert!(poll_fn(|cx| Poll::Ready(Pin::new(&mut cancelled).poll(cx))).await.is_pending());
            sum
        });
        assert_eq!(sum, 377);
        assert!(ran.is_raised());
    }
}

fn misuse_panics() {
    let foreign = panic_of(|| block_on(|_| std::future::pending::<()>()));
    assert_eq!(foreign, "a task may wait only for a spawn, a handle or a sync");

    let escaped = block_on(|tasks| async move { tasks });
    let outside = "a spawn, sync or handle was awaited outside the tasks of its block_on";
    assert_eq!(panic_of(|| block_on(|_| escaped.spawn(async {}))), outside);
    assert_eq!(panic_of(|| pin!(escaped.sync()).poll(&mut Context::from_waker(Waker::noop()))), outside);
}

fn an_abandoned_output_cannot_spawn_from_its_destructor() {
    struct Spawns<'a>(Spawner<'a>);
    impl Drop for Spawns<'_> {
        fn drop(&mut self) {
            let _ = pin!(self.0.spawn(async {})).poll(&mut Context::from_waker(Waker::noop()));
        }
    }
    let abandoned = &Flag::default();
    let task = |tasks| async move {
        let tasks: Spawner<'_> = tasks;
        drop(tasks.spawn(async move { (abandoned.wait(), Spawns(tasks)) }).await);
        abandoned.raise();
    };
    assert!(panic_of(|| on(2, task)).contains("outside the tasks of its block_on"));
}

fn tasks_mix_with_forks_and_loops() {
    let total = on(4, |tasks| async move {
        let mut handles = Vec::new();
        for _ in 0..50 {
            let nested = || block_on(|inner| fib(inner, 10));
            handles.push(
                tasks.spawn(async move { join(nested, || (0..100_u64).into_par_iter().sum::<u64>()) }).await,
            );
        }
        let mut total = 0;
        for handle in handles {
            let (a, b) = handle.await;
            total += a + b;
        }
        total
    });
    assert_eq!(total, 50 * (55 + 4950));
}

fn frames_of_any_size_and_alignment() {
    #[repr(align(256))]
    struct Aligned(u8);
    on(1, |tasks| async move {
        for round in 0..3 {
            let (large, aligned) = ([round; 5000], Aligned(round));
            assert_eq!(tasks.spawn(async move { large }).await.await, large);
            let child = async move {
                let aligned = aligned;
                tasks.spawn(async {}).await;
                assert!(std::hint::black_box(&raw const aligned).is_aligned());
                aligned
            };
            assert_eq!(tasks.spawn(child).await.await.0, round);
        }
    });
}
