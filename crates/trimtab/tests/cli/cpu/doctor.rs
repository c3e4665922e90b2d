//! `doctor --sysroot` on copies of real machines.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use testkit::{Need, Trial, run, shared_data, trial};

use crate::trimtab;

pub fn trials() -> Vec<Trial> {
    vec![
        trial("doctor::counts_what_is_online", &[Need::SharedData], || {
            for (name, [sockets, cores, threads]) in [
                ("16em64t-4s2c2t", [4, 8, 16]),
                ("16em64t-4s2c2t-offlines", [4, 7, 12]),
                ("20em64t-hybrid-1p6c2t+2ca4co1t", [1, 14, 20]),
                ("128arm-2pa2n8cluster4co", [2, 128, 128]),
            ] {
                let folder = unpacked(&format!("{name}.tar.bz2"));
                let wanted = json!({"sockets": sockets, "cores": cores, "threads": threads});
                assert_eq!(diagnosis(&folder.path().join(name))["topology"], wanted, "{name}");
            }
        }),
        trial("doctor::offers_frequencies_under_every_driver", &[Need::SharedData], || {
            let folder = unpacked("cpufreq-drivers.tar.xz");
            for (name, driver, threads, mhz) in [
                ("clx4s0", "intel_pstate", 192, &[1000, 1400, 1800, 2400, 2700, 3100, 3500, 3900][..]),
                ("hswex0", "intel_cpufreq", 144, &[1200, 1500, 1800, 2100, 2400, 2700, 3000, 3300]),
                ("adl0", "intel_pstate", 16, &[1200, 1700, 2100, 2700, 3200, 3700, 4200, 4700]),
                ("milan0", "acpi-cpufreq", 128, &[1500, 2100, 2800, 3739]),
                ("turin0", "amd-pstate-epp", 256, &[1300, 1800, 2200, 2700, 3100, 3600, 4000, 4410]),
            ] {
                let root = folder.path().join(name);
                expand(&root);
                let found = diagnosis(&root);
                let found = [
                    &found["cpu"]["driver"],
                    &found["topology"]["threads"],
                    &found["cpu"]["knobs"]["freq_mhz"],
                ];
                assert_eq!(json!(found), json!([driver, threads, mhz]), "{name}");
            }
        }),
        trial("doctor::refuses_a_folder_that_is_no_machine", &[], || {
            run(trimtab().args(["doctor", "--sysroot"]).arg(tempfile::tempdir().unwrap().path()))
                .refused("no CPUs");
        }),
    ]
}

fn unpacked(archive: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let archive = shared_data().join("machines").join(archive);
    run(Command::new("tar").args(["--exclude=cache", "-xf"]).arg(archive).current_dir(&folder)).succeeded();
    folder
}

/// Turns `mode|path|value` lines into files.
fn expand(root: &Path) {
    let lines = fs::read_to_string(root.join("sys/inlinefiles.txt")).unwrap();
    for (path, value) in lines.lines().filter_map(|line| line.split_once("|/")?.1.split_once('|')) {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, value)).unwrap();
    }
}

fn diagnosis(root: &Path) -> Value {
    serde_json::from_str(&run(trimtab().args(["doctor", "--json", "--sysroot"]).arg(root)).succeeded().stdout)
        .unwrap()
}
