use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use trimtab_pool::{Graph, Pool};

use crate::support::*;

trials![
    random_graphs_respect_their_edges,
    the_critical_path_goes_first,
    ready_tasks_reach_every_worker,
    a_cycle_is_named_and_nothing_runs,
    a_panic_stops_what_depends_on_it,
];

pub fn run_random_graph(random: &mut fastrand::Rng) {
    let size = random.usize(0..200);
    let needs: Vec<Vec<usize>> =
        (0..size).map(|i| (0..random.usize(0..=i.min(3))).map(|_| random.usize(0..i)).collect()).collect();
    let runs = &counters(size);
    let (mut graph, mut ids) = (Graph::new(), Vec::new());
    for (i, needs) in needs.iter().enumerate() {
        ids.push(graph.add(i.to_string(), random.u64(0..9), move || {
            let round = runs[i].load(SeqCst) + 1;
            assert!(needs.iter().all(|&need| runs[need].load(SeqCst) == round));
            runs[i].fetch_add(1, SeqCst);
        }));
        needs.iter().for_each(|&need| graph.order(ids[need], ids[i]));
    }
    for round in 1..=2 {
        graph.run().unwrap();
        assert!(all_are(runs, round));
    }
}

fn random_graphs_respect_their_edges() {
    let mut random = fastrand::Rng::with_seed(1);
    for workers in [1, 2, 8] {
        Pool::new(workers).run(|_| (0..40).for_each(|_| run_random_graph(&mut random)));
    }
}

fn the_critical_path_goes_first() {
    let order = &Mutex::new(String::new());
    let mut graph = Graph::new();
    let [_, b, c, d, _] = [("a", 5), ("b", 1), ("c", 9), ("d", 2), ("e", 7)]
        .map(|(name, cost)| graph.add(name, cost, move || order.lock().unwrap().push_str(name)));
    graph.order(b, c);
    graph.order(c, d);
    Pool::new(1).run(|_| graph.run()).unwrap();
    assert_eq!(*order.lock().unwrap(), "bcead");
}

fn ready_tasks_reach_every_worker() {
    let (arrived, mut graph) = (AtomicUsize::new(0), Graph::new());
    let source = graph.add("source", 1, || ());
    for _ in 0..6 {
        let task = graph.add("meet", 1, || {
            arrived.fetch_add(1, SeqCst);
            eventually("six tasks run at once", || arrived.load(SeqCst) == 6);
        });
        graph.order(source, task);
    }
    Pool::new(6).run(|_| graph.run()).unwrap();
}

fn a_cycle_is_named_and_nothing_runs() {
    let mut graph = Graph::new();
    let [after, link, before, test, build] =
        ["after", "link", "before", "test", "build"].map(|name| graph.add(name, 1, || unreachable!()));
    for (first, second) in [(before, build), (build, link), (link, test), (test, build), (test, after)] {
        graph.order(first, second);
    }
    assert_eq!(graph.run().unwrap_err().to_string(), "the tasks form a cycle: link -> test -> build -> link");

    let mut graph = Graph::new();
    let only = graph.add("only", 1, || ());
    graph.run().unwrap();
    graph.order(only, only);
    assert_eq!(graph.run().unwrap_err().names(), ["only"]);
    assert_eq!(panic_of(|| graph.order(only, build)), "the task belongs to another graph");
}

fn a_panic_stops_what_depends_on_it() {
    let (ran, mut fails) = (Flag::default(), true);
    let mut graph = Graph::new();
    let first = graph.add("first", 1, || fail_if(std::mem::take(&mut fails), "task"));
    let second = graph.add("second", 1, || ran.raise());
    graph.order(first, second);
    assert_eq!(panic_of(|| graph.run()), "task");
    assert!(!ran.is_raised());
    graph.run().unwrap();
    assert!(ran.is_raised());
}
