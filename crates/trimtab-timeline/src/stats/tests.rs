use super::{Messages, Stats};
use crate::{Builder, ContainerId, Endpoint, Extra, Field, Seconds, Trace};

/// Builds lanes from (name, start, end) states, and links from (from, sent, to, received, bytes).
fn trace(lanes: &[&[(&str, f64, f64)]], links: &[(usize, f64, usize, f64, i64)]) -> Trace {
    let mut builder = Builder::new();
    let mut ids = Vec::new();
    for (number, states) in lanes.iter().enumerate() {
        let lane = builder.container(ContainerId::ROOT, "Rank", &format!("r{number}"), Seconds(0.0));
        let track = builder.states(lane, "State");
        for &(name, start, end) in *states {
            builder.state(track, Seconds(start), Seconds(end), name, Extra::NONE);
        }
        ids.push(lane);
    }
    let track = builder.links(ContainerId::ROOT, "Message");
    for &(from, sent, to, received, bytes) in links {
        let end = |lane: usize, time| Endpoint { container: ids[lane], time: Seconds(time) };
        let extra = builder.extra((bytes >= 0).then_some(("size", Field::Int(bytes))));
        builder.link(track, end(from, sent), end(to, received), "m", extra);
    }
    builder.finish()
}

fn late(trace: &Trace) -> Vec<[f64; 2]> {
    Stats::of(trace, vec![]).lanes.iter().map(|lane| [lane.late_sender_s, lane.late_receiver_s]).collect()
}

fn batch_sizes(arrows: impl Iterator<Item = (f64, f64)>) -> Vec<usize> {
    let links: Vec<_> = arrows.map(|(sent, received)| (0, sent, 1, received, 32)).collect();
    Messages::of(&trace(&[&[], &[]], &links)).batches().iter().map(|batch| batch.messages).collect()
}

#[test]
fn nested_time_counts_once_and_imbalance_compares_work() {
    let trace =
        trace(&[&[("solve", 0.0, 10.0), ("MPI_Barrier", 9.0, 10.0)], &[("MPI_Barrier", 3.0, 10.0)]], &[]);
    let stats = Stats::of(&trace, vec![]);
    let calls: Vec<_> =
        stats.calls.iter().map(|call| (call.name, call.count, call.time_s, call.slowest_lane)).collect();
    assert_eq!(calls, [("solve", 1, 9.0, "r0"), ("MPI_Barrier", 2, 8.0, "r1")]);
    assert_eq!(stats.imbalance, Some(0.5));
}

#[test]
fn a_wait_for_two_late_senders_is_charged_to_the_later() {
    let lanes: [&[_]; 3] =
        [&[("MPI_Waitall", 1.0, 8.0)], &[("MPI_Send", 4.0, 5.0)], &[("MPI_Send", 7.0, 7.5)]];
    let trace = trace(&lanes, &[(1, 4.0, 0, 8.0, 10), (2, 7.0, 0, 8.0, 20)]);
    assert_eq!(late(&trace), [[6.0, 0.0], [0.0; 2], [0.0; 2]]);
    let pairs: Vec<_> =
        Stats::of(&trace, vec![]).pairs.iter().map(|p| (p.from, p.bytes, p.late_sender_s)).collect();
    assert_eq!(pairs, [("r1", Some(10), 0.0), ("r2", Some(20), 6.0)]);
}

#[test]
fn a_receiver_is_late_only_while_it_holds_the_sender() {
    let link = [(0, 1.0, 1, 6.0, 8)];
    assert_eq!(late(&trace(&[&[("MPI_Ssend", 1.0, 6.0)], &[("MPI_Recv", 5.0, 6.0)]], &link))[0], [0.0, 4.0]);
    assert_eq!(late(&trace(&[&[("MPI_Send", 1.0, 2.0)], &[("MPI_Recv", 5.0, 6.0)]], &link))[0], [0.0, 0.0]);
}

#[test]
fn a_late_sender_is_found_however_the_receiver_waits() {
    let receivers: [(&[_], f64); 7] = [
        (&[("MPI_Probe", 1.0, 6.0), ("MPI_Recv", 7.0, 8.0)], 4.0),
        (&[("PMPI_Mprobe", 1.0, 6.0), ("PMPI_Mrecv", 7.0, 8.0)], 4.0),
        (&[("MPI_Test", 1.0, 6.0), ("MPI_Test", 7.0, 8.0)], 4.0),
        (
            &[
                ("MPI_Test", 1.0, 5.5),
                ("MPI_Iprobe", 5.5, 6.0),
                ("MPI_Irecv", 6.0, 7.0),
                ("MPI_Wait", 7.0, 8.0),
            ],
            4.0,
        ),
        // What lies between polls is work.
        (&[("MPI_Test", 1.0, 2.0), ("MPI_Test", 3.0, 4.0), ("MPI_Wait", 6.0, 8.0)], 2.0),
        // These wait for something else.
        (&[("MPI_Barrier", 1.0, 6.0), ("MPI_Recv", 7.0, 8.0)], 0.0),
        (&[("MPI_Test", 1.0, 6.0), ("MPI_Recv", 7.0, 8.0)], 0.0),
    ];
    for (receiver, waited) in receivers {
        let trace = trace(&[&[("MPI_Send", 5.0, 5.25)], receiver], &[(0, 5.0, 1, 8.0, 8)]);
        assert_eq!(late(&trace), [[0.0; 2], [waited, 0.0]], "{receiver:?}");
    }
}

#[test]
fn a_late_receiver_is_found_however_the_sender_waits() {
    let senders: [(&[_], f64); 5] = [
        (&[("MPI_Isend", 1.0, 2.0), ("MPI_Wait", 2.0, 6.0)], 3.0),
        (&[("MPI_Start", 1.0, 2.0), ("MPI_Testall", 2.0, 5.5), ("MPI_Testall", 5.5, 6.0)], 3.0),
        (&[("MPI_Ssend", 1.0, 6.0)], 4.0),
        (&[("MPI_Isend", 1.0, 2.0), ("MPI_Wait", 2.0, 3.0), ("MPI_Barrier", 3.0, 6.0)], 0.0),
        (&[("MPI_Send", 1.0, 2.0), ("MPI_Wait", 2.0, 6.0)], 0.0),
    ];
    let receivers: [&[_]; 2] =
        [&[("MPI_Recv", 5.0, 8.0)], &[("MPI_Irecv", 5.0, 5.5), ("MPI_Wait", 7.0, 8.0)]];
    for (sender, held) in senders {
        for receiver in receivers {
            let trace = trace(&[sender, receiver], &[(0, 1.0, 1, 8.0, 8)]);
            assert_eq!(late(&trace), [[0.0, held], [0.0; 2]], "{sender:?} {receiver:?}");
        }
    }
}

#[test]
fn calls_on_files_are_work() {
    let trace = trace(&[&[("MPI_File_write_all", 0.0, 3.0), ("MPI_Barrier", 3.0, 4.0)]], &[]);
    let lane = &Stats::of(&trace, vec![]).lanes[0];
    assert_eq!((lane.work_s, lane.waiting_s), (3.0, 1.0));
}

#[test]
fn an_exchange_counts_its_wait_once() {
    let lanes: [&[_]; 2] = [&[("MPI_Sendrecv", 1.0, 6.0)], &[("MPI_Sendrecv", 5.0, 6.0)]];
    let late = late(&trace(&lanes, &[(0, 1.0, 1, 6.0, 8), (1, 5.0, 0, 6.0, 8)]));
    assert_eq!(late.iter().flatten().sum::<f64>(), 4.0);
}

#[test]
fn a_missing_size_is_not_a_zero() {
    let trace = trace(&[&[], &[]], &[(0, 1.0, 1, 2.0, 8), (0, 3.0, 1, 4.0, -1)]);
    assert_eq!(Stats::of(&trace, vec![]).pairs[0].bytes, None);
}

#[test]
fn bursts_of_arrivals_are_batches_and_steady_traffic_is_not() {
    let steps = || (0..12).map(f64::from);
    let bursts = steps().map(|step| (step, 100.0 * (1.0 + (step / 5.0).floor()) + step / 10.0));
    assert_eq!(batch_sizes(bursts), [5, 5, 2]);
    assert_eq!(batch_sizes(steps().map(|step| (step * 2.0, step * 2.0 + 1.0))), [1; 12], "ping-pong");
    assert_eq!(batch_sizes(steps().map(|step| (step, 100.0 * (step + 1.0)))), [1; 12], "a slow link");
}

#[test]
fn names_cannot_drive_the_terminal() {
    let text = Stats::of(&trace(&[&[("a\u{1b}[2Jb", 0.0, 1.0)]], &[]), vec![]).to_string();
    assert!(text.contains("a\u{fffd}[2Jb") && !text.contains('\u{1b}'));
}

#[test]
fn csv_has_the_keys_of_json_and_names_stay_text() {
    fn check(rows: &[impl super::Row]) {
        let mut text = Vec::new();
        super::write_csv(rows, &mut text).unwrap();
        let mut csv = csv::Reader::from_reader(&text[..]);
        let header = csv.headers().unwrap().clone();
        let (row, json) = (csv.records().next().unwrap().unwrap(), serde_json::to_value(&rows[0]).unwrap());
        for (column, cell) in header.iter().zip(&row) {
            match &json.as_object().unwrap()[column] {
                serde_json::Value::String(_) => assert_eq!(cell, "'=1,2"),
                other => assert_eq!(cell.parse().ok(), other.as_f64(), "{column}"),
            }
        }
    }
    let mut builder = Builder::new();
    let container = builder.container(ContainerId::ROOT, "Rank", "=1,2", Seconds(0.0));
    let track = builder.links(ContainerId::ROOT, "Message");
    let [from, to] = [2.0, 5.0].map(|time| Endpoint { container, time: Seconds(time) });
    builder.link(track, from, to, "m", Extra::NONE);
    let trace = builder.finish();
    check(&Messages::of(&trace).batches());
    check(&Messages::of(&trace).in_order_sent());
}
