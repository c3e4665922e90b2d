//! A made-up machine: a folder that looks like /sys, for `TRIMTAB_SYSROOT` and `doctor --sysroot`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

const CPUS: &str = "sys/devices/system/cpu";

pub struct Sysroot {
    folder: tempfile::TempDir,
    cpus: Vec<usize>,
    sockets: usize,
}

/// The CPUs on which this thread may run.
pub fn own_cpus() -> Vec<usize> {
    let allowed = rustix::thread::sched_getaffinity(None).expect("a thread can read its own mask");
    (0..rustix::thread::CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect()
}

impl Sysroot {
    /// CPUs are numbered core by core, and each socket is a NUMA node.
    pub fn server(sockets: usize, cores: usize, threads: usize) -> Self {
        Sysroot::new((0..sockets * cores * threads).collect(), sockets, threads)
    }

    /// One socket made of the first `count` of [`own_cpus`], so that affinity really works on it.
    pub fn of_own_cpus(count: usize) -> Self {
        Sysroot::new(own_cpus().into_iter().take(count).collect(), 1, 1)
    }

    fn new(cpus: Vec<usize>, sockets: usize, threads: usize) -> Self {
        let machine = Sysroot { folder: tempfile::tempdir().expect("a temporary folder"), cpus, sockets };
        for (socket, members) in machine.cpus.chunks(machine.cpus.len() / sockets).enumerate() {
            machine.write(&format!("sys/devices/system/node/node{socket}/cpulist"), list(members));
            for core in members.chunks(threads) {
                for cpu in core {
                    machine.write(&format!("{CPUS}/cpu{cpu}/topology/physical_package_id"), socket);
                    machine.write(&format!("{CPUS}/cpu{cpu}/topology/thread_siblings_list"), list(core));
                }
            }
        }
        machine
    }

    /// Active intel_pstate from 1000 to 3000 MHz, with turbo above 2400.
    pub fn cpufreq(self) -> Self {
        for cpu in &self.cpus {
            let write =
                |name, value: &dyn Display| self.write(&format!("{CPUS}/cpufreq/policy{cpu}/{name}"), value);
            write("related_cpus", cpu);
            write("scaling_driver", &"intel_pstate");
            write("base_frequency", &2_400_000);
            for name in ["cpuinfo_min_freq", "scaling_min_freq", "scaling_cur_freq"] {
                write(name, &1_000_000);
            }
            for name in ["cpuinfo_max_freq", "scaling_max_freq"] {
                write(name, &3_000_000);
            }
        }
        self
    }

    /// A package zone with a limit of 150 W, and a DRAM zone, for each socket.
    pub fn rapl(self) -> Self {
        for socket in 0..self.sockets {
            self.zone(&format!("intel-rapl:{socket}"), &format!("package-{socket}"));
            self.zone(&format!("intel-rapl:{socket}:0"), "dram");
            let constraint = format!("sys/class/powercap/intel-rapl:{socket}/constraint_0");
            self.write(&format!("{constraint}_name"), "long_term");
            self.write(&format!("{constraint}_power_limit_uw"), 150_000_000);
        }
        self
    }

    pub fn uncore(self) -> Self {
        for socket in 0..self.sockets {
            for (name, khz) in [("initial_min", 800_000), ("min", 800_000), ("max", 2_400_000)] {
                self.write(
                    &format!("{CPUS}/intel_uncore_frequency/package_{socket:02}_die_00/{name}_freq_khz"),
                    khz,
                );
            }
        }
        self
    }

    pub fn zone(&self, zone: &str, name: &str) {
        for (file, value) in [("name", name), ("energy_uj", "0"), ("max_energy_range_uj", "262143328850")] {
            self.write(&format!("sys/class/powercap/{zone}/{file}"), value);
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The environment in which trimtab takes this for the machine, and keeps its journals here.
    pub fn variables(&self) -> [(&'static str, PathBuf); 2] {
        [("TRIMTAB_SYSROOT", self.path().to_owned()), ("TRIMTAB_RUN_DIR", self.path().join("run"))]
    }

    /// The CPUs, as `taskset -c` takes them.
    pub fn cpu_list(&self) -> String {
        list(&self.cpus)
    }

    /// A file of the first CPU's cpufreq policy.
    pub fn policy_file(&self, name: &str) -> String {
        format!("{CPUS}/cpufreq/policy{}/{name}", self.cpus[0])
    }

    pub fn write(&self, file: &str, value: impl Display) {
        let path = self.path().join(file);
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| fs::write(&path, format!("{value}\n")))
            .expect("the made-up machine can be written");
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path().join(file)).expect("the file is there").trim().to_owned()
    }

    /// Every file but the meters and the achieved frequency, for checking that all was put back.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let (mut settings, mut pending) = (BTreeMap::new(), vec!["sys".to_owned()]);
        while let Some(name) = pending.pop() {
            match fs::read_dir(self.path().join(&name)) {
                Ok(entries) => {
                    pending.extend(
                        entries.flatten().map(|entry| format!("{name}/{}", entry.file_name().display())),
                    );
                }
                Err(_) if name.ends_with("energy_uj") || name.ends_with("cur_freq") => {}
                Err(_) => drop(settings.insert(name.clone(), self.read(&name))),
            }
        }
        settings
    }
}

fn list(cpus: &[usize]) -> String {
    cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}
