//! Frequency on the nodes' made-up machines, which Slurm's own `--cpu-freq` reaches too.

use testkit::sysroot::own_cpus;

use super::*;

const FRUGAL: &str = "trimtab run --tune cpu --goal energy --policy static";
const SHOW: &str = "cat /sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_max_freq";
const LOWERED: &str = "1600000";
const FULL: &str = "3000000";

/// Its policy, which is also returned, has a model that starts every job at 1600 MHz.
fn frugal_site(more: &str) -> (Site, String) {
    let site = Site::new("");
    let sweep: String = ["a", "b", "c"].map(|name| format!("{name},1600,1,1\n{name},3000,1,10\n")).concat();
    fs::write(site.cluster.path("home/sweep.csv"), format!("workload,set.freq_mhz,time_s,energy_j\n{sweep}"))
        .unwrap();
    site.cluster.ask("trimtab train sweep.csv --out model");
    let model = site.cluster.path("home/model");
    let policy =
        format!("models = [{model:?}]\ncpu = {{ knobs = [\"freq_mhz\"], power_model = \"1,50\" }}\n{more}");
    site.cluster.write_policy(&policy);
    (site, policy)
}

impl Site {
    fn limit(&self) -> String {
        let machine = &self.cluster.nodes[0].machine;
        machine.read(&machine.policy_file("scaling_max_freq"))
    }

    #[track_caller]
    fn has_limit(&self, khz: &str) {
        until(&format!("the limit is {khz}"), || self.limit() == khz);
    }

    /// Returns the limit that Slurm set, once a step waits at this gate.
    fn slurms_limit(&self, gate: &str) -> String {
        self.reaches(gate);
        let limit = self.limit();
        assert!(![LOWERED, FULL].contains(&limit.as_str()), "{limit}");
        limit
    }
}

fn step_with_frequency(name: &str) -> String {
    format!("srun -n{} --cpu-freq=1200000-2500000:PowerSave sh -c \"{}\"", own_cpus().len(), gate(name))
}

fn only_the_jobs_own_cpus_are_slowed() {
    let (site, _) = frugal_site("");
    let (cpus, all) = (own_cpus(), site.cluster.nodes[0].machine.cpu_list());
    let lowered = |words: &str| {
        let ran = site.srun(&format!("-w node1 {words} {FRUGAL} --"), SHOW).succeeded();
        site.cluster.is_idle();
        assert_eq!(site.limit(), FULL);
        (ran.stdout.matches(LOWERED).count(), ran.stderr)
    };
    assert_eq!(lowered(&format!("--exclusive -n1 --cpu-bind=map_cpu:{}", cpus[0])).0, cpus.len());
    assert_eq!(lowered("-n1 --cpu-bind=threads").0, 1);
    let (count, said) = lowered(&format!("-n1 taskset -c {all}"));
    assert!(count == 0 && said.contains("and Slurm gave it 1"), "{said}");

    // The second task is bound to a CPU of its own, and has not called.
    let script = format!(
        "if [ $SLURM_PROCID = 0 ]; then {FRUGAL} -- sh -c '{SHOW}; touch seen'; else {}; fi",
        gate("seen")
    );
    let ran = site.srun("-w node1 -n2 --cpu-bind=threads", &script);
    assert_eq!(ran.succeeded().stdout.matches(LOWERED).count(), 2);
}

fn cpus_run_untuned_near_the_time_limit() {
    // The last part of ten minutes begins after 39 s.
    let (site, _) = frugal_site("slurm.race_share = \"93.5%\"");
    let script = format!("srun {FRUGAL} -- sh -c '{SHOW}; {}'", gate("end"));
    let job = site.cluster.sbatch(NOBODY, "-w node1 --exclusive --time=10", &script);
    site.reaches("end");
    site.has_limit(FULL);
    site.open("end");
    site.ends_well(job);
    let said = site.text(&format!("{job}.out"));
    assert!(said.contains(LOWERED) && said.contains("time limit is near"), "{said}");
}

fn cpu_freq_wins_and_leaves_no_limit_of_ours() {
    let (site, policy) = frugal_site("");
    let cluster = &site.cluster;
    let as_root = format!("env TRIMTAB_SYSROOT=/run/machine {FRUGAL} --model model --power-model 1,50");
    for (uid, trimtab) in [(NOBODY, FRUGAL), (0, &as_root)] {
        let [start, step, end] = ["start", "step", "end"].map(|name| format!("{name}{uid}"));
        let script =
            format!("{trimtab} -- sh -c '{}; {}; {}'", gate(&start), step_with_frequency(&step), gate(&end));
        let job = cluster.sbatch(uid, "-w node1 --exclusive", &script);
        site.has_limit(LOWERED);
        site.open(&start);
        let asked = site.slurms_limit(&step);
        until("the tuner has given up its claims", || {
            let records = fs::read_dir(cluster.nodes[0].agent.path("journals/values")).unwrap();
            records.flatten().all(|record| record.path().extension() != Some("json".as_ref()))
        });
        assert_eq!(site.limit(), asked);
        site.open(&step);
        site.reaches(&end);
        site.has_limit(FULL);
        site.open(&end);
        site.ends_well(job);
        let said = site.text(&format!("{job}.out"));
        assert!(said.contains("Someone else set freq_mhz") && !said.contains("NOT"), "{said}");
    }

    // The tuning ends first, so Slurm puts the lowered limit back when only the epilog is left to lift it.
    let script = format!("{FRUGAL} -- sh -c '{}; {}; {SHOW}'", gate("start"), step_with_frequency("step"));
    let job = cluster.sbatch(NOBODY, "-w node1 --exclusive", &script);
    site.has_limit(LOWERED);
    site.open("start");
    let asked = site.slurms_limit("step");
    cluster.write_policy(&format!("enabled = false\n{policy}"));
    cluster.nodes[0].agent.logs("which the epilog lifts");
    assert_eq!(site.limit(), asked);
    site.open("step");
    site.ends_well(job);
    assert!(site.text(&format!("{job}.out")).contains(LOWERED));
    assert_eq!((site.limit().as_str(), cluster.nodes[0].agent.journals()), (FULL, 0));
}

fn a_comment_asks_for_energy_and_cpu_freq_overrules_it() {
    let (site, _) = frugal_site("");
    // Its work follows the clock, whatever the load and the frequency.
    let work = r#"until (-e "end") { open F, "/proc/uptime"; sysseek STDOUT, 0, 0; syswrite STDOUT, pack "Q", <F> * 100; select undef, undef, undef, 0.02 }"#;
    let script = format!("head -c 8 /dev/zero >count; TRIMTAB_PROGRESS=$PWD/count perl -e '{work}' 1<>count");
    let flags = "-w node1 --exclusive --comment=trimtab=energy:25%";
    let job = site.cluster.sbatch(NOBODY, &format!("{flags} --cpu-freq=Performance"), &script);
    until("it yields", || site.cluster.nodes[0].agent.status()["totals"]["decisions"]["yield"] == 1);
    assert_eq!(site.limit(), FULL);
    site.cluster.ask(&format!("scancel {job}"));
    let job = site.cluster.sbatch(NOBODY, flags, &script);
    until("the limit is lowered", || site.limit().parse().is_ok_and(|khz: u32| khz < 3_000_000));
    site.open("end");
    site.ends_well(job);
    let cpu = &site.reports(job)[0]["cpu"];
    assert!(cpu["goal"] == "energy" && cpu["max_slowdown"] == 0.25 && site.limit() == FULL, "{cpu}");
}

pub fn trials() -> Vec<Trial> {
    named(
        &[],
        &[
            ("cpu_freq_wins_and_leaves_no_limit_of_ours", cpu_freq_wins_and_leaves_no_limit_of_ours),
            ("cpus_run_untuned_near_the_time_limit", cpus_run_untuned_near_the_time_limit),
            ("only_the_jobs_own_cpus_are_slowed", only_the_jobs_own_cpus_are_slowed),
            (
                "a_comment_asks_for_energy_and_cpu_freq_overrules_it",
                a_comment_asks_for_energy_and_cpu_freq_overrules_it,
            ),
        ],
    )
}
