//! `fleet plan`.

use serde_json::json;
use testkit::fleet::{MadeUp, PUBLISHED_SWEEP};
use testkit::{Need, Trial, shared_data, trial};

use super::{Results, assert_near, assert_says, column};

const PUBLISHED: f64 = 1.0 / (0.615 * 1.313);

pub fn trials() -> Vec<Trial> {
    vec![
        trial("fleet::the_published_ratios_give_24_percent", &[], the_published_ratios),
        trial("fleet::limits_change_the_plan", &[], limits_change_the_plan),
        trial("fleet::workloads_are_planned_each_and_mixed", &[], each_and_mixed),
        trial("fleet::a_race_run_and_a_tuned_run_are_compared", &[], runs_are_compared),
        trial("fleet::a_tuned_run_alone_gives_an_estimate", &[], a_tuned_run_alone),
        trial("fleet::impossible_plans_are_refused", &[], impossible_plans_are_refused),
        trial("fleet::plans_agree_with_the_oracle_of_replay", &[Need::SharedData], plans_agree_with_replay),
    ]
}

fn published() -> Results {
    let results = Results::new();
    results.put("s.csv", PUBLISHED_SWEEP);
    results
}

fn the_published_ratios() {
    let results = published();
    for (budget, nodes, at_race) in [("150", 1, 0), ("1000", 8, 5), ("12.3kW", 100, 61), ("1MW", 8130, 5000)]
    {
        let plan = results.json(&format!("plan s.csv --budget {budget}"));
        assert_near(&plan["throughput_ratio"], PUBLISHED);
        assert_eq!(
            (&plan["nodes"], &plan["workloads"][0]["race"]["nodes"]),
            (&json!(nodes), &json!(at_race))
        );
        match at_race {
            0 => assert!(plan["whole_node_throughput_ratio"].is_null()),
            _ => assert_near(
                &plan["whole_node_throughput_ratio"],
                f64::from(nodes) / 1.313 / f64::from(at_race),
            ),
        }
    }
    let text = results.text("plan s.csv --budget 1000");
    assert_says(
        &text,
        &["1.238x (+24%)", "replayed", "In whole nodes it is 1.219x", "Run 8 nodes", "freq_mhz=2000"],
    );
    assert!(!results.text("plan s.csv --budget 1MW").contains("whole"));

    // As a spreadsheet saves it, with repeats whose median is the same.
    results.put(
        "sheet.csv",
        "\u{feff}Our sweep\r\n\r\nEnergy_J;Time_S;Workload;Set.Freq_MHz\r\n161499,0;1313,0;assembly;2000\r\n\
         200000;1000;assembly;3000\r\n900000;5000;assembly;3000\r\n199000;990;assembly;3000\r\n",
    );
    assert_eq!(results.text("plan sheet.csv --budget 1kW"), text);
}

fn limits_change_the_plan() {
    let results = published();
    let check = |flags: &str, nodes: &[u64], ratio: f64| {
        let plan = results.json(&format!("plan s.csv --budget 20kW {flags}"));
        assert_eq!(column(&plan["workloads"][0]["settings"], "nodes"), json!(nodes), "{flags}");
        assert_near(&plan["throughput_ratio"], ratio);
        assert!(plan["workloads"][0]["watts"].as_f64() <= Some(20e3), "{plan}");
    };
    check("--nodes 1000", &[162], PUBLISHED);
    check("--nodes 100", &[100], 1.0);
    let fast = (20e3 - 130.0 * 123.0) / 77.0;
    check("--nodes 130", &[78, 52], (fast + (130.0 - fast) / 1.313) / 100.0);
    check("--nodes 200 --idle-power 50", &[136], 150.0 / 73.0 / 1.313);
    check("--base-power 100W", &[89], 300.0 / 223.0 / 1.313);
    check("--base-power 200", &[50], 1.0);
    check("--max-slowdown 31%", &[100], 1.0);
    check("--max-slowdown 31.3%", &[162], PUBLISHED);
    let below_idle = results.fleet("plan s.csv --budget 20kW --nodes 120 --idle-power 150").succeeded();
    assert_says(&below_idle.stderr, &["below --idle-power"]);
}

fn each_and_mixed() {
    let results = published();
    results.put(
        "more.csv",
        "workload,set.freq_mhz,time_s,energy_j\nhot,3000,10,1000\nhot,2000,15,1100\nhot,1000,20,NA\nraceless,2000,1,1\n",
    );
    let plan = results.json("plan s.csv more.csv --budget 1MW");
    assert_eq!(column(&plan["workloads"], "name"), json!(["assembly", "hot"]));
    assert_eq!(column(&plan["workloads"], "nodes"), json!([8130, 10000]));
    assert_near(&plan["throughput_ratio"], 2.0 / (1.0 / PUBLISHED + 1.0));
    assert_eq!(plan["one_setting"]["setting"], "freq_mhz=2000");
    assert_near(&plan["one_setting"]["throughput_ratio"], 2.0 / (1.0 / PUBLISHED + 1.1));
    assert_says(&plan["notes"].to_string(), &["no joules at race (freq_mhz=3000): raceless"]);
    assert_says(
        &results.text("plan s.csv more.csv --budget 1MW"),
        &["mix of 2 workloads", "8130 at freq_mhz=2000"],
    );
}

fn runs_are_compared() {
    let results = published();
    let run = |seconds, watts, label| MadeUp::run("a", None, seconds).drawing(watts, label);
    for seconds in [990.0, 1000.0, 1500.0] {
        results.add(&format!("race/{seconds}"), run(seconds, 200.0, "measured"));
    }
    // What was measured outranks the run's own estimate.
    results.put("tuned", run(1313.0, 123.0, "measured").tuned(2000, Some([1.0, 0.1])).0.to_string());
    results.add("race/killed", run(1.0, 200.0, "measured").with("exit", json!({"signal": 9})));
    results.add("race/watched", run(2.0, 200.0, "measured").with("exit", json!(null)));
    results.add("race/unmetered", MadeUp::run("a", None, 3.0));
    results.put("race/cut/summary.json", "{");
    let plan = results.json("plan race tuned --budget 1MW");
    assert_near(&plan["throughput_ratio"], PUBLISHED);
    assert_eq!(plan["source"], "measured");
    assert_eq!(plan["workloads"][0]["settings"][0]["setting"], "--goal energy --max-slowdown 50%");
    assert_says(&plan["notes"].to_string(), &["race/cut/summary.json", "race/killed", "race/unmetered"]);
    assert_eq!(results.json("plan race tuned s.csv --budget 1MW")["source"], "mixed");

    // Another command of the same job, on another node, does not make this one wider.
    let in_job = |run: MadeUp| run.with("slurm_job", json!(3));
    results.add("job/solver", in_job(run(1000.0, 200.0, "measured")));
    results.add("job/prep", in_job(MadeUp::run("b", None, 5.0)).with("command", json!(["prep"])));
    assert_near(&results.json("plan job tuned --budget 1MW")["throughput_ratio"], PUBLISHED);

    // Neither another meter, another input nor another number of nodes is compared with race.
    let quick = || run(10.0, 50.0, "measured").tuned(2000, None);
    results.add("other/meter", run(10.0, 50.0, "estimated").tuned(2000, None));
    results.add("other/input", quick().with("command", json!(["/opt/solver", "small"])));
    for node in ["b", "c"] {
        results.add(&format!("other/{node}"), quick().with("node", json!(node)).with("slurm_job", json!(4)));
    }
    let plan = results.json("plan race other --budget 1MW");
    assert_near(&plan["throughput_ratio"], 1.0);
    assert_says(&plan["notes"].to_string(), &["4 runs left out, with no estimate against race"]);
    results.fleet("plan other --budget 1MW").refused("--observe");
}

fn a_tuned_run_alone() {
    let results = Results::new();
    let mut run =
        MadeUp::run("a", None, 1313.0).drawing(123.0, "measured").tuned(2000, Some([1.313, 0.615 * 1.313]));
    run.0["cpu"]["energy"]["base_w"] = json!(40);
    results.add("whole", run.clone());
    let plan = results.json("plan whole/summary.json --budget 1MW");
    assert_near(&plan["throughput_ratio"], PUBLISHED);
    assert_near(&plan["workloads"][0]["race"]["node_w"], 200.0);
    assert_eq!(plan["source"], "estimated");
    // The flag replaces the run's 40 W.
    assert_near(
        &results.json("plan whole --budget 1MW --base-power 100")["throughput_ratio"],
        260.0 / 183.0 / 1.313,
    );

    // Another 1000 s at 200 W, outside any phase, ran at race.
    run.0["cpu"]["energy"]["joules"] = json!(361_499);
    run.0["cpu"]["energy"]["seconds"] = json!(2313);
    results.add("half", run.with("seconds", json!(2313)));
    assert_near(&results.json("plan half --budget 1MW")["throughput_ratio"], 400_000.0 / 361_499.0);
}

fn impossible_plans_are_refused() {
    let results = published();
    results.put("time.csv", "workload,set.cores,time_s\na,1,2\na,2,1\n");
    results.put("bad.csv", "workload,set.cores,time_s,energy_j\na,1,2,much\na,2,1,5\n");
    results.put("tiny.csv", "workload,set.cores,time_s,energy_j\na,1,1e30,1e-30\n");
    results.add("unmetered", MadeUp::run("a", None, 3.0));
    for (args, cause) in [
        ("s.csv --budget 100", "one node of assembly needs 123 W"),
        ("s.csv --budget 150 --max-slowdown 5%", "needs 200 W"),
        ("s.csv --budget 550 --nodes 10 --idle-power 50", "needs 573 W, with the idle ones"),
        ("s.csv --budget 1kW --nodes 100 --idle-power 50", "5.00 kW when all are idle"),
        ("s.csv --budget 1MW --nodes 100 --idle-power 250", "--base-power"),
        ("s.csv --budget 1MW --idle-power 50", "--nodes"),
        ("s.csv --budget 1MW --nodes 0", "--nodes"),
        ("s.csv --budget -5", "above 0"),
        ("s.csv --budget 2mw", "MW"),
        ("missing.csv --budget 1MW", "cannot read missing.csv: No such file"),
        ("time.csv --budget 1MW", "energy_j"),
        ("bad.csv --budget 1MW", "line 2"),
        ("tiny.csv --budget 1MW", "check its joules"),
        ("unmetered --budget 1MW", "--power-model"),
    ] {
        results.fleet(&format!("plan {args}")).refused(cause);
    }
}

/// With any number of nodes, the best setting is that of least energy, which `replay` finds by other code.
fn plans_agree_with_replay() {
    let results = Results::new();
    for name in ["cortex-a15", "xeon-24core", "parsec-a15"] {
        results.put("s.csv", std::fs::read(shared_data().join(format!("sweeps/{name}.csv"))).unwrap());
        let mut replay = crate::trimtab();
        replay.arg("replay").arg(results.path("s.csv")).args([
            "--policy",
            "race",
            "--intervals",
            "1",
            "--json",
        ]);
        let replayed: serde_json::Value =
            serde_json::from_str(&testkit::run(&mut replay).succeeded().stdout).unwrap();
        let oracle = replayed["mean"]["oracle"]["energy_ratio"].as_f64().unwrap();
        assert_near(&results.json("plan s.csv --budget 1MW")["throughput_ratio"], 1.0 / oracle);
    }
}
