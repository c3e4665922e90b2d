use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use trimtab_pool::{Balance, Pool, Schedule, prelude::*};

use crate::support::*;

trials![
    every_schedule_visits_each_item_once_and_keeps_the_order,
    every_schedule_uses_every_worker,
    a_panic_drops_every_item_once,
    static_schedules_give_the_stated_shares,
    longest_first_starts_with_the_costliest,
    adjacent_runs_share_one_result,
    slices_chunks_and_pairs,
    ranges_at_the_ends_of_their_types,
];

pub fn each_schedule(mut test: impl FnMut(Schedule<'_>)) {
    let mut balance = Balance::default();
    (0..3).for_each(|_| test(Schedule::SemiStatic(&mut balance)));
    [Schedule::Auto, Schedule::Blocked, Schedule::LongestFirst(&|i| i as u64 % 7)]
        .into_iter()
        .for_each(&mut test);
    for grain in [0, 1, 7, usize::MAX] {
        let with_grain =
            [Schedule::Interleaved { grain }, Schedule::Dynamic { grain }, Schedule::Stealing { grain }];
        with_grain.into_iter().for_each(&mut test);
    }
}

fn every_schedule_visits_each_item_once_and_keeps_the_order() {
    for workers in [1, 2, 5] {
        Pool::new(workers).run(|_| {
            for length in [0, 1, 2, 3, 17, 1000] {
                let (items, serial) = (|| (0..length).into_par_iter(), (0..length).collect::<Vec<usize>>());
                each_schedule(|s| assert_eq!(items().schedule(s).collect::<Vec<_>>(), serial));
                each_schedule(|s| {
                    assert_eq!(items().schedule(s).sum::<usize>(), serial.iter().sum::<usize>())
                });
                each_schedule(|s| {
                    let joined =
                        items().map(|i| vec![i]).schedule(s).reduce(Vec::new, |a, b| [a, b].concat());
                    assert_eq!(joined, serial);
                });
                each_schedule(|s| {
                    let hits = counters(length);
                    hits.par_iter().schedule(s).for_each(|hit| _ = hit.fetch_add(1, SeqCst));
                    assert!(all_are(&hits, 1));
                });
            }
        });
    }
}

fn every_schedule_uses_every_worker() {
    let (pool, mut balance) = (Pool::new(4), Balance::default());
    let grain = 1;
    let others = [Schedule::Interleaved { grain }, Schedule::Dynamic { grain }, Schedule::Stealing { grain }];
    let schedules = [
        Schedule::Auto,
        Schedule::Blocked,
        Schedule::SemiStatic(&mut balance),
        Schedule::LongestFirst(&|_| 1),
    ];
    for schedule in schedules.into_iter().chain(others) {
        let arrived = AtomicUsize::new(0);
        let meet = |_| {
            arrived.fetch_add(1, SeqCst);
            eventually("four items run at once", || arrived.load(SeqCst) == 4);
        };
        pool.run(|_| (0..4).into_par_iter().schedule(schedule).for_each(meet));
    }
}

fn a_panic_drops_every_item_once() {
    let (pool, census) = (Pool::new(3), Census::default());
    let members = || (0..100).map(|_| census.member()).collect::<Vec<_>>().into_par_iter();
    for culprit in [0, 57, 99] {
        each_schedule(|s| {
            let checked = members().enumerate().schedule(s).map(|(i, member)| {
                if i == culprit {
                    fail("item");
                }
                (member, census.member())
            });
            assert_eq!(panic_of(|| pool.run(|_| checked.collect::<Vec<_>>())), "item");
            assert_eq!(census.alive(), 0);
        });
    }
    assert_eq!(panic_of(|| members().reduce(|| census.member(), |a, _| (fail("combine"), a).1)), "combine");
    assert_eq!(
        panic_of(|| members().schedule(Schedule::LongestFirst(&|_| (fail("cost"), 0).1)).for_each(drop)),
        "cost"
    );
    members().zip(0..10).for_each(drop);
    drop(members());
    assert_eq!(census.alive(), 0);
}

fn static_schedules_give_the_stated_shares() {
    let blocked = [[0, 1, 2, 3], [4, 5, 6, 7]];
    for (schedule, shares) in
        [(Schedule::Blocked, blocked), (Schedule::Interleaved { grain: 2 }, [[0, 1, 4, 5], [2, 3, 6, 7]])]
    {
        let arrived = AtomicUsize::new(0);
        let thread = |_| {
            arrived.fetch_add(1, SeqCst);
            eventually("both shares have begun", || arrived.load(SeqCst) >= 2);
            std::thread::current().id()
        };
        let threads: Vec<_> =
            Pool::new(2).run(|_| (0..8).into_par_iter().schedule(schedule).map(thread).collect());
        assert!(shares.iter().all(|share| share.iter().all(|&i| threads[i] == threads[share[0]])));
        assert_ne!(threads[0], threads[7]);
    }
}

fn longest_first_starts_with_the_costliest() {
    let (costs, order) = ([3, 9, 1, 7], Mutex::new(Vec::new()));
    let note = |&cost| order.lock().unwrap().push(cost);
    Pool::new(1).run(|_| costs.par_iter().schedule(Schedule::LongestFirst(&|i| costs[i])).for_each(note));
    assert_eq!(order.into_inner().unwrap(), [9, 7, 3, 1]);
}

fn adjacent_runs_share_one_result() {
    let (pool, census) = (Pool::new(1), Census::default());
    for schedule in [Schedule::Dynamic { grain: 1 }, Schedule::Interleaved { grain: 1 }] {
        let member = |_| {
            assert!(census.alive() <= 2, "{} results are held", census.alive());
            census.member()
        };
        let members = (0..1000).into_par_iter().schedule(schedule).map(member);
        pool.run(|_| drop(members.reduce(|| census.member(), |first, _| first)));
    }
}

fn slices_chunks_and_pairs() {
    let mut values = vec![0_usize; 1003];
    values.par_iter_mut().enumerate().for_each(|(i, value)| *value = i);
    let sums: Vec<usize> = values.par_chunks(10).map(|chunk| chunk.iter().sum()).collect();
    assert_eq!(sums, values.chunks(10).map(|chunk| chunk.iter().sum()).collect::<Vec<usize>>());
    values.par_chunks_mut(10).zip(sums.par_iter()).for_each(|(chunk, &sum)| chunk.fill(sum));
    assert_eq!((values[0], values[1002]), (45, 3003));
    assert_eq!(values.par_chunks(usize::MAX).map(<[_]>::len).collect::<Vec<_>>(), [1003]);
    assert_eq!(panic_of(|| values.par_chunks(0)), "the size of a chunk must not be zero");

    assert_eq!(
        ["1", "x", "y"].par_iter().map(|s| s.parse::<u8>().map_err(|_| *s)).collect::<Result<Vec<_>, _>>(),
        Err("x")
    );
    assert_eq!((0..100).into_par_iter().map(|i| i % 3).collect::<BTreeSet<i32>>().len(), 3);
    assert_eq!(vec![(); 99].into_par_iter().collect::<Vec<()>>().len(), 99);
}

#[expect(clippy::reversed_empty_ranges)]
fn ranges_at_the_ends_of_their_types() {
    assert_eq!(
        (i8::MIN..=i8::MAX).into_par_iter().collect::<Vec<_>>(),
        (i8::MIN..=i8::MAX).collect::<Vec<_>>()
    );
    assert_eq!((u64::MAX - 1..=u64::MAX).into_par_iter().collect::<Vec<_>>(), [u64::MAX - 1, u64::MAX]);
    assert_eq!((5..2).into_par_iter().sum::<i32>(), 0);
    assert_eq!(panic_of(|| (0..=u64::MAX).into_par_iter()), "a parallel loop has at most usize::MAX items");
}
