//! What the CPU tuner sets, and that it puts it back.

use std::fs;

use testkit::sysroot::{Sysroot, own_cpus};
use testkit::{Need, Trial, run, trial, until};
use trimtab_host::Process;
use trimtab_host::cpu::CpuSet;
use trimtab_host::job::signals::{SIGCONT, SIGKILL, SIGSTOP, send};

use super::job::{self, METER};
use super::{Running, run_on, summary, train, trimtab_on};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("cpu::working_threads_are_packed_and_freed_after_a_kill", &[Need::TwoCpus], packed_and_freed),
        trial("cpu::pinned_threads_and_ranks_stay_and_heirs_are_freed", &[Need::TwoCpus], who_is_left_alone),
        trial("cpu::the_orphan_of_a_packed_process_is_freed", &[Need::TwoCpus], an_orphan_is_freed),
        trial("cpu::the_frequency_comes_down_to_save_energy", &[], frequency_comes_down),
        trial("cpu::a_model_sets_the_start_and_observing_sets_nothing", &[], a_model_sets_the_start),
        trial("cpu::other_programs_on_the_cpus_stop_the_tuning", &[], others_stop_the_tuning),
        trial("cpu::joules_are_never_made_up", &[], joules_are_never_made_up),
        trial("cpu::compare_gives_joules", &[], compare_gives_joules),
    ]
}

const STATIC: [&str; 6] = ["--goal", "energy", "--policy", "static", "--model", "model"];

/// How many CPUs each thread has, the main thread first.
fn widths(process: Process) -> Vec<usize> {
    process.numbered("task").unwrap().into_iter().map(|tid| CpuSet::of_thread(tid).unwrap().len()).collect()
}

/// Leaves the tuner stopped at a moment when `condition` holds.
fn freeze_when(tuner: Process, what: &str, condition: impl Fn() -> bool) {
    until(what, || {
        if !condition() {
            return false;
        }
        send(tuner.pid, SIGSTOP);
        until("the tuner stops", || fs::read_to_string(tuner.path("stat")).unwrap().contains(") T "));
        let holds = condition();
        send(tuner.pid, if holds { SIGSTOP } else { SIGCONT });
        holds
    });
}

fn packed_and_freed() {
    let machine = Sysroot::of_own_cpus(2);
    let script = format!("echo $$ >shell; {}; exit 7", job::command("leader"));
    let running = Running::start(&machine, &mut run_on(&machine, &["--max-slowdown", "100%"], &script));
    let (leader, shell) = (running.process("leader"), running.process("shell"));
    until("the worker is packed", || widths(leader) == [2, 1]);
    machine.write("grow", "");
    freeze_when(running.tuner(), "a later thread is packed too", || widths(leader) == [2, 1, 1]);
    assert_eq!(widths(shell), [2], "what the shell starts must see every CPU");
    send(running.tuner().pid, SIGKILL);
    until("the threads are freed", || widths(leader) == [2, 2, 2]);
    assert_eq!(running.finish().status.code(), Some(7));
}

fn who_is_left_alone() {
    let machine = Sysroot::of_own_cpus(2).rapl();
    train(&machine, "cores", &["1", "2"]);
    // The pinned process is on the very CPU that the others are packed on.
    let [pinned, rank, forker] = ["pinned", "rank", "forker"].map(job::command);
    let script = format!("taskset -c {} {pinned} & PMI_RANK=3 {rank} & {forker}; wait", own_cpus()[0]);
    let running = Running::start(&machine, &mut run_on(&machine, &STATIC, &script));
    let [pinned, rank, forker] = ["pinned", "rank", "forker"].map(|name| running.process(name));
    machine.write("fork", "");
    let child = running.process("child");
    until("an idle child gets every CPU back", || widths(child) == [2]);

    freeze_when(running.tuner(), "the forker is packed", || widths(forker) == [2, 1]);
    fs::remove_file(machine.path().join("child")).unwrap();
    machine.write("fork", "");
    let unseen = running.process("child");
    assert_eq!([unseen, rank, pinned].map(widths), [&[1][..], &[2, 2], &[1, 1]]);
    send(running.tuner().pid, SIGKILL);
    until("a child that the tuner never saw is freed", || widths(unseen) == [2] && widths(forker) == [2, 2]);
    assert_eq!(widths(pinned), [1, 1]);
    running.finish().succeeded();
}

fn an_orphan_is_freed() {
    let machine = Sysroot::of_own_cpus(2).rapl();
    train(&machine, "cores", &["1", "2"]);
    let running = Running::start(&machine, &mut run_on(&machine, &STATIC, &job::command("deserter")));
    let orphan = running.process("orphan");
    running.finish().succeeded();
    let width = widths(orphan);
    send(orphan.pid, SIGKILL);
    assert_eq!(width, [2]);
}

fn frequency_comes_down() {
    let machine = Sysroot::of_own_cpus(1).cpufreq().rapl();
    let (before, max) = (machine.settings(), machine.policy_file("scaling_max_freq"));
    let flags = ["--goal", "energy", "--max-slowdown", "100%", "--base-power", "2W"];
    let running = Running::start(&machine, &mut run_on(&machine, &flags, &job::command("frugal")));
    until("a limit is set", || machine.read(&max).parse().is_ok_and(|khz: u32| khz < 3_000_000));
    let stderr = running.finish().succeeded().stderr;
    assert!(stderr.contains("Every setting is restored."), "{stderr}");
    assert_eq!(machine.settings(), before);

    let cpu = &summary(&machine)["cpu"];
    assert_eq!((&cpu["work"], &cpu["knobs"][0]), (&"progress".into(), &"freq_mhz".into()));
    let time_at =
        cpu["phases"].as_array().unwrap().iter().flat_map(|phase| phase["time_at"].as_array().unwrap());
    assert!(time_at.map(|at| at["setting"]["freq_mhz"].as_u64().unwrap()).min() < Some(3000), "{cpu}");
    // A machine that was suspended has a meter that stood still, and then the total is not a measurement.
    if cpu["energy"]["label"] == "measured" {
        let [joules, seconds] = ["joules", "seconds"].map(|key| cpu["energy"][key].as_f64().unwrap());
        let metered = machine.read(METER).parse::<f64>().unwrap() / 1e6;
        assert!((joules / (metered + 2.0 * seconds) - 1.0).abs() < 0.02, "{cpu} against {metered} J");
    }
    assert!(machine.read("out/report.html").contains("CPU phases"));
    assert!(machine.read("out/timeline.paje").contains("Frequency limit"));
}

fn a_model_sets_the_start() {
    let machine = Sysroot::of_own_cpus(1).cpufreq().rapl().uncore();
    let before = machine.settings();
    train(&machine, "freq_mhz,uncore_mhz", &["1600,1200", "3000,1200", "1600,2400", "3000,2400"]);
    let uncore = "sys/devices/system/cpu/intel_uncore_frequency/package_00_die_00/max_freq_khz";
    let show = format!("cat {} {uncore}", machine.policy_file("scaling_max_freq"));
    assert_eq!(run(&mut run_on(&machine, &STATIC, &show)).succeeded().stdout, "1600000\n1200000\n");
    assert_eq!(machine.settings(), before);
    let observed = run(&mut run_on(&machine, &[&STATIC[..], &["--observe"]].concat(), &show)).succeeded();
    assert_eq!(observed.stdout, "3000000\n2400000\n");
    assert!(observed.stderr.contains("would tune freq_mhz"), "{}", observed.stderr);

    train(&machine, "gpu_mhz", &["1", "2"]);
    assert_eq!(run(&mut run_on(&machine, &STATIC, "echo started")).refused("gpu_mhz").stdout, "");
}

fn others_stop_the_tuning() {
    let machine = Sysroot::of_own_cpus(1).cpufreq().rapl();
    train(&machine, "freq_mhz", &["1600", "3000"]);
    let max = machine.policy_file("scaling_max_freq");
    let busy = |ticks: u64| {
        machine.write("proc/draft", format!("cpu  1 2 3\ncpu{} {ticks} 0 0 0", machine.cpu_list()));
        fs::rename(machine.path().join("proc/draft"), machine.path().join("proc/stat")).unwrap();
    };
    let mut ticks = 0;
    busy(ticks);
    let running = Running::start(&machine, &mut run_on(&machine, &STATIC, &job::command("any")));
    running.process("any");
    until("the limit is lifted", || {
        ticks += 100;
        busy(ticks);
        machine.read(&max) == "3000000"
    });
    until("the limit is back", || machine.read(&max) == "1600000");
    assert!(running.finish().succeeded().stderr.contains("Other programs used the job's CPUs"));
}

fn joules_are_never_made_up() {
    let machine = Sysroot::of_own_cpus(1);
    let refused = run(&mut run_on(&machine, &["--goal", "edp"], "echo started"));
    assert_eq!(refused.refused("no energy meter").refused("--power-model").stdout, "");

    let modelled =
        run(&mut run_on(&machine, &["--goal", "energy", "--power-model", "50,0"], "true")).succeeded();
    let energy = &summary(&machine)["cpu"]["energy"];
    assert!(
        modelled.stderr.contains("50.0 W on average (estimated") && energy["label"] == "estimated",
        "{energy}"
    );

    let dead_meter = Sysroot::of_own_cpus(1).rapl();
    run(&mut run_on(&dead_meter, &["--goal", "energy", "--base-power", "9"], "true")).succeeded();
    assert!(summary(&dead_meter)["cpu"]["energy"].is_null());

    for (flags, cause) in [
        (["--power-model", "50"], "such as 60,4.5"),
        (["--max-slowdown", "lots"], "such as 10%"),
        (["--policy", "static"], "needs a model"),
        (["--progress", "(unclosed"], "--progress"),
    ] {
        run(&mut run_on(&machine, &flags, "true")).refused(cause);
    }
}

fn compare_gives_joules() {
    let machine = Sysroot::of_own_cpus(1).cpufreq().rapl();
    train(&machine, "freq_mhz", &["1600", "3000"]);
    let spend =
        format!("echo $(($(cat {METER}) + $(cat {}))) 1<>{METER}", machine.policy_file("scaling_max_freq"));
    let mut compare = trimtab_on(&machine);
    compare.args(["compare", "--json", "--pairs", "2", "--tune", "cpu", "--out", "out"]).args(STATIC);
    let result: serde_json::Value =
        serde_json::from_str(&run(compare.args(["sh", "-c", &spend])).succeeded().stdout).unwrap();
    // A run of over 10 s is read midway, when the made-up meter stands still and is not believed.
    let times = ["untuned_s", "tuned_s"].iter().flat_map(|key| result[key].as_array().unwrap());
    match result["energy"]["ratio"]["ratio"].as_f64() {
        Some(ratio) => assert!((ratio - 1.6 / 3.0).abs() < 1e-6, "{result}"),
        None => assert!(times.filter_map(|time| time.as_f64()).any(|seconds| seconds > 9.0), "{result}"),
    }
}
