//! A throw-away copy of this system, with systemd as its process 1 and a scratch disk at /var/tmp.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use testkit::packages::{Packages, script};
use testkit::{Ran, c_program, run, until};
use trimtab_host::Process;
use trimtab_host::job::signals;
use trimtab_host::scratch::Cap;

use crate::bed::*;

/// It stops until the test has put it under the bed's limits.
const GATED: &str = "#!/bin/sh\nkill -STOP $$\nexec /var/tmp/reader random:900 -- /var/tmp/data\n";

/// The fields are dropped in this order.
pub struct Node {
    system: Started,
    init: Process,
    _cgroup: Cgroup,
    pub bed: Bed,
}

impl Node {
    /// The packages are in /var/tmp, and not yet installed.
    pub fn boot() -> Node {
        let bed = Bed::new();
        Packages::build(TRIMTAB.as_ref(), "", bed.disk.path());
        fs::write(bed.home.path().join("gated"), GATED).unwrap();
        // `install` writes them, so that no fork here holds them open.
        let programs = [c_program("reader", &[]), bed.home.path().join("gated")];
        run(Command::new("install").args(programs).arg(bed.disk.path())).succeeded();
        let cgroup = Cgroup::new(&bed);
        let mut sandbox = script("check/sandbox.sh");
        sandbox.arg(bed.disk.path()).arg("/run/check/boot.sh").arg(&cgroup.0).arg(bed.disk.disk().knob());
        let mut system = Started::new(sandbox.stdin(Stdio::null()), tempfile::tempdir().unwrap());
        until("systemd is process 1", || {
            let log = || fs::read_to_string(system.out.path().join("stderr")).unwrap();
            assert!(system.child.try_wait().unwrap().is_none(), "{}", log());
            cgroup.0.join("init.scope").exists()
        });
        let node = Node { init: system.process("systemd"), system, _cgroup: cgroup, bed };
        until("systemd has booted", || node.try_sh("systemctl is-active check.target").status.success());
        node
    }

    /// Runs a script as the node's root.
    pub fn try_sh(&self, script: &str) -> Ran {
        let mut command = Command::new("nsenter");
        command.arg(format!("--target={}", self.init.pid));
        command.args(["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "sh", "-ec", script]);
        run(command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HOME", "/run/home"))
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).succeeded().stdout.trim().to_owned()
    }

    /// A property of the agent's unit.
    pub fn agent(&self, property: &str) -> String {
        self.sh(&format!("systemctl show --value --property={property} trimtab-agent"))
    }

    pub fn has(&self, path: &str) -> bool {
        self.init.path(&format!("root{path}")).symlink_metadata().is_ok()
    }

    pub fn log(&self) -> String {
        self.try_sh("journalctl --no-pager --output=cat").stdout
    }

    /// Starts a unit of nobody's.
    pub fn start(&self, unit: &str, command: &str) {
        let Cap { per_second, bytes_per_second } = Cap::CLOUD;
        self.sh(&format!(
            "systemd-run --unit={unit} --uid=nobody --setenv=HOME=/var/tmp -p 'IOReadIOPSMax=/var/tmp {per_second}' \
             -p 'IOReadBandwidthMax=/var/tmp {bytes_per_second}' -p MemoryHigh=32M {command}"
        ));
    }

    /// Starts a unit that reads the data at random, behind the words of `prefix`. One may run at a time.
    pub fn start_reader(&mut self, unit: &str, prefix: &str) -> Process {
        self.start(unit, &format!("{prefix} /var/tmp/gated"));
        let gated = self.system.process("gated");
        until("the job waits", || fs::read_to_string(gated.path("stat")).unwrap().contains(") T "));
        // Where the controllers are v1's, systemd has none to limit the unit with.
        for folder in self.bed.limits.folders().iter().filter(|folder| folder.join("tasks").exists()) {
            fs::write(folder.join("cgroup.procs"), gated.pid.to_string()).unwrap();
        }
        signals::send(gated.pid, libc::SIGCONT);
        self.system.reader()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The node's journal:\n{}", self.log());
        }
        // Every process of the namespace ends with its first.
        signals::send(self.init.pid, libc::SIGKILL);
        let _ = self.system.child.wait();
    }
}

/// The v2 cgroup that systemd takes for its root.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new(bed: &Bed) -> Cgroup {
        let hybrid = Path::new("/sys/fs/cgroup/unified");
        let root = if hybrid.exists() { hybrid } else { Path::new("/sys/fs/cgroup") };
        let folder = root.join(format!("{}-systemd", bed.limits.folders()[0].file_name().unwrap().display()));
        fs::create_dir(&folder).unwrap();
        Cgroup(folder)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        run(Command::new("find").arg(&self.0).args(["-depth", "-type", "d", "-delete"]));
    }
}
