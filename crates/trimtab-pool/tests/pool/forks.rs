use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;

use trimtab_pool::{Pool, Scope, Worker, join, scope};

use crate::support::*;

trials![
    one_worker_keeps_the_serial_order,
    a_lopsided_tree_reaches_every_worker,
    a_panic_at_each_place_of_a_join,
    a_second_panic_in_a_destructor_is_dropped,
    deep_recursion,
    a_deep_worker_does_not_steal,
    scopes_nest_and_spawn_from_anywhere,
    a_panic_at_each_place_of_a_scope,
    a_deep_scope_runs_jobs_that_were_spawned_from_outside,
    pools_call_each_other,
    many_jobs_call_another_pool,
    a_deep_visitor_is_called_back,
    many_callers_share_the_global_pool,
];

fn one_worker_keeps_the_serial_order() {
    let order = Mutex::new(Vec::new());
    let note = |step: u32| order.lock().unwrap().push(step);
    Pool::new(1).run(|_| join(|| join(|| note(0), || note(1)), || join(|| note(2), || note(3))));
    assert_eq!(order.into_inner().unwrap(), [0, 1, 2, 3]);
}

fn a_lopsided_tree_reaches_every_worker() {
    let pool = Pool::new(20);
    (0..3).for_each(|_| pool.run(|w| gather(w, 20)));
}

fn a_panic_at_each_place_of_a_join() {
    for (workers, stolen) in [(1, false), (2, true)] {
        let pool = Pool::new(workers);
        for (a_fails, b_fails, first) in [(true, false, "a"), (false, true, "b"), (true, true, "a")] {
            let (census, b_ran) = (Census::default(), Flag::default());
            let side = |name, fails: bool, member| {
                if fails {
                    fail(name);
                }
                member
            };
            let (for_a, for_b) = (census.member(), census.member());
            let a = || {
                if stolen {
                    b_ran.wait();
                }
                side("a", a_fails, for_a)
            };
            let b = || {
                b_ran.raise();
                side("b", b_fails, for_b)
            };
            assert_eq!(panic_of(|| pool.run(|_| join(a, b))), first);
            assert!(b_ran.is_raised());
            assert_eq!(census.alive(), 0);
        }
        assert_eq!(panic_of(|| pool.run(|_| fail("root"))), "root");
        assert_eq!(pool.run(|w| w.join(|_| 1, |_| 2)), (1, 2));
    }
}

fn a_second_panic_in_a_destructor_is_dropped() {
    assert_eq!(panic_of(|| join(|| fail("a"), || Bomb)), "a");
    let job_fails = |s: &Scope<'_>| {
        s.spawn(|_| fail("job"));
        Bomb
    };
    assert_eq!(panic_of(|| scope(job_fails)), "job");
}

fn deep_recursion() {
    fn descend(worker: &Worker, depth: u32) -> u32 {
        if depth == 0 {
            return 0;
        }
        let (below, here) = worker.join(|w| descend(w, depth - 1), |_| 1);
        below + here
    }
    assert_eq!(Pool::new(2).run(|w| descend(w, 10_000)), 10_000);
    assert_eq!(Pool::with_stack_size(1, 512 << 20).unwrap().run(|w| descend(w, 100_000)), 100_000);
}

const SMALL_STACK: usize = 2 << 20;

/// Runs `work` with more than half of a `SMALL_STACK` in use.
fn deep_in_the_stack(work: &dyn Fn()) {
    fn below(top: usize, work: &dyn Fn()) {
        let ballast = std::hint::black_box([0_u8; 4096]);
        if top - ballast.as_ptr().addr() < 1_200_000 {
            below(top, work)
        } else {
            work()
        }
        std::hint::black_box(&ballast);
    }
    let top = 0_u8;
    below((&raw const top).addr(), work);
}

/// Makes a deadlock fail the test, where it would otherwise hang it.
fn must_end(test: fn()) {
    let thread = std::thread::spawn(test);
    eventually("the test ends", || thread.is_finished());
    thread.join().unwrap();
}

fn a_deep_worker_does_not_steal() {
    let (pool, taken) = (Pool::with_stack_size(2, SMALL_STACK).unwrap(), Flag::default());
    let leaves = counters(100_000);
    pool.run(|worker| {
        let deep = worker.index();
        deep_in_the_stack(&|| {
            let thief = |w: &Worker| {
                taken.raise();
                visit(w, &leaves);
            };
            worker.join(|_| taken.wait(), thief);
            assert_eq!(pool.stats().workers[deep].steals, 0);
        });
    });
}

fn scopes_nest_and_spawn_from_anywhere() {
    let other = Pool::new(1);
    for workers in [1, 4] {
        let hits = counters(3000);
        let hit = |i: usize| _ = hits[i].fetch_add(1, SeqCst);
        Pool::new(workers).run(|w| {
            w.scope(|outer| {
                for i in 0..1000 {
                    outer.spawn(move |outer| {
                        scope(|inner| inner.spawn(move |_| hit(i)));
                        outer.spawn(move |_| hit(1000 + i));
                    });
                }
                let spawn_all =
                    |range: std::ops::Range<usize>| range.for_each(|i| outer.spawn(move |_| hit(i)));
                std::thread::scope(|threads| _ = threads.spawn(|| spawn_all(2000..2500)));
                other.run(|_| spawn_all(2500..3000));
            });
        });
        assert!(all_are(&hits, 1));
    }
}

fn a_panic_at_each_place_of_a_scope() {
    for place in ["body", "job", "nested job"] {
        let (hits, census) = (counters(100), Census::default());
        let fail_at = move |here| fail_if(here == place, place);
        let body = || {
            scope(|s| {
                for hit in &hits {
                    let member = census.member();
                    s.spawn(move |s| {
                        let _member = member;
                        hit.fetch_add(1, SeqCst);
                        s.spawn(move |_| fail_at("nested job"));
                        fail_at("job");
                    });
                }
                fail_at("body");
            });
        };
        assert_eq!(panic_of(body), place);
        assert!(all_are(&hits, 1));
        assert_eq!(census.alive(), 0);
    }
}

fn pools_call_each_other() {
    fn rally(here: &Pool, there: &Pool, strokes: u32) -> u32 {
        if strokes == 0 { 0 } else { here.run(|_| here.run(|_| 1 + rally(there, here, strokes - 1))) }
    }
    let (a, b) = (Pool::new(1), Pool::new(1));
    assert_eq!(rally(&a, &b, 50), 50);
    assert_eq!(panic_of(|| a.run(|_| b.run(|_| fail("inner")))), "inner");
    assert_eq!(a.run(|_| Pool::new(2).run(|w| w.join(|_| 1, |_| 2))), (1, 2));
}

fn a_deep_scope_runs_jobs_that_were_spawned_from_outside() {
    fn spawn_from_a_thread<'a>(s: &Scope<'a>, job: impl FnOnce(&Scope<'a>) + Send + 'a) {
        std::thread::scope(|threads| _ = threads.spawn(|| s.spawn(job)));
    }
    must_end(|| {
        let ran = Flag::default();
        Pool::with_stack_size(1, SMALL_STACK).unwrap().run(|_| {
            deep_in_the_stack(&|| {
                scope(|s| spawn_from_a_thread(s, |s| spawn_from_a_thread(s, |_| ran.raise())))
            });
        });
        assert!(ran.is_raised());
    });
}

fn many_jobs_call_another_pool() {
    must_end(|| {
        for (workers, from_outside) in [(1, false), (4, false), (1, true)] {
            let [here, there] = &[workers, 1].map(|size| Pool::with_stack_size(size, 1 << 20).unwrap());
            let hits = &counters(10_000);
            // Neither stack has room for all of these calls at once.
            let call = move |i: usize| there.run(|_| here.run(|_| _ = hits[i].fetch_add(1, SeqCst)));
            here.run(|w| {
                w.scope(|s| {
                    let spawn_all = || (0..hits.len()).for_each(|i| s.spawn(move |_| call(i)));
                    if from_outside {
                        std::thread::scope(|threads| _ = threads.spawn(spawn_all));
                    } else {
                        spawn_all();
                    }
                });
            });
            assert!(all_are(hits, 1));
        }
    });
}

fn a_deep_visitor_is_called_back() {
    must_end(|| {
        let (here, there) = (Pool::with_stack_size(1, SMALL_STACK).unwrap(), Pool::new(1));
        let (queued, called) = (Flag::default(), Flag::default());
        let call_back = || here.run(|w| w.scope(|s| s.spawn(|_| called.raise())));
        here.run(|_| {
            deep_in_the_stack(&|| {
                scope(|s| {
                    s.spawn(|_| queued.raise());
                    there.run(|_| call_back());
                    assert!(called.is_raised() && !queued.is_raised());
                });
            });
        });
        assert!(queued.is_raised());
    });
}

fn many_callers_share_the_global_pool() {
    let hits = counters(500);
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| (0..20).for_each(|_| Pool::global().run(|w| visit(w, &hits))));
        }
    });
    assert!(all_are(&hits, 160));
}
