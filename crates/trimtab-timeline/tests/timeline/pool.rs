use std::sync::Barrier;

use trimtab_pool::Pool;

use super::{assert_warns, lines, load_as, states};

const SAMPLE: &str = "trimtab-pool-events 1\n0 1 asleep\n0 0 busy\n1000000000 1 steal 0\n\
                      1500000000 1 busy\n2000000000 0 searching\n3000000000 end\n";

#[test]
fn a_real_recording_has_a_lane_per_worker_and_an_arrow_per_steal() {
    let (pool, both) = (Pool::new(2), Barrier::new(2));
    pool.start_recording();
    let meet = |worker: &trimtab_pool::Worker| (both.wait(), worker.index()).1;
    let (victim, thief) = pool.run(|worker| worker.join(meet, meet));
    let mut file = Vec::new();
    pool.stop_recording().write_to(&mut file).unwrap();

    let trace = load_as("events", file).unwrap();
    assert_warns(&trace, &[]);
    assert_eq!(trace.states().len(), 2);
    let [steal] = &trace.links()[0].items[..] else { panic!("there was one steal") };
    let ends = [steal.from, steal.to].map(|lane| trace.container_name(lane).to_owned());
    assert_eq!(ends, [victim, thief].map(|index| format!("worker {index}")));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = load_as("events", SAMPLE).unwrap();
    assert_eq!(states(&clean), "busy 0-2/0, searching 2-3/0");
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', " \r\n\r\n").replace(' ', "\t"));
    for text in [windows.as_str(), SAMPLE.trim_end()] {
        let trace = load_as("events", text).unwrap();
        assert_warns(&trace, &[]);
        assert_eq!(lines(&trace, "", 9), lines(&clean, "", 9));
    }
}

#[test]
fn a_file_that_is_cut_anywhere_loads_with_a_warning() {
    for length in "trimtab-pool-events 1".len()..SAMPLE.len() - 1 {
        assert_warns(&load_as("events", &SAMPLE[..length]).unwrap(), &["may be cut off"]);
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    let long = " ".repeat(5000);
    let faults = [
        ("events 1", "events 2", ":1: this trimtab reads \"trimtab-pool-events 1\""),
        ("asleep", "dozing", ":2: expected TIME WORKER"),
        ("asleep", &long, ":2: a line may have at most"),
        ("steal 0", "steal 70000", ":4: \"70000\" is not a worker's number"),
        ("1500000000", "1.5", ":5: \"1.5\" is not a whole number"),
        ("1500000000", "5", ":5: this event is earlier"),
        ("end\n", "end\n4000000000 0 busy\n", ":8: the recording has ended"),
    ];
    for (good, bad, message) in faults {
        let error = load_as("events", SAMPLE.replace(good, bad)).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
