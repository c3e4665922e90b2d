//! The cost model: its fit to public data, a shaped link, the simulator's speed, and SimGrid.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testkit::cost_model::{CLUSTERS, calibration, fit, held_out_error, simgrid_error};

use super::Args;
use super::stats::{median, verdict};

const LINK_BITS_PER_S: f64 = 100e6;
/// With TCP timestamps, a frame of 1514 bytes carries 1448.
const PAYLOAD_SHARE: f64 = 1448.0 / 1514.0;
const ADDRESSES: [&str; 2] = ["10.213.0.1", "10.213.0.2"];

/// Each program, its tasks, its options and how often it is run. Floods are shortened to suit the slow link.
const PROGRAMS: [(&str, &str, &[&str], usize); 3] = [
    ("burst", "2", &[], 9),
    ("burst-32k", "2", &["--reps", "2"], 3),
    ("contention", "4", &["--floods", "100"], 3),
];

fn row(work: &str, result: &str, target: &str, met: bool) -> String {
    format!("| {work} | {result} | {target} | {} |\n", verdict(met))
}

fn error_row(work: &str, error: f64, limit: f64) -> String {
    row(
        work,
        &format!("{:.1}%", 100.0 * error),
        &format!("within {:.0}%", 100.0 * limit),
        error.abs() <= limit,
    )
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

fn json(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_slice(&output(command)?)?)
}

fn number(value: &Value, key: &str) -> Result<f64> {
    value[key].as_f64().with_context(|| format!("no {key} in the output"))
}

pub fn measure(args: &Args) -> Result<String> {
    let (scratch, trimtab) = (tempfile::tempdir()?, &fs::canonicalize(&args.trimtab)?);
    let folder = scratch.path();
    let mut table = "| Work | Result | Target | |\n|---|---|---|---|\n".to_owned();
    table += &public_data(trimtab, folder)?;
    table += &speed(trimtab, folder)?;
    table += &shaped_link(trimtab, folder)?;
    Ok(table)
}

/// Leaves the last cluster's model in `model.json`.
fn public_data(trimtab: &Path, folder: &Path) -> Result<String> {
    let (mut rows, mut slowest_s) = (String::new(), 0f64);
    for cluster in CLUSTERS {
        for operation in ["Recv", "Isend"] {
            let error = held_out_error(trimtab, cluster, operation, folder);
            rows += &error_row(&format!("{cluster} {operation}, mean error on unseen sizes"), error, 0.04);
            let began = Instant::now();
            output(&mut fit(trimtab, &[calibration(cluster, operation)], &folder.join("whole.json")))?;
            slowest_s = slowest_s.max(began.elapsed().as_secs_f64());
        }
        let files = ["PingPong", "Recv", "Isend"].map(|operation| calibration(cluster, operation));
        let work = format!("{cluster}, SimGrid's ping-pong against `net predict`, worst size");
        rows += &error_row(&work, simgrid_error(trimtab, &files, folder), 0.1);
    }
    Ok(rows + &row("Slowest fit of a whole file", &format!("{slowest_s:.2} s"), "< 1 s", slowest_s < 1.0))
}

fn speed(trimtab: &Path, folder: &Path) -> Result<String> {
    let mut rows = String::new();
    for size in ["64", "256K"] {
        let program = format!(
            "For each hop in {{1, ..., 1000}} {{ all tasks t asynchronously send a {size} byte message \
             to task (t + hop) mod num_tasks then all tasks await completion }}"
        );
        fs::write(folder.join("shifts.ncptl"), program)?;
        let began = Instant::now();
        let words = "net simulate model.json shifts.ncptl --tasks 1024 --json".split(' ');
        let messages = number(&json(Command::new(trimtab).current_dir(folder).args(words))?, "messages")?;
        let seconds = began.elapsed().as_secs_f64();
        let work = format!("Simulating 1,024 tasks and {messages} messages of {size} bytes");
        rows += &row(&work, &format!("{seconds:.2} s"), "< 5 s", seconds < 5.0 && messages >= 1e6);
    }
    Ok(rows)
}

/// Two network namespaces of our own, joined by a veth that is shaped both ways.
struct Link {
    namespaces: Vec<String>,
}

impl Link {
    fn new() -> Result<Link> {
        let run = |words: String| output(Command::new("ip").args(words.split(' ')));
        let names = ["left", "right"].map(|side| format!("trimtab-{}-{side}", std::process::id()));
        let mut link = Link { namespaces: Vec::new() };
        for name in &names {
            run(format!("netns add {name}"))?;
            link.namespaces.push(name.clone());
        }
        run(format!("link add wire netns {} type veth peer name wire netns {}", names[0], names[1]))?;
        for (name, address) in names.iter().zip(ADDRESSES) {
            run(format!("-n {name} address add {address}/24 dev wire"))?;
            run(format!("-n {name} link set wire up"))?;
            run(format!("-n {name} link set lo up"))?;
            run(format!(
                "netns exec {name} tc qdisc add dev wire root tbf rate {LINK_BITS_PER_S}bit burst 4kb latency 50ms"
            ))?;
        }
        Ok(link)
    }

    /// A `net` command with its even tasks on the left and its odd tasks on the right.
    fn net(&self, trimtab: &Path, folder: &Path, words: &str) -> Command {
        let mut command = Command::new(trimtab);
        command
            .current_dir(folder)
            .arg("net")
            .args(words.split(' '))
            .args(["--address", &ADDRESSES.join(",")]);
        command.args(self.namespaces.iter().map(|name| format!("--prefix=ip netns exec {name}")));
        command
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        for name in &self.namespaces {
            if let Err(error) = output(Command::new("ip").args(["netns", "delete", name])) {
                eprintln!("bench: {error}");
            }
        }
    }
}

fn shaped_link(trimtab: &Path, folder: &Path) -> Result<String> {
    let link = Link::new()?;
    let calibrated = |options: &str| {
        output(&mut link.net(trimtab, folder, &format!("calibrate --out link.csv {options}")))?;
        json(fit(trimtab, &[folder.join("link.csv")], &folder.join("link.json")).arg("--json"))
    };
    let found = calibrated("--nagle --max-size 4KiB --seconds 0")?["batching"]["found"] == true;
    let mut rows =
        row("Shaped link, batching with Nagle on", if found { "found" } else { "not found" }, "found", found);

    let bits_per_s = 8.0 * number(&calibrated("--tasks 4 --seconds 15")?, "bandwidth_bytes_per_s")?;
    for (against, share) in [("the shaper's rate", 1.0), ("that rate less headers", PAYLOAD_SHARE)] {
        let error = bits_per_s / (LINK_BITS_PER_S * share) - 1.0;
        rows += &error_row(&format!("Shaped link, bandwidth against {against}"), error, 0.05);
    }
    for (program, tasks, options, runs) in PROGRAMS {
        let words = format!("run {program} --tasks {tasks} --trace real.paje");
        let time = |_| {
            output(link.net(trimtab, folder, &words).arg("--").args(options))?;
            let real = trimtab_timeline::load(&folder.join("real.paje"))?;
            let messages = || real.links().iter().flat_map(|track| &track.items);
            let first_s = messages().map(|message| message.start.0).fold(f64::INFINITY, f64::min);
            Ok(messages().map(|message| message.end.0).fold(first_s, f64::max) - first_s)
        };
        let real_s = median(&(0..runs).map(time).collect::<Result<Vec<_>>>()?);
        let words = format!("net simulate link.json {program} --tasks {tasks} --hosts 2 --json --");
        let predicted = json(Command::new(trimtab).current_dir(folder).args(words.split(' ')).args(options))?;
        let work = format!(
            "Shaped link, predicted time of `{program}` against the measured {real_s:.3} s (median of {runs})"
        );
        rows += &error_row(&work, number(&predicted, "predicted_s")? / real_s - 1.0, 0.15);
    }
    Ok(rows)
}
