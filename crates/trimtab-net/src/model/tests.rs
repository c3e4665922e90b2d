//! Fits of made-up measurements whose truth is known.

use std::path::Path;

use super::Operation::{Isend, Pingpong, Recv, Send, Stream};
use super::*;

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "found {found:e}, expected {expected:e}");
}

/// Measurements without noise: 1 GB/s and 10 µs one way. A send of 64 KiB or more lasts as long as its transfer.
pub fn ideal() -> Samples {
    let mut samples = Samples::default();
    for bytes in (0..=22).map(|power| 1u64 << power) {
        let on_link_s = bytes as f64 * 1e-9;
        samples.add(Pingpong, bytes, 2.0 * (10e-6 + on_link_s));
        samples.add(Send, bytes, if bytes < 65536 { 1e-6 } else { on_link_s });
        samples.add(Isend, bytes, 0.5e-6);
        samples.add(Recv, bytes, 1e-6);
        samples.add(Stream, bytes, if bytes < 2048 { 2e-6 } else { on_link_s });
    }
    samples
}

/// Receives at 200 sizes from 1 byte to 1 MB, whose cost is `truth` times what `noise` draws.
fn noisy(truth: impl Fn(f64) -> f64, noise: impl Fn(&mut fastrand::Rng) -> f64) -> Model {
    let (mut samples, mut random) = (Samples::default(), fastrand::Rng::with_seed(7));
    for bytes in (0..200).map(|step| 10f64.powf(f64::from(step) * 0.03).round()) {
        (0..30).for_each(|_| samples.add(Recv, bytes as u64, truth(bytes) * noise(&mut random)));
    }
    fit(&samples).unwrap()
}

fn jitter(random: &mut fastrand::Rng) -> f64 {
    0.95 + 0.1 * random.f64()
}

fn parse(text: &str) -> Result<Samples, Error> {
    let mut samples = Samples::default();
    read::rows(Path::new("x.csv"), text.as_bytes(), &mut samples).map(|()| samples)
}

#[test]
fn regimes_are_found_in_spite_of_outliers() {
    let truth = |bytes: f64| match bytes as u64 {
        ..1500 => 2e-6 + bytes * 1e-10,
        1500..65536 => 5e-6 + bytes * 3e-10,
        _ => 60e-6 + bytes * 1e-9,
    };
    let model = noisy(truth, |random| if random.u8(..20) == 0 { 50.0 } else { jitter(random) });
    let starts: Vec<u64> = model.regimes.iter().map(|regime| regime.from_bytes).collect();
    assert!(matches!(starts[..], [0, 1400..1600, 65536]), "{starts:?}");
    for bytes in [3, 1000, 2000, 60_000, 70_000, 5_000_000] {
        assert_near(model.predict(Recv, bytes).unwrap().median_s, truth(bytes as f64), 0.02);
    }
}

#[test]
fn one_line_is_one_regime_and_a_staircase_at_most_eight() {
    assert_eq!(noisy(|bytes| 1e-6 + bytes * 1e-9, jitter).regimes.len(), 1);
    assert_eq!(noisy(|bytes| 1e-6 * bytes.log2().floor().exp2(), jitter).regimes.len(), MAX_REGIMES);
}

#[test]
fn latency_and_bandwidth_are_recovered() {
    let model = fit(&ideal()).unwrap();
    assert_near(model.regimes[0].latency_s.unwrap(), 10e-6, 1e-3);
    assert_near(model.regime(1 << 20).unwrap().bandwidth_bytes_per_s.unwrap(), 1e9, 1e-3);
    assert_near(model.bandwidth_bytes_per_s.unwrap(), 1e9, 1e-3);
}

#[test]
fn every_regime_has_a_latency() {
    // Overheads outlast the trip, and a shaper lets the first 4,000 bytes through at once.
    let mut samples = Samples::default();
    for bytes in (0..80).map(|step| (f64::from(step) / 4.0).exp2() as u64) {
        samples.add(Pingpong, bytes, 2.0 * (10e-6 + bytes.saturating_sub(4000) as f64 * 80e-9));
        samples.add(Send, bytes, 9e-6);
        samples.add(Recv, bytes, 4e-6);
    }
    let regimes = fit(&samples).unwrap().regimes;
    assert!(regimes.len() > 1);
    regimes.iter().for_each(|regime| assert_near(regime.latency_s.unwrap(), 10e-6, 0.01));
}

#[test]
fn noise_shows_its_modes_and_its_tail() {
    let noise = |model: Model| model.cost(Recv, 100).unwrap().noise.clone();
    assert_eq!(noise(noisy(|_| 1e-6, jitter)).modes.len(), 1);

    let modes =
        noise(noisy(|_| 1e-6, |random| jitter(random) * if random.u8(..5) == 0 { 2.0 } else { 1.0 })).modes;
    assert_eq!(modes.len(), 2);
    assert_near(modes[1].factor, 2.0, 0.03);
    assert_near(modes[1].share, 0.2, 0.1);

    let pareto = noisy(|_| 1e-6, |random| (1.0 - random.f64()).powf(-1.0 / 1.5));
    assert_near(pareto.predict(Recv, 100).unwrap().p99_s, 1e-6 * 100f64.powf(1.0 / 1.5), 0.25);
    assert_near(noise(pareto).tail_index.unwrap(), 1.5, 0.2);
}

#[test]
fn batches_are_told_from_stray_slow_sends() {
    let bursts = |cost: fn(u32) -> f64| Batching::fit(&vec![(0..60).map(cost).collect(); 5]).unwrap();
    let batched = bursts(|place| if place % 10 == 0 { 8e-6 } else { 0.5e-6 });
    assert_eq!(
        batched,
        Batching {
            found: true,
            append_s: 0.5e-6,
            flush_s: 8e-6,
            mean_messages: 10.0,
            sizes: vec![(10, 1.0)]
        }
    );
    assert!(!bursts(|place| if place % 10 == 5 { 80e-6 } else { 5e-6 }).found);
}

#[test]
fn a_wake_up_costs_what_the_flattest_trips_do_not() {
    // The second send overlaps the whole trip.
    for send_s in [1e-6, 20e-6] {
        let mut samples = Samples::default();
        for round in 0..100 {
            samples.add(Send, 8, send_s);
            samples.add(Recv, 8, 0.2e-6);
            samples.add(Pingpong, 8, 2.0 * (4e-6 + if round < 10 { 0.2e-6 } else { 7e-6 }));
        }
        let costs = fit(&samples).unwrap().receive;
        assert_near(costs.waiting.unwrap().median_s, 0.2e-6, 1e-6);
        assert_near(costs.woken.unwrap().median_s, 7e-6, 1e-6);
    }
}

#[test]
fn only_a_real_slowdown_is_a_disturbance() {
    let (mut samples, mut random) = (ideal(), fastrand::Rng::with_seed(1));
    let mut draw = |seconds: f64| (0..40).map(|_| seconds * jitter(&mut random)).collect();
    (samples.pings.alone_s, samples.pings.loaded_s) = (draw(20e-6), draw(900e-6));
    (samples.flows.alone_s, samples.flows.loaded_s) = (draw(1e-3), draw(1.02e-3));
    let found = fit(&samples).unwrap().disturbance.unwrap();
    assert!(found.small_by_large.unwrap().disturbed);
    assert!(!found.large_by_small.unwrap().disturbed);
}

#[test]
fn a_receive_after_a_send_completes_a_ping_pong() {
    let samples =
        parse("MPI_Send,8,0,1\nMPI_Recv,8,0,2\nMPI_Recv,8,0,5\nMPI_Ssend,8,0,1\nMPI_Recv,8,0,9\n").unwrap();
    let seconds = |operation| samples.of(operation).iter().map(|it| it.seconds).collect::<Vec<_>>();
    assert_eq!([Send, Pingpong, Recv].map(seconds), [[1.0], [3.0], [5.0]]);
    assert_eq!(samples.warnings, ["x.csv: left out the rows of MPI_Ssend"]);
}

#[test]
fn files_as_people_save_them_read_alike() {
    let clean = parse("MPI_Recv,8,0.5,1.5e-6\nMPI_Isend,16,0.6,2e-6\n").unwrap();
    for text in [
        "op,bytes,start_s,duration_s\r\nMPI_Recv,8,0.5,1.5e-6\r\n\r\nMPI_Isend,16,0.6,2e-6",
        "Run 3;;;\n\"MPI_Recv\";8;0,5;1,5E-06;\nmpi_isend; 16.0 ;0,6;0,000002;\n;;;\n",
        "recv\t8\t0.5\t1.5e-6\r# pause\risend\t16\t0.6\t2e-6\r",
    ] {
        assert_eq!(parse(text).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_header_gives_the_columns_and_their_units() {
    let clean = parse("MPI_Recv,2048,0,0.25\n").unwrap();
    for text in [
        "op,bytes,duration_s,start_s\nMPI_Recv,2048,0.25,7",
        "op,bytes,start_us,duration_us\nMPI_Recv,2048,7,250000",
        "# op,bytes,start_s,duration_ns\nMPI_Recv,2048,7,2.5e8",
        "Run 3\nStart time;Time (ms);Size [KiB];Operation\n7;250,0;2;recv",
        ",func,msg_size,note,durationMs\n0,MPI_Recv,2048,\"one, two\",250",
        "op\tsize\tstart\tduration\n\tB\ts\tµs\nMPI_Recv\t2048\t7\t250000",
        "op,bytes,start_s,duration_us\nop,bytes,start,duration\nMPI_Recv,2048,7,0.25",
    ] {
        assert_eq!(parse(text).unwrap(), clean, "{text}");
    }
}

#[test]
fn sorted_ping_pongs_give_a_warning() {
    let samples = parse("MPI_Recv,8,1,2\nMPI_Recv,9,3,2\nMPI_Send,8,0,1\nMPI_Send,9,2,1\n").unwrap();
    assert!(samples.warnings[0].contains("2 sends are not followed"), "{:?}", samples.warnings);
}

#[test]
fn bad_rows_are_named() {
    for (text, cause) in [
        ("op,bytes,start,duration_cycles\nMPI_Recv,8,0,1", "the unit of \"duration_cycles\""),
        ("op,bytes,duration_s,duration_ms\nMPI_Recv,8,0,1", "could be meant"),
        ("Aufruf;Größe;Beginn;Dauer (ms)\nMPI_Recv;8;0;1", "does not name the columns"),
        ("op,bytes,duration\nMPI_Recv,8,0,1", "the header has 3 fields"),
        ("MPI_Recv;1.000;0;1", "the size \"1.000\""),
        ("MPI_Recv,8,0,\"1,250\"", "the duration \"1,250\""),
        ("", "no measurements"),
        ("MPI_Recv,8,0,1\nMPI_Recv,8,0", "line 2: expected op,bytes"),
        ("MPI_Recv,-8,0,1", "the size \"-8\""),
        ("MPI_Recv,8,0,NaN", "the duration \"NaN\""),
        ("# trimtab calibration, version 2\n", "version 2"),
        (&"x".repeat(100_000), "64 KiB a line"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn any_measurements_give_a_model_that_loads_again() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..60 {
        let mut samples = Samples::default();
        for _ in 0..random.usize(1..60) {
            let (operation, shift) = ([Send, Isend, Recv, Pingpong][random.usize(..4)], random.u32(14..64));
            samples.add(operation, random.u64(..) >> shift, 10f64.powf(random.f64() * 14.0 - 11.0));
        }
        let model = fit(&samples).unwrap();
        assert_eq!(Model::parse(&serde_json::to_vec(&model).unwrap()).as_ref(), Ok(&model));
        let exports = report::html(&model, &samples, "") + &simgrid::platform(&model).unwrap_or_default();
        assert!(!exports.contains("NaN"));
    }
}

#[test]
fn other_versions_and_damaged_models_are_refused() {
    let text = serde_json::to_string(&fit(&ideal()).unwrap()).unwrap();
    let refusal = |from, to| Model::parse(text.replacen(from, to, 1).as_bytes()).unwrap_err();
    assert!(refusal("\"version\":1", "\"version\":2").contains("version 2"));
    assert!(refusal("\"from_bytes\":0", "\"from_bytes\":9").contains("start at 0"));
    assert!(refusal("\"least_s\":", "\"least_s\":-").contains("negative"));
}

#[test]
fn the_report_keeps_a_file_name_as_text() {
    let page = report::html(&fit(&ideal()).unwrap(), &ideal(), "<script>.csv");
    assert!(page.contains("&lt;script&gt;.csv") && !page.contains("<script"));
    assert_eq!(page.matches("<svg").count(), 5);
}
