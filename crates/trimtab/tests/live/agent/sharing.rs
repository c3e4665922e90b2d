//! Jobs that share a disk, or the CPUs behind one frequency.

use testkit::sysroot::Sysroot;
use testkit::{run, until};

use super::*;

fn jobs_on_one_disk_take_turns_and_none_raises() {
    let bed = Bed::new();
    let agent = agent_on(&bed, "");
    let mut jobs = [("a", "random:900"), ("b", "random:900"), ("c", "scan:900")]
        .map(|(name, phases)| {
            write_data(&bed.disk.file(name), 160);
            (name, phases)
        })
        .map(|(name, phases)| {
            Started::run(run_command(&agent, &bed, ""), &reader(&bed, phases, &bed.disk.file(name)))
        });
    let readers = jobs.each_mut().map(Started::reader);
    settles("both random readers are tuned, and the scan takes no more than its share", || {
        let values = readers.map(|reader| value(reader, FIRST));
        values[0] < DEFAULT && values[1] < DEFAULT && values[2] <= DEFAULT
    });
    // Each trial, from its start to its verdict, on the wall clock.
    let trials = jobs.each_mut().map(|job| {
        let summary = job.stop().summary;
        let paje = std::fs::read_to_string(job.out.path().join("timeline.paje")).unwrap();
        let origin: f64 =
            paje.lines().find_map(|line| line.strip_prefix("# origin_unix_ns ")).unwrap().parse().unwrap();
        let is_trial = |pair: &&[serde_json::Value]| {
            pair[0]["action"] == "try" && (pair[1]["action"] == "keep" || pair[1]["action"] == "undo")
        };
        let time = |made: &serde_json::Value| origin / 1e9 + made["time_s"].as_f64().unwrap();
        let pairs = summary["decisions"].as_array().unwrap().windows(2).filter(is_trial);
        pairs.map(|pair| (time(&pair[0]), time(&pair[1]))).collect::<Vec<_>>()
    });
    assert!(!trials[0].is_empty() && !trials[1].is_empty());
    let mut all = trials.concat();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    assert!(all.windows(2).all(|pair| pair[1].0 > pair[0].1 - 0.01), "{trials:?}");
}

fn a_frequency_is_lowered_only_while_no_other_job_shares_it() {
    let (bed, machine) = (Bed::empty(24), Sysroot::of_own_cpus(1).cpufreq().rapl());
    let sweep: String = ["a", "b", "c"].map(|name| format!("{name},1600,1,1\n{name},3000,1,10\n")).concat();
    machine.write("sweep.csv", format!("workload,set.freq_mhz,time_s,energy_j\n{sweep}"));
    run(bed.command([TRIMTAB, "train", "sweep.csv", "--out", "model"]).current_dir(machine.path()))
        .succeeded();
    let models = format!("models = [{:?}]", machine.path().join("model"));
    let agent = Agent::new(TRIMTAB.as_ref(), bed.disk.path(), &models)
        .with("TRIMTAB_SYSROOT", machine.path())
        .started();
    let limit = || machine.read(&machine.policy_file("scaling_max_freq"));
    let start = |flags: &str| {
        let mut started =
            Started::run(call(&agent, &bed, NOBODY, "run", flags), &["sleep".into(), "900".into()]);
        started.process("sleep");
        started
    };
    let mut forbidden = start("--goal energy --policy static");
    assert_eq!(limit(), "3000000");
    forbidden.stop().says("policy keeps freq_mhz, cap_w out of play");

    agent.write_policy(&format!("{models}\ncpu.knobs = [\"freq_mhz\"]"));
    run(agent.caller(0).args(["agent", "reload"])).succeeded();
    let mut frugal = start("--goal energy --policy static");
    assert_eq!(limit(), "1600000");
    let mut neighbour = start("");
    until("the limit is lifted", || limit() == "3000000");
    neighbour.stop();
    until("the limit is back", || limit() == "1600000");
    frugal.stop();
    assert_eq!(limit(), "3000000");
}

pub fn trials() -> Vec<Trial> {
    named(
        "sharing",
        &[
            ("jobs_on_one_disk_take_turns_and_none_raises", jobs_on_one_disk_take_turns_and_none_raises),
            (
                "a_frequency_is_lowered_only_while_no_other_job_shares_it",
                a_frequency_is_lowered_only_while_no_other_job_shares_it,
            ),
        ],
    )
}
