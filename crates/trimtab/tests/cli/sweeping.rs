//! `trimtab sweep` on a made-up machine.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use testkit::sysroot::Sysroot;
use testkit::{Need, Trial, run, trial, until};
use trimtab_host::Process;
use trimtab_host::job::signals::{SIGKILL, SIGTERM, send};

use crate::trimtab;

pub fn trials() -> Vec<Trial> {
    vec![
        trial("sweep::each_run_has_its_setting_and_its_energy", &[Need::TwoCpus], each_run_has_its_setting),
        trial("sweep::goes_on_after_a_failure_and_a_budget", &[], goes_on),
        trial("sweep::nothing_outlives_it", &[], nothing_outlives_it),
        trial("sweep::the_kernels_run", &[Need::TwoCpus], the_kernels_run),
        trial("sweep::shares_are_scaled_to_the_median_node", &[], shares_are_scaled),
        trial("sweep::bad_requests_are_refused", &[], bad_requests),
    ]
}

fn sweep(machine: &Sysroot) -> Command {
    let mut command = trimtab();
    command.envs(machine.variables()).current_dir(machine.path()).args(["sweep", "--json"]);
    command
}

fn counts(command: &mut Command) -> [u64; 3] {
    let result: Value = serde_json::from_str(&run(command).succeeded().stdout).unwrap();
    ["runs", "earlier_runs", "remaining_runs"].map(|key| result[key].as_u64().unwrap())
}

fn column(machine: &Sysroot, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_path(machine.path().join("sweep.csv")).unwrap();
    let at = reader.headers().unwrap().iter().position(|column| column == name).unwrap();
    reader.records().map(|row| row.unwrap()[at].to_owned()).collect()
}

fn each_run_has_its_setting() {
    let machine = Sysroot::of_own_cpus(2).cpufreq().rapl();
    let (before, max) = (machine.settings(), machine.policy_file("scaling_max_freq"));
    let meter = "sys/class/powercap/intel-rapl:0/energy_uj";
    // The counter is rewritten in place, so that it is never seen empty.
    let spend = |joules| format!("echo $(($(cat {meter}) + {joules}000000)) 1<>{meter}");
    let workload = format!("probe/a=echo $(nproc) $(($(cat {max}) / 1000)) >>seen; {}", spend(3));
    let prepare = format!("echo $TRIMTAB_WORKLOAD $(nproc) $(cat {max}) >>prepared; {}", spend(5));
    let mut command = sweep(&machine);
    command.env_remove("OMP_NUM_THREADS").args(["--knobs", "cores,freq_mhz"]);
    assert_eq!(counts(command.args(["--workload", &workload, "--prepare", &prepare])), [16, 0, 0]);

    let pairs = column(&machine, "set.cores").into_iter().zip(column(&machine, "set.freq_mhz"));
    let recorded: Vec<_> = pairs.map(|(cores, mhz)| format!("{cores} {mhz}")).collect();
    assert_eq!(machine.read("seen").lines().collect::<Vec<_>>(), recorded);
    assert_eq!(recorded[0], "2 3000");
    assert_eq!(machine.read("prepared").lines().collect::<Vec<_>>(), ["probe/a 2 3000000"; 16]);
    assert_eq!(column(&machine, "group"), ["probe"; 16]);
    // A meter that stands still for a second is not believed.
    for (joules, seconds) in column(&machine, "energy_j").iter().zip(column(&machine, "time_s")) {
        assert!(joules == "3" || seconds.parse::<f64>().unwrap() >= 1.0, "{joules} J in {seconds} s");
    }
    assert_eq!(machine.settings(), before);
}

fn goes_on() {
    let machine = Sysroot::of_own_cpus(1).cpufreq();
    let before = machine.settings();
    let third_fails = "w=echo >>count; test $(wc -l <count) != 3 || { echo out of cheese >&2; exit 4; }";
    run(sweep(&machine).args(["--workload", third_fails]))
        .refused("out of cheese")
        .refused("energy is not recorded");
    assert_eq!(machine.settings(), before);
    assert_eq!(counts(sweep(&machine).args(["--workload", "w=sleep 600", "--budget", "0.1s"])), [0, 2, 6]);
    assert_eq!(counts(sweep(&machine).args(["--workload", third_fails, "--repeats", "2"])), [14, 2, 0]);
    assert_eq!(column(&machine, "energy_j"), ["NA"; 16]);
}

fn nothing_outlives_it() {
    for signal in [SIGTERM, SIGKILL] {
        let machine = Sysroot::of_own_cpus(1).cpufreq();
        let (before, max) = (machine.settings(), machine.policy_file("scaling_max_freq"));
        let workload =
            format!("w=test $(cat {max}) = 3000000 || {{ echo $$ >draft; mv draft pid; exec sleep 600; }}");
        let mut sweep = sweep(&machine);
        let mut sweep = sweep
            .args(["--workload", &workload])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        until("the workload hangs", || machine.path().join("pid").exists());
        let hung = Process::find(machine.read("pid").parse().unwrap()).unwrap();
        let stat = format!("/proc/{}/stat", sweep.id());
        until("the sweep waits for it", || fs::read_to_string(&stat).unwrap().contains(") S "));
        send(sweep.id(), signal);
        assert!(!sweep.wait().unwrap().success());
        until("all is back", || !hung.is_alive() && machine.settings() == before);
        assert_eq!(column(&machine, "set.freq_mhz"), ["3000"]);
    }
}

fn the_kernels_run() {
    let machine = Sysroot::of_own_cpus(2);
    assert_eq!(counts(sweep(&machine).args(["--rounds", "1"])), [12, 0, 0]);
    assert_eq!(
        column(&machine, "workload")[..6],
        ["streaming", "stencil", "sparse", "dense", "lookup", "contended"]
    );
}

fn shares_are_scaled() {
    let machine = Sysroot::of_own_cpus(1).cpufreq();
    let share = |node: &str, share: &str| {
        let mut command = sweep(&machine);
        command.env("SLURMD_NODENAME", node).args(["--out", ".", "--workload", "w=true", "--share", share]);
        command
    };
    let merge = || run(trimtab().current_dir(machine.path()).args(["sweep", "merge", "."]));
    merge().refused("shares.json");
    assert_eq!(counts(&mut share("a", "1/7")), [2, 0, 0]);
    assert_eq!(counts(&mut share("b", "1/7")), [0, 2, 0]);
    run(&mut share("b", "2/8")).refused("another number of shares");
    run(share("b", "2/7").args(["--repeats", "2"])).refused("another --repeats");
    run(share("b", "2/7").args(["--prepare", "true"])).refused("other commands");

    // Every node takes twice its time at race and half its energy. The last was lost in the middle of a row.
    let outline: Value = serde_json::from_str(&machine.read("shares.json")).unwrap();
    let header = "workload,set.freq_mhz,time_s,energy_j";
    for (share, node, race) in [(1, "a", 10), (2, "b", 20), (3, "c", 60)] {
        let (mhz, time, energy) = (&outline["settings"][share][0], race * 2, race * 5);
        let rows = format!("{header}\nw,3000,{race},{}\nw,{mhz},{time},{energy}", race * 10);
        machine.write(&format!("share-{share}.{node}.csv"), rows);
    }
    fs::write(machine.path().join("share-4.d.csv"), format!("{header}\nw,3000,1")).unwrap();
    let said = merge().succeeded().stdout;
    assert!(said.contains("500.0%") && said.contains("lacks 4 runs") && said.contains("=4,5,6,7,"), "{said}");
    assert_eq!(column(&machine, "time_s"), ["20", "40", "40", "40"]);
    assert_eq!(column(&machine, "energy_j"), ["200", "100", "100", "100"]);
}

fn bad_requests() {
    let machine = Sysroot::of_own_cpus(1).cpufreq();
    machine.write("notes.csv", "my,notes");
    for (arguments, cause) in [
        (&["--workload", "true"][..], "then = and a command"),
        (&["--workload", "a=true", "--workload", "A=false"], "two workloads"),
        (&["--share", "0/3", "--out", "shares"], "K from 1 to N"),
        (&["--share", "1/3"], "--out"),
        (&["--budget", "soon"], "such as 90s"),
        (&["--base-power", "NaN"], "give watts"),
        (&["--knobs", "uncore_mhz"], "no uncore frequency control"),
        (&["--out", "notes.csv"], "not a sweep's header"),
        (&["--", "/no/such/program"], "/no/such/program"),
    ] {
        run(sweep(&machine).args(arguments)).refused(cause);
    }
    assert_eq!(machine.read("notes.csv"), "my,notes");
    run(&mut sweep(&Sysroot::of_own_cpus(1))).refused("only one setting");
}
