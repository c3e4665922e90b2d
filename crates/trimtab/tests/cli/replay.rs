//! Replaying, training on and importing sweeps.

use std::fs;
use std::path::Path;

use serde_json::Value;
use testkit::{Need, Ran, Trial, run, shared_data, trial};
use trimtab_control::{Options, Policy, Sample, Space, Steering};
use trimtab_learn::sweep::{Sweep, SweepModel};

use crate::trimtab;

pub fn trials() -> Vec<Trial> {
    let shared = &[Need::SharedData];
    vec![
        trial("replay::policies_are_judged_on_held_out_groups", &[], policies_are_judged_on_held_out_groups),
        trial("replay::options_change_the_job", &[], options_change_the_job),
        trial("replay::a_spreadsheet_gives_the_same_result", &[], a_spreadsheet_gives_the_same_result),
        trial("replay::bad_input_is_refused", &[], bad_input_is_refused),
        trial("replay::a_trained_model_steers_or_is_refused", &[], a_trained_model_steers_or_is_refused),
        trial("replay::imported_runs_make_a_sweep", &[], imported_runs_make_a_sweep),
        trial("replay::public_logs_are_imported", shared, public_logs_are_imported),
        trial("replay::cortex_meets_its_targets", shared, || meets_its_targets("cortex-a15", 1)),
        trial("replay::xeon_meets_its_targets", shared, || meets_its_targets("xeon-24core", 5)),
        trial("replay::parsec_meets_its_targets", shared, || meets_its_targets("parsec-a15", 5)),
    ]
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn with_sweep() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("s.csv", &sweep());
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn trimtab(&self, args: &str) -> Ran {
        run(trimtab().current_dir(&self.0).args(args.split(' ')))
    }

    fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.trimtab(&format!("{args} --json")).succeeded().stdout).unwrap()
    }
}

/// Four workloads are best at race. Two, which share a group, lose no speed at a lower gear and halve their energy.
fn sweep() -> String {
    let mut text = String::from("workload,group,set.gear,set.lanes,time_s,energy_j,stalls\n");
    for (at, group) in ["a", "b", "c", "d", "waits", "waits"].iter().enumerate() {
        for (gear, lanes) in [(2.0, 1.0), (3.0, 1.0), (4.0, 1.0), (2.0, 2.0), (3.0, 2.0), (4.0, 2.0)] {
            let (time, stalls) = if at < 4 { (64.0 / (gear * gear), 1.5) } else { (4.0, 9.5) };
            let time = time * (at + 1) as f64 * 2.0 / lanes;
            text += &format!("w{at},{group},{gear},{lanes},{time:.4},{:.4},{stalls}\n", time * 10.0 * gear);
        }
    }
    text
}

fn figure(value: &Value, pointer: &str) -> f64 {
    value.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {pointer} in {value}"))
}

#[track_caller]
fn assert_near(value: &Value, pointer: &str, wanted: f64, within: f64) {
    assert!((figure(value, pointer) - wanted).abs() <= within, "{pointer} is not {wanted} in {value}");
}

fn policies_are_judged_on_held_out_groups() {
    let folder = Folder::with_sweep();
    // Only a policy that measures can find what no other group shows.
    for policy in ["race", "static", "classifier"] {
        let result = folder.json(&format!("replay s.csv --goal energy --policy {policy}"));
        assert_near(&result, "/workloads/5/energy_ratio", 1.0, 1e-9);
        assert_near(&result, "/workloads/5/oracle/energy_ratio", 0.5, 1e-9);
        assert_near(&result, "/workloads/5/best_fixed/energy_ratio", 1.0, 1e-9);
    }
    let result = folder.json("replay s.csv --goal energy --cold");
    assert_eq!(result["workloads"][5]["name"], "w5");
    assert_eq!(result["workloads"][5]["setting"], "gear=2 lanes=2");
    assert_near(&result, "/workloads/5/energy_ratio", 0.5, 0.02);
    assert_near(&result, "/workloads/0/energy_ratio", 1.0, 0.02);
    assert!(folder.trimtab("replay s.csv").succeeded().stdout.starts_with("Replayed"));
}

fn options_change_the_job() {
    let folder = Folder::with_sweep();
    let replay = |flags: &str| folder.json(&format!("replay s.csv --cold {flags}"));
    let first = replay("--seed 1");
    assert_eq!(first, replay("--intervals 300"));
    let energy = |result: &Value| figure(result, "/workloads/5/energy_ratio");
    assert!(energy(&replay("--intervals 20")) > energy(&first));
    let costly = replay("--switch-cost 1");
    let lost = figure(&costly, "/workloads/5/switches") / 300.0;
    assert!(lost > 0.0 && figure(&costly, "/workloads/5/time_ratio") >= 1.0 + lost - 1e-9);
    let chained = replay("--phases 6");
    assert_eq!(chained["workloads"][0]["name"].as_str().unwrap().split(" + ").count(), 6);
    assert_near(&chained, "/mean/oracle/energy_ratio", 5.0 / 6.0, 1e-9);
    assert!(figure(&chained, "/mean/energy_ratio") < 0.93, "{chained}");
    assert_near(&replay("--goal time"), "/mean/time_ratio", 1.0, 0.01);
    assert_near(&replay("--goal edp"), "/workloads/5/energy_ratio", 0.5, 0.03);
}

fn a_spreadsheet_gives_the_same_result() {
    let folder = Folder::with_sweep();
    let clean = sweep();
    let (header, rows) = clean.split_once('\n').unwrap();
    let rows = rows.replace(',', ";").replace('.', ",").replace('\n', "\r\n;;;;;;\r\n");
    folder
        .write("e.csv", &format!("\u{feff}Node 7\r\n{}\r\n{rows}", header.replace(',', ";").to_uppercase()));
    assert_eq!(folder.json("replay e.csv"), folder.json("replay s.csv"));
}

fn bad_input_is_refused() {
    let folder = Folder::with_sweep();
    folder.write("nan.csv", &sweep().replacen("32.0000", "NaN", 1));
    folder.write("unmetered.csv", "workload,set.a,time_s\nx,1,2\nx,2,1\n");
    folder.write("no-race.csv", "workload,set.a,set.b,time_s,energy_j\nx,1,2,1,1\nx,2,1,1,1\n");
    folder.write("plain.csv", "workload,time_s\nx,1\n");
    for (args, cause) in [
        ("nan.csv", "line 2, column \"time_s\""),
        ("unmetered.csv", "no energy_j"),
        ("no-race.csv", "a=2 b=2"),
        ("plain.csv", "set.KNOB"),
        ("absent.csv", "cannot read absent.csv"),
        ("s.csv --max-slowdown 5", "a percentage such as"),
        ("s.csv --noise nan", "from 0 to 1"),
        ("s.csv --phases 7", "the sweep has 6"),
        ("s.csv --policy static --cold", "needs training data"),
    ] {
        folder.trimtab(&format!("replay {args}")).refused(cause);
    }
    assert!(folder.json("replay unmetered.csv --goal time")["workloads"][0]["energy_ratio"].is_null());
}

fn a_trained_model_steers_or_is_refused() {
    let folder = Folder::with_sweep();
    folder.write("s.csv", &sweep().replace("w5,waits", "w5,idles"));
    let trained = folder.json("train s.csv --classifier decision-tree,knn --out m --report r.html");
    assert_eq!(trained["classifiers"].as_array().unwrap().len(), 2);
    assert_near(&trained, "/classifiers/0/accuracy", 1.0, 0.0);
    assert_near(&trained, "/classifiers/0/energy_ratio", 5.0 / 6.0, 1e-9);
    assert!(fs::read_to_string(folder.0.path().join("r.html")).unwrap().contains("<svg"));
    assert_eq!(folder.json("model inspect m")["kind"], "sweep");

    let model = SweepModel::load(folder.0.path().join("m")).unwrap();
    let steer = |counters: &[&str]| {
        let space =
            Space::new(vec!["lanes".into(), "gear".into()], vec![vec![2.0, 2.0], vec![2.0, 4.0]]).unwrap();
        Steering::new(
            space,
            Options { policy: Policy::Classifier, ..Options::default() },
            Some(&model),
            counters,
        )
    };
    assert!(steer(&["ipc"]).unwrap_err().to_string().contains("stalls (available: ipc)"));
    let mut steering = steer(&["stalls"]).unwrap();
    steering.observe(&Sample { seconds: 1.0, work: 1.0, joules: None }, &[("stalls", 9.0)]);
    assert_eq!(steering.space().describe(steering.setting()), "lanes=2 gear=2");

    let ran = folder.trimtab("train s.csv --ignore stalls --out prior").succeeded();
    assert!(ran.stderr.contains("no counters"), "{}", ran.stderr);
    let prior = SweepModel::load(folder.0.path().join("prior")).unwrap();
    assert!(prior.classifier().is_none() && prior.profiles().len() == 6);
}

fn imported_runs_make_a_sweep() {
    let folder = Folder::with_sweep();
    for (cores, seconds, joules) in [(1, 4, 60), (2, 2, 80)] {
        folder.write("log", &format!("{seconds}.0,{joules},Joules,power/energy-pkg/,1,100.00,,\n"));
        folder
            .trimtab(&format!("sweep import log --workload job --set cores={cores} --out new.csv"))
            .succeeded();
    }
    let result = folder.json("replay new.csv");
    assert_near(&result, "/workloads/0/oracle/energy_ratio", 0.75, 1e-9);
    assert_near(&result, "/workloads/0/oracle/time_ratio", 2.0, 1e-9);
    folder
        .trimtab("sweep import log --workload job --set smt=1 --out new.csv")
        .refused("its knobs are cores");
    folder.trimtab("sweep import log --workload job --set cores=1 --out log").refused("not a sweep's header");
    assert_eq!(Sweep::read(folder.0.path().join("new.csv")).unwrap().points().count(), 2);
}

fn json_of(args: &str, path: &Path) -> Value {
    serde_json::from_str(
        &run(trimtab().args(args.split_whitespace()).arg(path).arg("--json")).succeeded().stdout,
    )
    .unwrap()
}

fn public_logs_are_imported() {
    let import = |name: &str| json_of("sweep import", &shared_data().join("counters").join(name));
    let pcm = import("pcm-2017-semicolon.csv");
    for (pointer, value) in [("/energy_j", 2.37), ("/instructions", 66.8e6), ("/counters/l3hit", 0.613)] {
        assert_near(&pcm, pointer, value, value * 1e-9);
    }
    for (name, seconds, watts) in
        [("turbostat-adl0.txt", 115.3, 1.343), ("turbostat-corrupted.txt", 115.15, 6.689)]
    {
        let log = import(name);
        assert_near(&log, "/intervals", 23.0, 0.0);
        assert_near(&log, "/time_s", seconds, 0.1);
        assert_near(&log, "/energy_j", seconds * watts, 1.0);
    }
}

fn meets_its_targets(sweep: &str, seeds: u32) {
    let path = shared_data().join(format!("sweeps/{sweep}.csv"));
    let replay = |flags: &str, seeds: u32| -> Vec<Value> {
        let once = |seed| json_of(&format!("replay --goal energy --seed {seed} {flags}"), &path);
        (1..=seeds).flat_map(|seed| once(seed)["workloads"].as_array().unwrap().clone()).collect()
    };
    let mean = |all: &[Value], of: &dyn Fn(&Value) -> f64| all.iter().map(of).sum::<f64>() / all.len() as f64;
    let energy = |outcome: &Value| figure(outcome, "/energy_ratio");
    let oracle = |outcome: &Value| figure(outcome, "/oracle/energy_ratio");
    let over_oracle = |all: &[Value]| mean(all, &|outcome| energy(outcome) / oracle(outcome));

    let plain = replay("", seeds);
    assert!(over_oracle(&plain) <= 1.03 && plain.iter().all(|outcome| energy(outcome) <= 1.02));
    assert!(
        mean(&plain, &energy) <= 1.005 * mean(&plain, &|outcome| figure(outcome, "/best_fixed/energy_ratio"))
    );
    let bounded = replay("--max-slowdown 5%", seeds);
    assert!(bounded.iter().all(|outcome| figure(outcome, "/time_ratio") <= 1.06));
    assert!(1.0 - mean(&bounded, &energy) >= 0.6 * (1.0 - mean(&bounded, &oracle)));
    for flags in ["--phases 5", "--cold"] {
        assert!(over_oracle(&replay(flags, 1)) <= 1.08, "{flags}");
    }
}
