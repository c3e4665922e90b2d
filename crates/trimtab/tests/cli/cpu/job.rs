//! A job whose progress and power follow its own settings and the clock, so that load does not change the best one.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use trimtab_host::cpu::CpuSet;

const FLAG: &str = "--be-cpu-job";
pub const METER: &str = "sys/class/powercap/intel-rapl:0/energy_uj";

/// A shell command for the job, which writes its id to the file `name`, and runs until there is a file `stop`.
///
/// `leader` is 8 times faster on one CPU, and gains a thread when there is a file `grow`. `frugal` works equally
/// fast at any frequency. `forker` starts a child from its working thread when there is a file `fork`.
/// `deserter` leaves an orphan and exits as soon as it is packed.
pub fn command(name: &str) -> String {
    format!("{} {FLAG} {name}", testkit::guest::quoted(&std::env::current_exe().unwrap().to_string_lossy()))
}

pub fn be_it_if_asked() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, name] = &arguments[..]
        && flag == FLAG
    {
        be(name);
        std::process::exit(0);
    }
}

fn be(name: &str) {
    let goes_on = || !Path::new("stop").exists() && Path::new("sys").exists();
    thread::scope(|scope| {
        scope.spawn(|| work(name, goes_on));
        fs::write(format!("{name}.draft"), std::process::id().to_string()).unwrap();
        fs::rename(format!("{name}.draft"), name).unwrap();
        while goes_on() {
            if name == "leader" && fs::remove_file("grow").is_ok() {
                scope.spawn(|| work("helper", goes_on));
            }
            thread::sleep(Duration::from_millis(100));
        }
    });
}

fn work(name: &str, goes_on: impl Fn() -> bool) {
    let open = |path: &Path| -> File { OpenOptions::new().write(true).open(path).unwrap() };
    let counter = matches!(name, "leader" | "frugal")
        .then(|| open(std::env::var("TRIMTAB_PROGRESS").unwrap().as_ref()));
    let meter = (name == "frugal").then(|| open(METER.as_ref()));
    let limit =
        format!("sys/devices/system/cpu/cpufreq/policy{}/scaling_max_freq", testkit::sysroot::own_cpus()[0]);
    let (mut last, mut done, mut microjoules, mut children) = (Instant::now(), 0, 0, Vec::new());
    while goes_on() {
        thread::sleep(Duration::from_millis(4));
        let spinning = Instant::now();
        while spinning.elapsed() < Duration::from_millis(1) {}
        let micros = std::mem::replace(&mut last, Instant::now()).elapsed().as_micros() as u64;
        let packed = CpuSet::of_thread(0).unwrap().len() == 1;
        done += micros * if packed && name == "leader" { 8 } else { 1 };
        counter.iter().for_each(|file| file.write_all_at(&done.to_le_bytes(), 0).unwrap());
        if let Some(meter) = &meter {
            // The file is empty for a moment while it is written.
            let khz = fs::read_to_string(&limit)
                .ok()
                .and_then(|text| text.trim().parse().ok())
                .unwrap_or(3_000_000_u64);
            microjoules += micros * (khz / 300_000).pow(2);
            meter.write_all_at(format!("{microjoules:020}\n").as_bytes(), 0).unwrap();
        }
        if name == "deserter" && packed {
            Command::new("sh")
                .args(["-c", "sleep 600 >/dev/null 2>&1 & echo $! >orphan.draft; mv orphan.draft orphan"])
                .status()
                .unwrap();
            std::process::exit(0);
        }
        if name == "forker" && packed && fs::remove_file("fork").is_ok() {
            let script = "echo $$ >child.draft; mv child.draft child; exec sleep 600";
            children.push(Command::new("sh").args(["-c", script]).spawn().unwrap());
        }
    }
    for mut child in children {
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}
