//! `fleet report`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;
use testkit::fleet::MadeUp;
use testkit::{Need, Trial, run, trial};

use super::{Results, assert_near, assert_says, column};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("fleet::real_runs_make_a_job_and_a_plan", &[], real_runs_make_a_job_and_a_plan),
        trial("fleet::a_job_shows_its_straggler_and_disagreements", &[], straggler_and_disagreements),
        trial("fleet::the_mpi_straggler_is_the_node_that_waits_least", &[], mpi_straggler),
        trial("fleet::a_cluster_puts_trouble_first_and_joules_apart", &[], a_cluster),
        trial("fleet::overlapping_runs_share_time_and_are_flagged", &[], overlapping_runs),
        trial("fleet::estimated_gains_are_shown_as_such", &[], estimated_gains),
        trial("fleet::a_run_counts_once_however_it_is_reached", &[], a_run_counts_once),
        trial("fleet::what_cannot_be_read_is_named_and_the_rest_counts", &[], unreadable_summaries),
        trial("fleet::a_thousand_nodes_fit_a_screen", &[], a_thousand_nodes),
        trial("fleet::the_page_is_drawn_and_names_stay_text", &[Need::Program("chromium")], the_page),
    ]
}

fn real_runs_make_a_job_and_a_plan() {
    let results = Results::new();
    results.run_on("n1", "sleep 0.1");
    results.run_on("n2", "sleep 0.1; exit 3");
    let report = results.json("report real");
    assert_eq!((&report["view"], &report["jobs"][0]["slurm_job"]), (&json!("job"), &json!(77)));
    assert_eq!(column(&report["runs"], "folder"), json!(["real/n2", "real/n1"]));
    assert_eq!(column(&report["runs"], "exit"), json!([{"code": 3}, {"code": 0}]));
    let joules = |at: usize| report["runs"][at]["energy"]["joules"].as_f64().unwrap();
    assert_near(&report["totals"]["energy"]["estimated_j"], joules(0) + joules(1));
    assert!(report["totals"]["energy"]["measured_j"].is_null());

    let plan = results.json("plan real --budget 1025");
    assert_eq!((&plan["nodes"], &plan["source"]), (&json!(20), &json!("estimated")));
    assert_near(&plan["throughput_ratio"], 1.0);
    assert_says(&plan["notes"].to_string(), &["having failed: real/n2", "known only at race"]);
}

fn straggler_and_disagreements() {
    let results = Results::new();
    for (node, seconds, mhz, kib) in
        [("a", 100.0, 2000, 16), ("b", 102.0, 2000, 16), ("c", 130.0, 1200, 16), ("d", 101.0, 2000, 64)]
    {
        let run = MadeUp::run(node, Some(5), seconds).drawing(100.0, "measured");
        results.add(&format!("out/{node}"), run.tuned(mhz, Some([1.1, 0.8])).reading(kib, seconds / 50.0));
    }
    // A step that only the first node runs does not make it the straggler.
    results
        .add("out/a/after", MadeUp::run("a", Some(5), 400.0).starting(140).with("command", json!(["gzip"])));
    let report = results.json("report out");
    let job = &report["jobs"][0];
    assert_eq!(
        [&job["program"], &job["nodes"], &job["runs"], &job["seconds"]],
        [&json!("solver"), &json!(4), &json!(5), &json!(540.0)]
    );
    assert_eq!(
        job["straggler"],
        json!({"node": "c", "seconds": 130.0, "others_seconds": 101.0, "without_mpi_waits": false})
    );
    assert_eq!(column(&job["disagreements"][0]["sides"], "nodes"), json!([["a", "b", "d"], ["c"]]));
    assert_near(&job["gains"]["readahead_ratio"], 2.03);
    assert_near(&job["gains"]["estimated_time_ratio"], 1.1);
    assert_near(&job["gains"]["estimated_energy_ratio"], 0.8);
    assert_eq!(column(&report["nodes"], "node_seconds"), json!([500.0, 130.0, 102.0, 101.0]));
    assert_says(
        &results.text("report out"),
        &[
            "Job 5 (solver) took 540.0 s",
            "The straggler is c: 130.0 s",
            "disagree on CPUs: freq_mhz=2000 on a, b, d; freq_mhz=1200 on c.",
            "mapped random reads: 16 KiB on a, b, c; 64 KiB on d.",
            "Energy: 43.3 kJ measured. That leaves out 1 run with no meter.",
        ],
    );
    let even = results.json("report out/a/summary.json out/b");
    assert_eq!(
        (&even["jobs"][0]["straggler"], &even["jobs"][0]["disagreements"]),
        (&json!(null), &json!([]))
    );
}

fn estimated_gains() {
    let results = Results::new();
    for node in ["a", "b"] {
        let mut made_up = MadeUp::run(node, Some(5), 10.0).reading(16, 2.5);
        made_up.0["readahead"]["streams"][0]["gain"]["label"] = "estimated".into();
        results.add(&format!("out/{node}"), made_up);
    }
    let gains = &results.json("report out")["totals"]["gains"];
    assert_eq!([&gains["readahead_ratio"], &gains["estimated_readahead_ratio"]], [&json!(null), &json!(2.5)]);
    assert_says(&results.text("report out"), &["2.50x as fast (estimated;", "reads 2.50x (est.)"]);
    let by_job =
        run(crate::trimtab().args(["report", "--job", "5"]).arg(results.path("out"))).succeeded().stdout;
    assert_says(&by_job, &["On a: ", "On b: "]);
}

fn mpi_straggler() {
    let results = Results::new();
    for (node, waited_s) in [("a", 160.0), ("b", 8.0), ("c", 160.0)] {
        results
            .add(node, MadeUp::run(node, None, 100.0).with("mpi", json!({"ranks": 4, "waited_s": waited_s})));
    }
    let straggler = json!({"node": "b", "seconds": 98.0, "others_seconds": 60.0, "without_mpi_waits": true});
    assert_eq!(results.json("report .")["jobs"][0]["straggler"], straggler);
    assert_says(&results.text("report ."), &["Energy is not known"]);
}

fn a_cluster() {
    let results = Results::new();
    results.add("a/1", MadeUp::run("a", Some(1), 500.0).drawing(100.0, "measured"));
    results.add("b/1", MadeUp::run("b", Some(1), 500.0).drawing(60.0, "estimated"));
    results.add(
        "c/2",
        MadeUp::run("c", Some(2), 20.0)
            .with("exit", json!({"signal": 9}))
            .with("command", json!(["Slurm job 2"])),
    );
    results.add("d/3", MadeUp::run("d", Some(3), 10.0).with("restored", json!(false)));
    results.add("a/own", MadeUp::run("a", None, 30.0).starting(600).with("command", json!(["db"])));
    let report = results.json("report .");
    assert_eq!(report["view"], "cluster");
    assert_eq!(column(&report["jobs"], "slurm_job"), json!([3, 2, 1]));
    assert_eq!(column(&report["nodes"], "name"), json!(["d", "c", "a", "b"]));
    assert_eq!(column(&report["programs"], "name"), json!(["solver", "(whole job)", "db"]));
    let energy = json!({"measured_j": 50e3, "estimated_j": 30e3, "unmetered_runs": 3, "overlapping_runs": 0});
    assert_eq!((&report["totals"]["energy"], &report["totals"]["node_seconds"]), (&energy, &json!(1060.0)));
    assert!(report["nodes"][0]["energy"]["measured_j"].is_null());
    let text = results.text("report .");
    assert!(text.starts_with("1 run left settings NOT restored. Run `sudo trimtab restore` on d."), "{text}");
    assert_says(&text, &["50.0 kJ measured, and 30.0 kJ estimated", "1 run failed, on c.", "./d/3"]);

    let one = results.json("report . --job 1");
    assert_eq!((&one["view"], &one["totals"]["runs"]), (&json!("job"), &json!(2)));
    results.fleet("report . --job 9").refused("their jobs are 3, 2, 1");
}

fn overlapping_runs() {
    let results = Results::new();
    // The last three follow each other, which their starts in whole seconds do not show.
    for (start, seconds) in [(0, 100.0), (10, 20.0), (50, 70.0), (200, 0.25), (200, 0.5), (200, 0.75)] {
        results.add(
            &seconds.to_string(),
            MadeUp::run("a", Some(1), seconds).starting(start).drawing(9.0, "measured"),
        );
    }
    let totals = &results.json("report .")["totals"];
    assert_eq!((&totals["node_seconds"], &totals["energy"]["overlapping_runs"]), (&json!(121.5), &json!(3)));
    assert_says(&results.text("report ."), &["may be counted twice"]);
}

fn a_run_counts_once() {
    let results = Results::new();
    let run = MadeUp::run("a", Some(1), 10.0).drawing(100.0, "measured");
    results.add("agent/a/20260131T000000.000Z-9-job1", run.clone());
    results.put("user/summary.json", format!("\u{feff}{}\r\n", run.0));
    results.add(&format!("elsewhere/{}", "deep/".repeat(300)), run.with("tuner_cpu_s", json!(0.2)));
    for (target, link) in
        [("..", "agent/a/up"), ("loop", "agent/loop"), ("../elsewhere", "agent/more"), ("gone", "user/x")]
    {
        symlink(target, results.path(link)).unwrap();
    }
    let report = results.json("report agent user agent/a ./agent");
    assert_eq!(
        [&report["totals"]["runs"], &report["duplicates"], &report["skipped"]],
        [&json!(2), &json!(1), &json!([])]
    );
    assert_near(&report["totals"]["energy"]["measured_j"], 2000.0);
}

fn unreadable_summaries() {
    let results = Results::new();
    let good = MadeUp::run("a", None, 10.0);
    results.add("0-good", good.clone().with("added_later", json!(1)));
    results.put("1/summary.json", &good.0.to_string()[..40]);
    results.put("2/summary.json", r#"{"version": 2, "all": "new"}"#);
    results.add("3", good.clone().with("version", json!(3)));
    results.add("4", good.clone().with("seconds", json!(-1)));
    results.add("5", good.clone().with("started", json!("yesterday")));
    results.add("6", good.drawing(1e300, "measured"));
    results.put("7/summary.json", "");
    fs::File::create(results.path("7/summary.json")).unwrap().set_len(1 << 32).unwrap();
    fs::create_dir(results.path("8")).unwrap();
    run(Command::new("mkfifo").arg(results.path("8/summary.json"))).succeeded();
    results.put("9/summary.json", "[".repeat(100_000));
    let report = results.json("report .");
    assert_eq!(report["totals"]["runs"], 1);
    let causes = [
        "line 1",
        "format 2 needs",
        "format 3 needs",
        "-1.0 seconds",
        "`started`",
        "1e301 J",
        "64 MiB",
        "plain file",
        "line 1",
    ];
    let text = results.text("report .");
    for (at, cause) in causes.into_iter().enumerate() {
        let path = format!("./{}/summary.json", at + 1);
        assert_eq!(report["skipped"][at]["path"], *path);
        assert_says(text.lines().find(|line| line.contains(&path)).unwrap(), &[cause]);
    }
    results.fleet("report 2").refused("2/summary.json: format 2 needs a newer trimtab");
    results.fleet("report 0-good missing").refused("missing: No such file");
    fs::create_dir(results.path("empty")).unwrap();
    results.fleet("report empty").refused("no summary.json under empty");
    results.fleet("report . --out 0-good/summary.json").refused(".html");
    results.fleet("report . --out missing/page.html").refused("cannot write missing/page.html");
}

fn a_thousand_nodes() {
    let results = Results::new();
    for index in 0..1000 {
        let node = format!("n{index}");
        let run =
            MadeUp::run(&node, Some(1), f64::from(101 + index)).drawing(2.0, "measured").tuned(index, None);
        results.add(&node, run.with("restored", json!(index % 2 == 0)));
    }
    let text = results.text("report . --out page.html");
    assert_says(
        &text,
        &["1000 runs on 1000 nodes", "500 runs left", "straggler is n999", "1.20 MJ measured"],
    );
    assert!(text.lines().count() < 40 && text.len() < 4000, "{text}");
    assert!(fs::metadata(results.path("page.html")).unwrap().len() < 1 << 20);
}

fn the_page() {
    let results = Results::new();
    let markup = "<b id=x>\u{1b}[2J";
    results.add("a", MadeUp::run(markup, Some(1), 10.0).with("command", json!([markup])));
    results.add(markup, MadeUp::run("second-node", Some(2), 30.0).with("restored", json!(false)));
    results.put(&format!("{markup}/cut/summary.json"), "{");
    assert!(!results.text("report . --out page.html").contains('\u{1b}'));
    let flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom";
    let [profile, page] = ["profile", "page.html"].map(|name| results.path(name).display().to_string());
    let places = [format!("--user-data-dir={profile}"), format!("file://{page}")];
    let dom = run(Command::new("chromium").args(flags.split(' ')).args(places)).succeeded().stdout;
    let figure = dom.split_once("id=\"figure\"").unwrap().1.split_once("id=\"cursor\"").unwrap().0;
    assert_says(figure, &["second-node", "not restored", "Runs at once"]);
    assert!(dom.contains("<td>&lt;b id=x&gt;") && !dom.contains("<b id=\"x\""), "{dom}");
}
