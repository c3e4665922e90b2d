use std::fs;
use std::path::Path;
use std::rc::Rc;

use testkit::sysroot::Sysroot;

use super::meter::Meter;
use super::placement::{Placement, Residence};
use super::*;
use crate::journal::{Journal, Store};

const PACKAGE: &str = "sys/class/powercap/intel-rapl:0";

fn cpus(list: &str) -> CpuSet {
    CpuSet::from_list(list).unwrap()
}

fn meter(machine: &Sysroot, given: &str) -> Result<Meter, Missing> {
    let mut meter = Meter::open(machine.path(), &Topology::read(machine.path()).unwrap(), &cpus(given))?;
    meter.read(0.0);
    Ok(meter)
}

fn spend(machine: &Sysroot, zone: &str, joules: u64) {
    machine.write(&format!("sys/class/powercap/{zone}/energy_uj"), joules * 1_000_000);
}

#[test]
fn packages_and_dram_count_once_and_other_zones_not_at_all() {
    let machine = Sysroot::server(2, 2, 1).rapl();
    let repeats = [("intel-rapl:2", "psys"), ("intel-rapl-mmio:0", "package-0"), ("intel-rapl:0:1", "core")];
    repeats.iter().for_each(|(zone, name)| machine.zone(zone, name));
    let mut meter = meter(&machine, "0-3").unwrap();
    repeats.iter().for_each(|(zone, _)| spend(&machine, zone, 500));
    [("intel-rapl:0", 40), ("intel-rapl:1", 30), ("intel-rapl:0:0", 5)]
        .into_iter()
        .for_each(|(zone, joules)| spend(&machine, zone, joules));
    let wanted =
        Energy { joules: 75.0, package_joules: Some(70.0), dram_joules: Some(5.0), dropped_seconds: 0.0 };
    assert_eq!(meter.read(1.0), wanted);
}

#[test]
fn dies_mirror_one_counter_on_amd_but_not_on_intel() {
    for (vendor, joules) in [("AuthenticAMD", 50.0), ("GenuineIntel", 100.0)] {
        let machine = Sysroot::server(1, 2, 1);
        machine.write("proc/cpuinfo", format!("vendor_id : {vendor}"));
        machine.zone("intel-rapl:0", "package-0-die-0");
        machine.zone("intel-rapl:1", "package-0-die-1");
        let mut meter = meter(&machine, "0-1").unwrap();
        ["intel-rapl:0", "intel-rapl:1"].into_iter().for_each(|zone| spend(&machine, zone, 50));
        assert_eq!(meter.read(1.0).joules, joules);
    }
}

#[test]
fn a_wrap_is_bridged_and_what_cannot_be_known_is_dropped() {
    // A range, the counter after one second from 990 J, and the joules and dropped seconds that follow.
    for (range, after, wanted) in [
        ("1000000000", 20, (30.0, 0.0)),
        ("unreadable", 20, (0.0, 1.0)),
        ("262143328850", 20, (0.0, 1.0)),
        ("262143328850", 90_000, (0.0, 1.0)),
        ("262143328850", 990, (0.0, 1.0)),
    ] {
        let machine = Sysroot::server(1, 1, 1).rapl();
        machine.write(&format!("{PACKAGE}/max_energy_range_uj"), range);
        spend(&machine, "intel-rapl:0", 990);
        let mut meter = meter(&machine, "0").unwrap();
        spend(&machine, "intel-rapl:0", after);
        let energy = meter.read(1.0);
        assert_eq!((energy.joules, energy.dropped_seconds), wanted, "{range} {after}");
        spend(&machine, "intel-rapl:0", after + 7);
        assert_eq!(meter.read(2.0).joules, wanted.0 + 7.0);
    }
}

#[test]
fn a_meter_is_trusted_only_for_whole_sockets() {
    let machine = Sysroot::server(2, 2, 1).rapl();
    assert!(meter(&machine, "0-2").err().unwrap().cause.contains("not the job's"));
    let mut second_socket = meter(&machine, "2-3").unwrap();
    [("intel-rapl:0", 40), ("intel-rapl:1", 30)]
        .into_iter()
        .for_each(|(zone, joules)| spend(&machine, zone, joules));
    assert_eq!(second_socket.read(1.0).joules, 30.0);
    fs::remove_file(machine.path().join(PACKAGE).join("energy_uj")).unwrap();
    assert!(meter(&machine, "0-3").err().unwrap().fix.contains("root"));
}

#[test]
fn hwmon_serves_where_rapl_is_absent() {
    let machine = Sysroot::server(1, 2, 1);
    assert!(meter(&machine, "0-1").err().unwrap().cause.contains("no energy meter"));
    machine.write("sys/class/hwmon/hwmon3/device/name", "power_meter");
    machine.write("sys/class/hwmon/hwmon3/device/power1_average", 200_000_000);
    assert_eq!(meter(&machine, "0-1").unwrap().read(2.0).joules, 400.0);
    for (name, value) in
        [("1_label", "Ecore000"), ("1_input", "0"), ("2_label", "Esocket0"), ("2_input", "0")]
    {
        machine.write(&format!("sys/class/hwmon/hwmon4/energy{name}"), value);
    }
    let mut sockets = meter(&machine, "0-1").unwrap();
    machine.write("sys/class/hwmon/hwmon4/energy2_input", 9_000_000);
    assert_eq!((sockets.kind, sockets.read(1.0).joules), (MeterKind::Hwmon, 9.0));
}

#[test]
fn placement_stays_within_the_job_and_near_its_memory() {
    let machine = Sysroot::server(2, 2, 2);
    let topology = Topology::read(machine.path()).unwrap();
    let mut far = Residence::new();
    usage::add_residence(
        "7f00 default anon=9 N0=600 kernelpagesize_kB=4\n7f01 huge N1=2 kernelpagesize_kB=2048",
        &mut far,
    );
    for (given, setting, residence, wanted) in [
        ("0-7", Setting::default(), &far, "0-7"),
        ("0-7", [(Knob::Sockets, 1)].into(), &Residence::new(), "0-3"),
        ("0-7", [(Knob::Sockets, 1)].into(), &far, "4-7"),
        ("0-7", [(Knob::Smt, 1)].into(), &far, "0,2,4,6"),
        ("0-7", [(Knob::Cores, 1)].into(), &far, "0-1,4-5"),
        ("1-3,7", [(Knob::Smt, 1), (Knob::Sockets, 1)].into(), &Residence::new(), "1-2"),
    ] {
        assert_eq!(
            Placement::new(&topology, &cpus(given)).cpus(&setting, residence),
            cpus(wanted),
            "{setting}"
        );
    }
}

fn ceiling(machine: &Sysroot, knob: Knob, given: &str) -> Result<ceiling::Ceiling, Missing> {
    ceiling::Ceiling::find(knob, machine.path(), &Topology::read(machine.path()).unwrap(), &cpus(given))
}

#[test]
fn a_shared_knob_needs_every_cpu_behind_it() {
    let machine = Sysroot::server(2, 2, 2).cpufreq().rapl().uncore();
    for (knob, given, files) in [
        (Knob::FreqMhz, "0-1", Some(2)),
        (Knob::FreqMhz, "0,2", None),
        (Knob::UncoreMhz, "4-7", Some(1)),
        (Knob::UncoreMhz, "0-5", None),
        (Knob::CapW, "0-7", Some(2)),
        (Knob::CapW, "0-1", None),
    ] {
        assert_eq!(
            ceiling(&machine, knob, given).ok().map(|found| found.files().count()),
            files,
            "{knob:?} {given}"
        );
    }
}

#[test]
fn turbo_above_a_table_is_switched_and_not_capped() {
    let machine = Sysroot::server(1, 1, 1).cpufreq();
    for (name, value) in [
        ("policy0/scaling_available_frequencies", "2800000 2100000 1500000 "),
        ("policy0/scaling_max_freq", "2800000"),
        ("policy0/cpuinfo_max_freq", "3739225"),
        ("boost", "1"),
    ] {
        machine.write(&format!("sys/devices/system/cpu/cpufreq/{name}"), value);
    }
    let ceiling = ceiling(&machine, Knob::FreqMhz, "0").unwrap();
    assert_eq!(ceiling.values, [1500, 2100, 2800, 3739]);
    let writes = |mhz| {
        let named = |(path, value): (std::path::PathBuf, u64)| {
            format!("{}={value}", path.file_name().unwrap().display())
        };
        ceiling.writes(mhz).into_iter().map(named).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([3739, 2800, 2100].map(writes), ["", "boost=0", "boost=0 scaling_max_freq=2100000"]);
}

fn processors(machine: &Sysroot, run: &Path) -> (LocalProcessors, Rc<Journal>) {
    let journal = Rc::new(Journal::new(Store::at(run.join("run"))).unwrap());
    (LocalProcessors::for_children(machine.path(), journal.clone()).unwrap(), journal)
}

#[test]
fn limits_come_down_with_their_minimum_and_go_back() {
    let (machine, run) = (Sysroot::of_own_cpus(1).cpufreq().rapl().uncore(), tempfile::tempdir().unwrap());
    let [min, max] = ["scaling_min_freq", "scaling_max_freq"].map(|name| machine.policy_file(name));
    machine.write(&min, 2_000_000);
    let before = machine.settings();
    let (mut processors, journal) = processors(&machine, run.path());
    let lowest =
        Setting(processors.abilities().offer.knobs.iter().map(|(knob, values)| (*knob, values[0])).collect());
    assert_eq!(lowest.to_string(), "freq_mhz=1000 uncore_mhz=1200 cap_w=75");
    processors.apply(&lowest).unwrap();
    let cap = format!("{PACKAGE}/constraint_0_power_limit_uw");
    assert_eq!([&min, &max, &cap].map(|file| machine.read(file)), ["1000000", "1000000", "75000000"]);
    processors.apply(&[(Knob::FreqMhz, 2400)].into()).unwrap();
    assert_eq!([&min, &max, &cap].map(|file| machine.read(file)), ["2000000", "2400000", "150000000"]);
    assert!(journal.close().problems.is_empty());
    assert_eq!(machine.settings(), before);
}

#[test]
fn an_administrators_limit_stays_whether_or_not_one_was_held() {
    for first in [3000, 1600] {
        let (machine, run) = (Sysroot::of_own_cpus(1).cpufreq(), tempfile::tempdir().unwrap());
        let max = machine.policy_file("scaling_max_freq");
        let (mut processors, journal) = processors(&machine, run.path());
        processors.apply(&[(Knob::FreqMhz, first)].into()).unwrap();
        machine.write(&max, 1_100_000);
        for mhz in [2400, 1000] {
            assert_eq!(processors.apply(&[(Knob::FreqMhz, mhz)].into()).unwrap().yielded, [Knob::FreqMhz]);
        }
        journal.close();
        assert_eq!(machine.read(&max), "1100000");
    }
}

#[test]
fn features_are_rates_and_a_missing_sensor_gives_none() {
    let to = Reading {
        seconds: 2.0,
        counts: [Some(8e9), Some(4e9), None, Some(4e6), Some(1e6)],
        ..Reading::default()
    };
    let features = Span { from: &Reading::default(), to: &to }.features(2, Some(2000));
    let wanted = [
        ("exec", 1.0),
        ("ipc", 2.0),
        ("freq", 0.5),
        ("l2miss", 2.0),
        ("l3miss", 0.5),
        ("l3hit", 0.75),
        ("l2mpi", 0.0005),
        ("l3mpi", 0.000125),
        ("inst", 4000.0),
    ];
    assert_eq!(features, wanted);
}
