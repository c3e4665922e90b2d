//! Simulations on an ideal network, whose answers can be worked out by hand.

use std::convert::Infallible;
use std::time::Duration;

use super::flows::Flows;
use super::*;
use crate::model::tests::{assert_near, ideal};
use crate::model::{Batching, Model, Samples, fit};
use crate::op::Action::{self, Barrier, Compute, Irecv, Isend, Multicast, Recv, Reduce, Send, Wait};
use crate::op::{Group, Message, Op};

const MB: u64 = 1_000_000;

fn with(peer: Task, bytes: u64) -> Message {
    Message { peer, bytes, tag: 0 }
}

fn run(model: &Model, tasks: &[Vec<Action>], settings: Settings) -> Result<Outcome, Error> {
    let ops = |actions: &Vec<Action>| {
        (1..).zip(actions.clone()).map(|(line, action)| Ok::<_, Infallible>(Op { line, action }))
    };
    program(model, tasks.iter().map(ops), settings)
}

fn on_hosts(hosts: u32, tasks: &[Vec<Action>]) -> Outcome {
    let settings = Settings { hosts: NonZeroU32::new(hosts), draw_timeline: true, noise_seed: None };
    run(&fit(&ideal()).unwrap(), tasks, settings).unwrap()
}

fn own_hosts(tasks: &[Vec<Action>]) -> Outcome {
    on_hosts(0, tasks)
}

fn ping_pongs(bytes: u64, rounds: usize) -> [Vec<Action>; 2] {
    let repeat = |round: [Action; 2]| vec![round; rounds].concat();
    [
        repeat([Send(with(1, bytes)), Recv(with(1, bytes))]),
        repeat([Recv(with(0, bytes)), Send(with(0, bytes))]),
    ]
}

fn train(bytes: u64, count: usize) -> [Vec<Action>; 2] {
    [vec![Send(with(1, bytes)); count], vec![Recv(with(0, bytes)); count]]
}

#[test]
fn a_ping_pong_takes_what_the_model_predicts() {
    for bytes in [0, 1000, 30_000, MB] {
        assert_near(
            own_hosts(&ping_pongs(bytes, 10)).predicted_s,
            20.0 * (10e-6 + bytes as f64 * 1e-9),
            1e-3,
        );
    }
}

#[test]
fn a_train_moves_at_the_pace_of_its_gap() {
    assert_near(own_hosts(&train(1, 101)).predicted_s, 10e-6 + 100.0 * 2e-6, 1e-3);
    assert_near(own_hosts(&train(32_000, 100)).predicted_s, 10e-6 + 100.0 * 32e-6, 1e-3);
    assert_near(own_hosts(&train(MB, 10)).predicted_s, 10e-6 + 10e-3, 1e-3);
}

/// Sends of 32 bytes with a pause after each.
fn paused_train(model: &Model, pause: Duration) -> Outcome {
    let sender = vec![[Send(with(1, 32)), Compute(pause)]; 200].concat();
    let settings = Settings { draw_timeline: true, ..Settings::default() };
    run(model, &[sender, vec![Recv(with(0, 32)); 200]], settings).unwrap()
}

fn ideal_with(operation: crate::model::Operation, seconds: f64) -> Model {
    let mut samples = ideal();
    samples.costs.get_mut(&operation).unwrap().iter_mut().for_each(|it| it.seconds = it.seconds.max(seconds));
    fit(&samples).unwrap()
}

#[test]
fn a_short_pause_in_a_train_costs_only_itself() {
    // As over loopback, where a lone send lasts until its message has arrived.
    let model = ideal_with(crate::model::Operation::Send, 12e-6);
    let [plain, paused] = [0, 1].map(|micros| paused_train(&model, Duration::from_micros(micros)));
    assert_near(paused.predicted_s - plain.predicted_s, 200.0 * 1e-6, 0.02);
    let replayed = replay(&model, &paused.timeline.unwrap(), Settings::default()).unwrap();
    assert_near(replayed.predicted_s, paused.predicted_s, 0.01);
    assert_near(paused_train(&model, Duration::from_micros(90)).predicted_s, 200.0 * 100e-6, 0.01);
}

#[test]
fn pauses_do_not_get_a_train_past_a_slow_link() {
    let model = ideal_with(crate::model::Operation::Stream, 80e-6);
    for micros in [0, 15, 60] {
        assert_near(
            paused_train(&model, Duration::from_micros(micros)).predicted_s,
            10e-6 + 199.0 * 80e-6,
            0.01,
        );
    }
}

#[test]
fn a_batching_sender_pays_one_flush_a_batch() {
    let mut model = fit(&ideal()).unwrap();
    model.batching = Some(Batching {
        found: true,
        append_s: 0.1e-6,
        flush_s: 1e-6,
        mean_messages: 10.0,
        sizes: vec![(10, 1.0)],
    });
    let outcome = run(&model, &train(8, 100), Settings::default()).unwrap();
    assert_near(outcome.task_end_s[0], 10.0 * 1e-6 + 90.0 * 0.1e-6, 1e-3);
}

#[test]
fn links_are_shared_max_min_fairly() {
    // Three flows into task 0 get a third each. That leaves two thirds of task 1's link for its flow to task 4.
    let outcome = own_hosts(&[
        vec![Irecv(with(1, 10 * MB)), Irecv(with(2, 10 * MB)), Irecv(with(3, 10 * MB)), Wait],
        vec![Isend(with(0, 10 * MB)), Isend(with(4, 10 * MB)), Wait],
        vec![Send(with(0, 10 * MB))],
        vec![Send(with(0, 10 * MB))],
        vec![Recv(with(1, 10 * MB))],
    ]);
    assert_near(outcome.task_end_s[0], 30e-3, 1e-3);
    assert_near(outcome.task_end_s[4], 15e-3, 1e-3);
}

#[test]
fn tasks_on_one_host_share_its_link_until_one_is_done() {
    let tasks = [
        vec![Send(with(1, 10 * MB))],
        vec![Recv(with(0, 0))],
        vec![Send(with(3, 30 * MB))],
        vec![Recv(with(2, 0))],
    ];
    assert_near(own_hosts(&tasks).predicted_s, 30e-3, 1e-3);
    let shared = on_hosts(2, &tasks);
    assert_near(shared.task_end_s[1], 20e-3, 1e-3);
    assert_near(shared.task_end_s[3], 40e-3, 1e-3);
}

#[test]
fn small_messages_queue_behind_a_flow_if_that_was_measured() {
    let mut samples = ideal();
    (samples.pings.alone_s, samples.pings.loaded_s) = (vec![20e-6; 20], vec![520e-6; 20]);
    let [mut ping, pong] = ping_pongs(0, 10);
    ping.insert(0, Compute(Duration::from_millis(1)));
    let tasks = [ping, pong, vec![Send(with(3, 100 * MB))], vec![Recv(with(2, 0))]];
    let settings = Settings { hosts: NonZeroU32::new(2), ..Settings::default() };
    assert_near(
        run(&fit(&samples).unwrap(), &tasks, settings).unwrap().task_end_s[0],
        1e-3 + 10.0 * 520e-6,
        1e-3,
    );
}

#[test]
fn a_small_message_does_not_overtake_a_large_one() {
    let small = |peer| Message { peer, bytes: 8, tag: 1 };
    let outcome = own_hosts(&[vec![Isend(with(1, MB)), Send(small(1)), Wait], vec![Recv(small(0))]]);
    assert_near(outcome.task_end_s[1], 1e-3 + 12e-6, 1e-3);
    assert_eq!(outcome.warnings, ["messages that are never received: 1"]);
}

#[test]
fn collectives_reach_everyone_with_the_fewest_messages() {
    let group = |tasks: &[Task]| Group::from(tasks);
    let all = group(&[0, 1, 2, 3, 4, 5, 6]);
    for (action, messages) in [
        (Barrier(all.clone()), 21),
        (Multicast { root: 3, group: all.clone(), bytes: MB, tag: 0 }, 6),
        (Reduce { senders: all.clone(), receivers: all, bytes: 8, tag: 0 }, 12),
        (Reduce { senders: group(&[0, 2, 5]), receivers: group(&[1, 2, 6]), bytes: 8, tag: 0 }, 5),
    ] {
        let outcome = own_hosts(&vec![vec![action]; 7]);
        assert_eq!((outcome.messages, outcome.warnings), (messages, vec![]));
    }
    assert_near(own_hosts(&vec![vec![Barrier(group(&[0, 1, 2, 3]))]; 4]).predicted_s, 20e-6, 1e-3);
}

#[test]
fn a_deadlock_says_who_waits_for_whom() {
    let tasks = [vec![Recv(with(1, 8))], vec![Irecv(with(0, 8)), Wait]];
    let error = run(&fit(&ideal()).unwrap(), &tasks, Settings::default()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "deadlock: task 0 waits for task 1 on line 1; task 1 waits for task 0 on line 2"
    );
}

#[test]
fn a_replayed_timeline_keeps_its_computing_and_takes_the_new_network() {
    let mut tasks = ping_pongs(MB, 5);
    tasks[1].insert(1, Compute(Duration::from_millis(7)));
    let recorded = own_hosts(&tasks).timeline.unwrap();
    let mut slower = ideal();
    slower.costs.values_mut().flatten().for_each(|sample| sample.seconds *= 2.0);
    let replayed = replay(&fit(&slower).unwrap(), &recorded, Settings::default()).unwrap();
    assert_near(replayed.recorded_s.unwrap(), 7e-3 + 10.1e-3, 1e-3);
    assert_near(replayed.predicted_s, 7e-3 + 20.2e-3, 1e-3);
}

#[test]
fn a_fit_to_a_timeline_finds_the_network_that_made_it() {
    let parts = (0..21).map(|power| ping_pongs(1 << power, 3));
    let tasks = parts.fold([vec![], vec![]], |[a, b], [c, d]| [[a, c].concat(), [b, d].concat()]);
    let mut samples = Samples::default();
    assert_eq!(crate::model::recorded::add(&own_hosts(&tasks).timeline.unwrap(), &mut samples), 126);
    let model = fit(&samples).unwrap();
    assert_near(model.bandwidth_bytes_per_s.unwrap(), 1e9, 1e-3);
    assert_near(model.median_s(crate::model::Operation::Pingpong, 8).unwrap(), 20e-6, 1e-2);
}

#[test]
fn noise_follows_its_seed() {
    let mut samples = ideal();
    for bytes in 1..200 {
        (1..=3).for_each(|times| {
            samples.add(crate::model::Operation::Pingpong, bytes, 10e-6 * f64::from(times))
        });
    }
    let model = fit(&samples).unwrap();
    let time = |noise_seed| {
        run(&model, &ping_pongs(8, 50), Settings { noise_seed, ..Settings::default() }).unwrap().predicted_s
    };
    assert_eq!(time(Some(1)), time(Some(1)));
    assert_ne!(time(Some(1)), time(Some(2)));
}

#[test]
fn a_crowded_link_stays_full_when_shares_are_updated_in_groups() {
    let (mut flows, count) = (Flows::new(3001), 3000);
    (1..=count).for_each(|flow| flows.start(0.0, [flow, 0], f64::from(flow), flow));
    let mut now_s = 0.0;
    while let Some(end_s) = {
        flows.settle(now_s);
        flows.next_end_s()
    } {
        now_s = end_s;
        flows.end_next();
    }
    assert!(flows.was_approximate);
    assert_near(now_s, f64::from(count * (count + 1) / 2), 0.05);
}
