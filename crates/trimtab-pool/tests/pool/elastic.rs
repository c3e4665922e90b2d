use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use trimtab_pool::{EventKind, Pool, cilk::block_on, current_num_threads, prelude::*};

use crate::support::*;

trials![
    sixty_four_workers_under_constant_resizing,
    growing_takes_effect_within_a_run,
    the_size_is_that_of_the_callers_pool_and_at_least_one,
    shrinking_suspends_a_worker_in_mid_job,
    a_suspended_worker_that_holds_a_lock_goes_on,
    counters_and_events_agree,
];

/// Every kind of work, each checked for exactly one run.
pub fn mixed_work(pool: &Pool, seed: u64) {
    let hits = counters(2000);
    pool.run(|w| {
        visit(w, &hits);
        w.scope(|s| hits.iter().for_each(|hit| s.spawn(move |_| _ = hit.fetch_add(1, SeqCst))));
        crate::loops::each_schedule(|s| {
            hits.par_iter().schedule(s).for_each(|hit| _ = hit.fetch_add(1, SeqCst))
        });
        assert_eq!(block_on(|tasks| crate::cilk::fib(tasks, 16)), 987);
        crate::graph::run_random_graph(&mut fastrand::Rng::with_seed(seed));
    });
    assert!(all_are(&hits, 20));
}

fn sixty_four_workers_under_constant_resizing() {
    let pool = &Pool::new(64);
    pool.run(|w| gather(w, 64));
    std::thread::scope(|threads| {
        let callers = [0, 1, 2]
            .map(|caller| threads.spawn(move || (0..12).for_each(|i| mixed_work(pool, 100 * caller + i))));
        let mut random = fastrand::Rng::with_seed(7);
        while !callers.iter().all(|caller| caller.is_finished()) {
            match [1, 2, 7, 64, 64].get(random.usize(0..6)) {
                Some(&workers) => pool.set_workers(workers),
                None => pool.follow_limits(),
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    });
}

fn growing_takes_effect_within_a_run() {
    let (pool, ran) = (Pool::new(1), Flag::default());
    pool.run(|w| {
        w.join(|_| (pool.set_workers(2), ran.wait()), |_| ran.raise());
        pool.set_workers(5);
        gather(w, 5);
    });
    assert_eq!(pool.workers(), 5);
}

fn the_size_is_that_of_the_callers_pool_and_at_least_one() {
    let (outer, inner) = (Pool::new(5), Pool::new(3));
    assert_eq!(outer.run(|_| (current_num_threads(), inner.run(|_| current_num_threads()))), (5, 3));
    outer.set_workers(0);
    assert_eq!((outer.workers(), outer.run(|_| current_num_threads())), (1, 1));
    eventually("outside a pool it is the global one's", || current_num_threads() == Pool::global().workers());
}

fn shrinking_suspends_a_worker_in_mid_job() {
    let (pool, stop, started) = (Pool::new(2), Flag::default(), [Flag::default(), Flag::default()]);
    let fork_on = |side: usize| {
        started[side].raise();
        eventually("told to stop", || trimtab_pool::join(|| stop.is_raised(), || ()).0);
    };
    std::thread::scope(|threads| {
        threads.spawn(|| pool.run(|w| w.join(|_| fork_on(0), |_| fork_on(1))));
        started.iter().for_each(Flag::wait);
        let idle = pool.stats().idle();
        pool.set_workers(1);
        // Neither job ever ends or waits for a fork, so only a suspension can add idle time.
        eventually("a worker is suspended", || pool.stats().idle() > idle + Duration::from_millis(100));
        stop.raise();
    });
}

fn a_suspended_worker_that_holds_a_lock_goes_on() {
    let (pool, lock, held, contending) = (Pool::new(2), Mutex::new(()), Flag::default(), Flag::default());
    let holder = || {
        let _guard = lock.lock().unwrap();
        held.raise();
        contending.wait();
        pool.set_workers(1);
        pool.run(|w| visit(w, &counters(10_000)));
    };
    pool.run(|_| trimtab_pool::join(holder, || (held.wait(), contending.raise(), drop(lock.lock()))));
}

fn counters_and_events_agree() {
    let pool = Pool::new(2);
    assert_eq!(pool.stop_recording().events, []);
    pool.start_recording();
    pool.set_workers(3);
    pool.run(|w| gather(w, 3));
    let (recording, stats) = (pool.stop_recording(), pool.stats());

    assert_eq!((stats.steals(), stats.workers.len()), (2, 3));
    assert!(stats.workers.iter().all(|worker| worker.busy > Duration::ZERO) && stats.idle() > Duration::ZERO);
    assert!((1.0..=3.0).contains(&stats.imbalance()));
    let steals = recording
        .events
        .iter()
        .filter(|e| matches!(e.kind, EventKind::Steal { victim } if victim != e.worker));
    assert_eq!(steals.count(), 2);
    assert!(
        (0..3).all(|worker| recording.events.iter().any(|e| e.worker == worker && e.kind == EventKind::Busy))
    );
    assert!(recording.events.is_sorted_by_key(|event| event.time));
    assert!(recording.events.iter().all(|event| event.time <= recording.duration));
}
