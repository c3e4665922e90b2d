//! The knobs and counters on real kernels.

use std::process::Command;

use testkit::guest::{Guest, Kernel, NEEDS, quoted};
use testkit::sysroot::Sysroot;
use testkit::{Need, Trial, repository, run, trial};

const ARM: &str = "aarch64-unknown-linux-musl";

pub fn trials() -> Vec<Trial> {
    let arm_needs = [NEEDS, &[Need::Program("qemu-system-aarch64"), Need::RustTarget(ARM)]].concat();
    vec![
        trial("guest::each_cpu_knob_is_set_and_restored", NEEDS, knobs),
        trial("guest::counters_count_a_known_loop_on_aarch64", &arm_needs, counters),
    ]
}

fn knobs() {
    let folder = Sysroot::server(1, 1, 1);
    let setting = |bits: u32| {
        format!("{},{},{},{}", 1 + bits / 8, 1 + bits / 4 % 2, 1 + bits / 2 % 2, 1200 << (bits % 2))
    };
    let settings: Vec<String> = (0..16).map(setting).collect();
    super::train(
        &folder,
        "sockets,cores,smt,freq_mhz",
        &settings.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let script = format!(
        "cd {}; TRIMTAB={}\n{}",
        quoted(&folder.path().to_string_lossy()),
        quoted(env!("CARGO_BIN_EXE_trimtab")),
        include_str!("knobs.sh")
    );
    let ran = Guest::new(Kernel::V6_12).cpus(2, 2, 2).cpufreq().run(&script).succeeded();
    for line in [
        "CPUs: 2 sockets, 4 cores, 8 threads; 32 settings on CPUs 0-7",
        "  freq_mhz: 1200 1600 2000 2400",
        "  driver: acpi-cpufreq",
        "restored after TERM",
        "restored after KILL",
        "swept 16 settings",
    ] {
        assert!(
            ran.stdout.lines().any(|printed| printed == line),
            "no {line:?} in\n{}{}",
            ran.stdout,
            ran.stderr
        );
    }
}

fn counters() {
    let built = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("count-loop");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository().join("xtask/count-loop")).args([
        "build",
        "--locked",
        "--target",
        ARM,
        "--target-dir",
    ]);
    run(cargo.arg(&built).env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_MUSL_LINKER", "rust-lld")).succeeded();
    let program = built.join(ARM).join("debug/count-loop");
    let printed = Guest::new(Kernel::Arm64).run(&quoted(&program.to_string_lossy())).succeeded().stdout;
    let count =
        |event: &str| printed.lines().find_map(|line| line.strip_prefix(event)?.trim().parse::<u64>().ok());
    // Starting the thread takes some instructions too.
    for event in ["Instructions", "Cycles"] {
        assert!(count(event).is_some_and(|count| (20_000_000..20_200_000).contains(&count)), "{printed}");
    }
    assert!(
        printed.contains("L3Misses absent"),
        "an event that the PMU lacks must not count zero: {printed}"
    );
}
