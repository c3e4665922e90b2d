//! Debian's slurmctld and two slurmd, in namespaces of their own. Nothing is installed: the packages, trimtab and
//! its prolog and epilog are laid over /usr there.
//!
//! Each node has its own name, processes, /run, agent, disk (/run/scratch) and made-up machine (/run/machine).
//! Other files and the real CPUs are shared.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::agent::{Agent, as_user};
use crate::guest::cache;
use crate::sysroot::{Sysroot, own_cpus};
use crate::{Need, eventually, repository, run, until};

pub const NEEDS: &[Need] = &[
    Need::Root,
    Need::TwoCpus,
    Need::Program("apt-get"),
    Need::Program("ip"),
    Need::Program("nsenter"),
    Need::Program("setpriv"),
];

/// What the partitions' names stand for.
const PARTITIONS: &str = "slurm.partitions = [\"tuned\"]\nslurm.observe_partitions = [\"watched\"]";
const CPUS: &str = "sys/devices/system/cpu";

pub struct Node {
    pub agent: Agent,
    pub machine: Sysroot,
    slurmd: u32,
}

impl Node {
    /// Puts the jobs that start from now on in these cgroups, which must outlive the cluster.
    pub fn confine(&self, cgroups: &[PathBuf]) {
        for cgroup in cgroups {
            fs::write(cgroup.join("cgroup.procs"), self.slurmd.to_string()).expect("slurmd can be moved");
        }
    }
}

pub struct Cluster {
    pub nodes: Vec<Node>,
    /// The parent of every process but the agents.
    holder: Child,
    slurmctld: u32,
    folder: tempfile::TempDir,
}

impl Cluster {
    /// Jobs start in the partition `plain`, and are tuned unasked in `tuned` and only observed in `watched`. Each
    /// agent tunes only its node's `scratch`, which must be mounted by now, and `policy` adds to their policy.
    pub fn start(trimtab: &Path, scratch: [&Path; 2], policy: &str) -> Cluster {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let node = |only| {
            let machine = Sysroot::of_own_cpus(own_cpus().len()).cpufreq();
            let agent = Agent::new(trimtab, only, &format!("{policy}\n{PARTITIONS}"));
            Node { agent: agent.with("TRIMTAB_SYSROOT", machine.path()), machine, slurmd: 0 }
        };
        let nodes: Vec<Node> = scratch.map(node).into();
        lay_out(folder.path(), &nodes, scratch).expect("the cluster's files can be written");
        let log = File::create(folder.path().join("log")).expect("a log");
        // The cluster adopts orphans of our process group. Were it in our session, the kernel would answer the end
        // of each with a SIGHUP to the whole group, whenever another test has a process stopped.
        let mut boot = Command::new("setsid");
        boot.args(["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "sh"]);
        boot.arg(folder.path().join("boot.sh")).arg(folder.path()).arg("head");
        boot.stdin(Stdio::piped()).stdout(log.try_clone().expect("a log")).stderr(log);
        let holder = boot.spawn().expect("unshare starts");
        let mut cluster = Cluster { nodes, holder, slurmctld: 0, folder };
        cluster.slurmctld = cluster.daemon("slurmctld", "-i");
        for index in 0..cluster.nodes.len() {
            let slurmd = cluster.daemon("slurmd", &format!("node{}", index + 1));
            cluster.nodes[index].slurmd = slurmd;
            cluster.nodes[index].agent.enter(entering(slurmd));
            cluster.nodes[index].agent.start();
        }
        cluster.is_idle();
        cluster
    }

    fn daemon(&mut self, program: &str, last_word: &str) -> u32 {
        let is_it = |pid: &u32| {
            let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            words.starts_with(&format!("{program}\0")) && words.ends_with(&format!("{last_word}\0"))
        };
        eventually(&format!("{program} runs"), || {
            assert!(self.holder.try_wait().is_ok_and(|ended| ended.is_none()), "the cluster did not start");
            descendants(self.holder.id()).into_iter().find(is_it)
        })
    }

    /// `home`, where anyone may write and commands start; `syslog`; or `trimtab`, which /usr/bin/trimtab leads to.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write_policy(&self, policy: &str) {
        for Node { agent, .. } in &self.nodes {
            agent.write_policy(&format!("{policy}\n{PARTITIONS}"));
            run(agent.caller(0).args(["agent", "reload"])).succeeded();
        }
    }

    /// A command on the head, as `uid`. `words` are separated by spaces.
    pub fn command(&self, uid: u32, words: &str) -> Command {
        let mut command = Command::new("env");
        command.arg("--default-signal").args(entering(self.slurmctld)).args(as_user(uid));
        command.args(["env", "--chdir"]).arg(self.path("home")).args(words.split_whitespace());
        command.env_clear().env("PATH", "/usr/bin:/bin:/usr/sbin").env("HOME", self.path("home"));
        command.stdin(Stdio::null());
        command
    }

    /// What root is told.
    pub fn ask(&self, words: &str) -> String {
        run(&mut self.command(0, words)).succeeded().stdout.trim().to_owned()
    }

    /// Submits a shell script, and returns the job's id. Its output goes to `home/ID.out`.
    pub fn sbatch(&self, uid: u32, flags: &str, script: &str) -> u32 {
        let mut sbatch = self.command(uid, &format!("sbatch --parsable --output=%j.out {flags} --wrap"));
        run(sbatch.arg(script)).succeeded().stdout.trim().parse().expect("sbatch prints an id")
    }

    /// Waits until every job has ended, and both nodes are ready for the next.
    #[track_caller]
    pub fn is_idle(&self) {
        until("the cluster is idle", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            let states = run(&mut self.command(0, "sinfo --noheader --partition=plain --format=%T")).stdout;
            assert!(!states.contains("drain"), "{}", self.ask("sinfo --list-reasons"));
            states.trim() == "idle" && self.ask("squeue --noheader").is_empty()
        });
    }

    /// The processes of that name on the nodes, by the ids that they have outside.
    pub fn processes(&self, name: &str) -> Vec<u32> {
        let is_named =
            |pid: &u32| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|comm| comm.trim() == name);
        descendants(self.holder.id()).into_iter().filter(is_named).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // The agents go first and gently, so that they restore.
        self.nodes.clear();
        drop(self.holder.stdin.take());
        let _ = self.holder.wait();
        if std::thread::panicking() {
            let files = fs::read_dir(self.path("home")).into_iter().flatten().flatten();
            let outputs =
                files.map(|file| file.path()).filter(|path| path.extension() == Some("out".as_ref()));
            for path in outputs.chain([self.path("syslog"), self.path("log")]) {
                eprintln!("{}:\n{}", path.display(), fs::read_to_string(&path).unwrap_or_default());
            }
        }
    }
}

fn entering(pid: u32) -> Vec<OsString> {
    ["nsenter", "--net", "--mount", "--uts", "--pid", "--target", &pid.to_string()].map(OsString::from).into()
}

pub(crate) fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().filter_map(|child| child.parse().ok());
    children.flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}

fn lay_out(folder: &Path, nodes: &[Node], scratch: [&Path; 2]) -> std::io::Result<()> {
    let place = |name: &str| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).map(|()| path)
    };
    let write = |name: &str, text: &str, mode: u32| {
        fs::write(place(name)?, text)?;
        fs::set_permissions(folder.join(name), Permissions::from_mode(mode))
    };
    let packages = cache::entry("slurm", |into| {
        let apt = cache::Apt::updated(if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" })?;
        apt.unpack(&apt.with_dependencies(&["slurmctld", "slurmd", "slurm-client"].map(String::from))?, into)
    })?;
    symlink(&packages, place("packages")?)?;
    // Debian makes these links when it installs.
    for daemon in ["slurmctld", "slurmd", "slurmstepd"] {
        if !packages.join("usr/sbin").join(daemon).exists() {
            symlink(format!("{daemon}-wlm"), place(&format!("layer/usr/sbin/{daemon}"))?)?;
        }
    }
    let shown = folder.display().to_string();
    let source = |name: &str| fs::read_to_string(repository().join("xtask/testkit/src/slurm").join(name));
    let conf = source("slurm.conf")?.replace("@FOLDER@", &shown);
    write("layer/etc/slurm/slurm.conf", &conf.replace("@CPUS@", &own_cpus().len().to_string()), 0o644)?;
    write("layer/etc/hosts", "127.0.0.1 localhost\n192.0.2.1 head node1 node2\n", 0o644)?;
    write("layer/usr/bin/logger", &format!("#!/bin/sh\ncat >>'{shown}/syslog'\n"), 0o755)?;
    write("boot.sh", &source("boot.sh")?, 0o644)?;
    for script in ["prolog", "epilog"] {
        let installed = place(&format!("layer/usr/share/trimtab/slurm/{script}"))?;
        fs::copy(repository().join("packaging/slurm").join(script), installed)?;
    }
    let first = &nodes[0].agent;
    symlink(first.program(), place("trimtab")?)?;
    symlink(folder.join("trimtab"), place("layer/usr/bin/trimtab")?)?;
    symlink(first.path("policy.toml"), place("layer/etc/trimtab/agent.toml")?)?;
    symlink(first.path("home"), place("home")?)?;
    // The results are in one folder, as on a shared filesystem.
    fs::create_dir(first.path("results"))?;
    symlink(first.path("results"), nodes[1].agent.path("results"))?;
    for (number, Node { agent, machine, .. }) in (1..).zip(nodes) {
        fs::DirBuilder::new().mode(0o700).create(agent.path("journals"))?;
        symlink(agent.path(""), place(&format!("node{number}/agent"))?)?;
        symlink(scratch[number - 1], place(&format!("node{number}/scratch"))?)?;
        symlink(machine.path(), place(&format!("node{number}/machine"))?)?;
        for cpu in own_cpus() {
            let policy = format!("{CPUS}/cpufreq/policy{cpu}");
            machine
                .write(&format!("{policy}/scaling_available_governors"), "performance powersave userspace");
            machine.write(&format!("{policy}/scaling_governor"), "powersave");
            symlink(machine.path().join(policy), place(&format!("node{number}/cpus/cpu{cpu}/cpufreq"))?)?;
        }
    }
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}
