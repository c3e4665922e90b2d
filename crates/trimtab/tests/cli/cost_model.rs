//! `trimtab net fit`, `predict` and `simulate`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::cost_model::{CLUSTERS, calibration, fit, held_out_error, predict, simgrid_error};
use testkit::{Need, Trial, run, trial};

use crate::trimtab;

fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_trimtab"))
}

/// Ping-pongs at 1 GB/s, whose trip takes 10 µs one way, and from 64 KiB on `switch_s` more.
fn ping_pongs(folder: &Path, switch_s: f64) -> PathBuf {
    let rows = (0..=20).map(|power| {
        let bytes = 1u32 << power;
        let trip_s = 2.0 * (10e-6 + f64::from(bytes) * 1e-9 + if bytes >= 65536 { switch_s } else { 0.0 });
        format!("MPI_Send,{bytes},0,1e-6\nMPI_Recv,{bytes},0,{}\n", trip_s - 1e-6)
    });
    let path = folder.join("trips.csv");
    fs::write(&path, rows.collect::<String>()).unwrap();
    path
}

fn compressed_files_give_the_same_predictions() {
    let folder = tempfile::tempdir().unwrap();
    let (plain, model) = (ping_pongs(folder.path(), 0.0), folder.path().join("model.json"));
    for tool in ["gzip", "xz"] {
        run(Command::new(tool).arg("-k").arg(&plain)).succeeded();
    }
    for file in [plain.with_added_extension("gz"), plain.with_added_extension("xz"), plain] {
        run(&mut fit(binary(), &[file], &model)).succeeded();
        assert!((predict(binary(), &model, "pingpong", &[5000])[0] - 30e-6).abs() < 1e-9);
    }
    let printed = run(trimtab().args(["net", "predict"]).arg(&model).args(["5kB", "1GiB"])).succeeded();
    assert!(printed.stdout.contains("30 µs") && printed.stderr.contains("extrapolated"), "{printed:?}");
}

fn mistakes_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (files, model) = ([ping_pongs(folder.path(), 0.0)], folder.path().join("model.json"));
    run(&mut fit(binary(), &files, &files[0])).refused("is an input");
    run(&mut fit(binary(), &files, &model)).succeeded();
    run(trimtab().args(["net", "predict", "--op", "isend"]).arg(&model).arg("8"))
        .refused("measurements of isend");
    run(trimtab().args(["net", "predict"]).arg(&files[0]).arg("8")).refused("not a model");
    run(trimtab().args(["net", "simulate"]).arg(&model).args(["burst", "--", "--reps=1E12"]))
        .refused("more than 100000000 operations");
    run(trimtab().args(["net", "predict"]).arg(&model).arg("1.5")).refused("whole number");
}

fn a_trace_is_replayed() {
    use trimtab_timeline::{Builder, ContainerId, Endpoint, Field, Seconds, paje};
    let folder = tempfile::tempdir().unwrap();
    let [model, recorded, predicted] =
        ["model.json", "a.paje", "b.paje"].map(|name| folder.path().join(name));
    run(&mut fit(binary(), &[ping_pongs(folder.path(), 0.0)], &model)).succeeded();
    let mut builder = Builder::new();
    let [from, to] = ["a", "b"].map(|name| builder.container(ContainerId::ROOT, "Rank", name, Seconds(0.0)));
    let (links, size) =
        (builder.links(ContainerId::ROOT, "Message"), builder.extra([("Size", Field::Int(990_000))]));
    let calls = builder.states(to, "MPI call");
    builder.state(calls, Seconds(0.0), Seconds(2.0), "MPI_Recv", size);
    let end = |container, time| Endpoint { container, time: Seconds(time) };
    builder.link(links, end(from, 0.0), end(to, 2.0), "message", size);
    paje::write(&builder.finish(), fs::File::create(&recorded).unwrap()).unwrap();

    let ran =
        run(trimtab().args(["net", "simulate"]).args([&model, &recorded]).arg("--trace").arg(&predicted));
    assert_eq!(
        ran.succeeded().stdout,
        "Predicted: 1 ms for 2 tasks and 1 messages (967 KiB)\nRecorded:  2 s\n"
    );
    assert!((trimtab_timeline::load(&predicted).unwrap().links()[0].items[0].end.0 - 1e-3).abs() < 1e-6);
}

fn a_program_is_simulated() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("model.json");
    run(&mut fit(binary(), &[ping_pongs(folder.path(), 0.0)], &model)).succeeded();
    let words = "burst -- --reps 4 --pings 1 --pongs 1 --size 90000".split(' ');
    let printed = run(trimtab().args(["net", "simulate"]).arg(&model).args(words)).succeeded().stdout;
    assert!(printed.starts_with("Predicted: 1 ms for 2 tasks and 10 messages"), "{printed}");
}

fn unseen_sizes_are_predicted() {
    let folder = tempfile::tempdir().unwrap();
    for (cluster, operation) in
        CLUSTERS.into_iter().flat_map(|cluster| [(cluster, "Recv"), (cluster, "Isend")])
    {
        let error = held_out_error(binary(), cluster, operation, folder.path());
        println!("{cluster} {operation}: {error}");
        assert!(error <= 0.04, "{cluster} {operation}: {error}");
    }
}

fn simgrid_agrees(files: impl Fn(&Path) -> Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let error = simgrid_error(binary(), &files(folder.path()), folder.path());
    println!("SimGrid: {error}");
    assert!(error <= 0.1, "{error}");
}

pub fn trials() -> Vec<Trial> {
    let (xz, simgrid) = (Need::Program("xz"), Need::Program("smpirun"));
    vec![
        trial("cost_model::compressed_files", &[xz], compressed_files_give_the_same_predictions),
        trial("cost_model::mistakes_are_refused", &[], mistakes_are_refused),
        trial("cost_model::a_program_is_simulated", &[], a_program_is_simulated),
        trial("cost_model::a_trace_is_replayed", &[], a_trace_is_replayed),
        trial("cost_model::unseen_sizes_are_predicted", &[Need::SharedData, xz], unseen_sizes_are_predicted),
        trial("cost_model::simgrid_agrees_on_a_shaped_link", &[simgrid], || {
            simgrid_agrees(|folder| vec![ping_pongs(folder, -50e-6)]);
        }),
        trial("cost_model::simgrid_agrees_on_a_real_cluster", &[Need::SharedData, simgrid], || {
            simgrid_agrees(|_| ["PingPong", "Recv"].map(|operation| calibration("taurus", operation)).into());
        }),
    ]
}
