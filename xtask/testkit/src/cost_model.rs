//! Checks of the cost model that both the tests and the benchmark make.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{mpi, run, shared_data};

pub const CLUSTERS: [&str; 2] = ["taurus", "stampede"];

pub fn calibration(cluster: &str, operation: &str) -> PathBuf {
    shared_data().join(format!("calibration/{cluster}/{cluster}_{operation}.csv.xz"))
}

/// The medians that `net predict` gives.
pub fn predict(trimtab: &Path, model: &Path, operation: &str, sizes: &[u64]) -> Vec<f64> {
    let mut command = Command::new(trimtab);
    command
        .args(["net", "predict", "--json", "--op", operation])
        .arg(model)
        .args(sizes.iter().map(u64::to_string));
    let printed: serde_json::Value =
        serde_json::from_str(&run(&mut command).succeeded().stdout).expect("JSON");
    (0..sizes.len())
        .map(|place| printed["predictions"][place]["median_s"].as_f64().expect("a median"))
        .collect()
}

pub fn fit(trimtab: &Path, files: &[PathBuf], model: &Path) -> Command {
    let mut command = Command::new(trimtab);
    command.args(["net", "fit"]).args(files).arg("--out").arg(model);
    command
}

/// Fits every other size of a public file, and returns the mean error on the medians of the rest.
pub fn held_out_error(trimtab: &Path, cluster: &str, operation: &str, folder: &Path) -> f64 {
    let text = run(Command::new("xz").arg("-dc").arg(calibration(cluster, operation))).succeeded().stdout;
    let mut sizes: BTreeMap<u64, Vec<(&str, f64)>> = BTreeMap::new();
    for row in text.lines() {
        let fields: Vec<&str> = row.split(',').collect();
        let seconds = fields[3].parse().expect("a duration");
        sizes.entry(fields[1].parse().expect("a size")).or_default().push((row, seconds));
    }
    let (half, model) = (folder.join("half.csv"), folder.join("half.json"));
    let rows: Vec<&str> = sizes.values().step_by(2).flatten().map(|&(row, _)| row).collect();
    fs::write(&half, rows.join("\n")).expect("a scratch file");
    run(&mut fit(trimtab, &[half], &model)).succeeded();

    let held: Vec<u64> = sizes.keys().copied().skip(1).step_by(2).collect();
    let error = |(bytes, predicted): (&u64, f64)| {
        let mut seconds: Vec<f64> = sizes[bytes].iter().map(|&(_, seconds)| seconds).collect();
        seconds.sort_by(f64::total_cmp);
        (2.0 * predicted / (seconds[(seconds.len() - 1) / 2] + seconds[seconds.len() / 2]) - 1.0).abs()
    };
    held.iter().zip(predict(trimtab, &model, operation, &held)).map(error).sum::<f64>() / held.len() as f64
}

/// Fits the files, and returns the worst relative difference between SimGrid's ping-pong and `net predict`.
pub fn simgrid_error(trimtab: &Path, files: &[PathBuf], folder: &Path) -> f64 {
    let (model, platform) = (folder.join("model.json"), folder.join("platform.xml"));
    run(fit(trimtab, files, &model).arg("--simgrid").arg(&platform)).succeeded();
    fs::write(folder.join("hosts"), "node-0\nnode-1\n").expect("a scratch file");
    let sizes: Vec<u64> = (0..=20).flat_map(|power| [1 << power, 3 << power >> 1]).collect();
    let mut smpirun = Command::new("smpirun");
    smpirun.current_dir(folder).args(["-np", "2", "-hostfile", "hosts", "-platform"]).arg(platform);
    smpirun.args(["--cfg=smpi/simulate-computation:no", "--cfg=smpi/wtime:0"]);
    smpirun.arg(mpi::compile("smpicc", "round_trips.c", &[], folder)).args(sizes.iter().map(u64::to_string));
    let ran = run(&mut smpirun).succeeded();
    let simulated: Vec<f64> = ran.stdout.lines().filter_map(|line| line.parse().ok()).collect();
    assert_eq!(simulated.len(), sizes.len(), "{ran:?}");
    let predicted = predict(trimtab, &model, "pingpong", &sizes);
    simulated
        .iter()
        .zip(predicted)
        .map(|(simulated, predicted)| (simulated / predicted - 1.0).abs())
        .fold(0.0, f64::max)
}
