//! The processes that make up a job.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::cpu::CpuSet;
use crate::process::{Stat, numbered};
use crate::scratch::tool;
use crate::slurm::Steps;
use crate::{Activity, Error, Process, Result, read_text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// Everything below trimtab's supervisor, which adopts the job's orphans, but trimtab's own processes.
    Below { supervisor: Process, except: Vec<u32> },
    /// A running process and its descendants.
    Process(Process),
    /// A cgroup's folder, v1 or v2, and those under it.
    Cgroup(PathBuf),
    /// Every step of a Slurm job on this node.
    SlurmJob(u32),
    /// Those processes of another target that belong to one user.
    Owned { uid: u32, among: Box<Target> },
}

#[derive(Clone, Debug)]
pub struct Tree {
    /// Never [`Target::Owned`].
    target: Target,
    owners: Vec<u32>,
    steps: Steps,
    /// The latest listing. It keeps a process whose parent has died in the job.
    known: Vec<Process>,
    /// Those of them that the owner rule admits.
    admitted: Vec<Process>,
}

impl Tree {
    pub fn new(mut target: Target) -> Self {
        let mut owners = Vec::new();
        while let Target::Owned { uid, among } = target {
            owners.push(uid);
            target = *among;
        }
        Tree { target, owners, steps: Steps::default(), known: Vec::new(), admitted: Vec::new() }
    }

    /// Whether a process that descends from the job's may be touched.
    pub fn admits(&self, process: Process) -> bool {
        self.owners.iter().all(|uid| process.is_owned_by(*uid))
    }

    /// The job's processes now. The cost grows with their threads, so callers pace it.
    pub fn processes(&mut self) -> &[Process] {
        let tops = self.tops();
        self.known = match &self.target {
            Target::Cgroup(_) => tops,
            Target::Below { supervisor, except } => {
                self.descendants(&tops, &[&except[..], &[supervisor.pid]].concat())
            }
            _ => self.descendants(&tops, &[]),
        };
        self.admitted = self.known.iter().copied().filter(|process| self.admits(*process)).collect();
        &self.admitted
    }

    fn tops(&mut self) -> Vec<Process> {
        match &self.target {
            Target::Below { supervisor: root, .. } | Target::Process(root) => vec![*root],
            Target::Cgroup(folder) => {
                cgroup_members(folder).into_iter().filter_map(|pid| Process::find(pid).ok()).collect()
            }
            Target::SlurmJob(job) => self.steps.daemons(*job).to_vec(),
            Target::Owned { .. } => Vec::new(),
        }
    }

    fn descendants(&self, tops: &[Process], except: &[u32]) -> Vec<Process> {
        let children = Children::new();
        let mut found = BTreeSet::new();
        for root in tops.iter().chain(&self.known) {
            let mut pending = if !found.contains(root) && root.is_alive() { vec![*root] } else { Vec::new() };
            while let Some(process) = pending.pop() {
                if found.insert(process) {
                    pending.extend(
                        children.of(process).into_iter().filter(|child| !except.contains(&child.pid)),
                    );
                }
            }
        }
        found.into_iter().filter(|process| !except.contains(&process.pid)).collect()
    }

    /// Ids whose descendants are the job.
    pub fn roots(&mut self) -> Vec<u32> {
        match &self.target {
            Target::Cgroup(folder) if self.owners.is_empty() => cgroup_members(folder),
            Target::Cgroup(_) => self.processes().iter().map(|process| process.pid).collect(),
            _ => self.tops().iter().map(|process| process.pid).collect(),
        }
    }

    /// The CPUs that the job was given. A supervisor has the mask that its job started with, and a daemon of
    /// root's says nothing of its children's.
    pub fn cpus(&mut self) -> CpuSet {
        let mut holders = self.tops();
        holders.retain(|process| self.admits(*process));
        if holders.is_empty() {
            holders = self.processes().to_vec();
        }
        let masks: Vec<CpuSet> = holders.iter().filter_map(|one| CpuSet::of_thread(one.pid).ok()).collect();
        masks.iter().flat_map(CpuSet::iter).collect()
    }

    pub fn is_running(&mut self) -> bool {
        match &self.target {
            Target::Cgroup(folder) => !cgroup_members(folder).is_empty(),
            _ => self.tops().iter().any(|process| process.is_alive()),
        }
    }

    pub fn activity(&mut self) -> Activity {
        let mut total = match self.target {
            Target::Below { supervisor, .. } => supervisor.activity_of_dead_children().unwrap_or_default(),
            _ => Activity::default(),
        };
        for activity in self.processes().iter().filter_map(|process| process.activity().ok()) {
            total.cpu_seconds += activity.cpu_seconds;
            total.major_faults += activity.major_faults;
            total.disk_bytes =
                activity.disk_bytes.map(|bytes| bytes + total.disk_bytes.unwrap_or(0)).or(total.disk_bytes);
        }
        total
    }
}

impl Target {
    pub fn cgroup(folder: &Path) -> Result<Target> {
        read_text(folder.join("cgroup.procs"))?;
        Ok(Target::Cgroup(folder.to_owned()))
    }

    /// By its folder, or by its path as /proc/PID/cgroup shows it.
    pub fn find_cgroup(path: &Path) -> Result<Target> {
        let inside = path.strip_prefix("/").unwrap_or(path);
        let roots =
            ["", "unified", "systemd"].map(|tree| Path::new("/sys/fs/cgroup").join(tree).join(inside));
        let found =
            [path.to_owned()].into_iter().chain(roots).find_map(|folder| Target::cgroup(&folder).ok());
        found.ok_or_else(|| Error::Unavailable(format!("there is no cgroup {}", path.display())))
    }

    /// The cgroup of a systemd unit.
    pub fn unit(name: &str) -> Result<Target> {
        let mut systemctl = Command::new("systemctl");
        // From systemd 254 it would report its end on the agent's socket, and each time a warning is logged.
        systemctl.env_remove("NOTIFY_SOCKET");
        let path = tool(systemctl.args(["show", "--property=ControlGroup", "--value", "--", name]))?;
        if path.is_empty() {
            return Err(Error::Unavailable(format!("the unit {name} is not running")));
        }
        Target::find_cgroup(path.as_ref())
    }

    pub fn owned_by(self, uid: u32) -> Target {
        Target::Owned { uid, among: Box::new(self) }
    }
}

fn cgroup_members(folder: &Path) -> Vec<u32> {
    let (mut members, mut pending) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        let listed = read_text(folder.join("cgroup.procs")).unwrap_or_default();
        members.extend(listed.lines().filter_map(|line| line.parse::<u32>().ok()).filter(|pid| *pid != 0));
        let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    members
}

/// Some kernels list no children, and there every process has to be read.
enum Children {
    Listed,
    Scanned(HashMap<u32, Vec<Process>>),
}

impl Children {
    fn new() -> Self {
        if Path::new("/proc/thread-self/children").exists() {
            return Children::Listed;
        }
        let mut by_parent = HashMap::<u32, Vec<Process>>::new();
        for stat in
            numbered(Path::new("/proc")).unwrap_or_default().into_iter().filter_map(|pid| Stat::of(pid).ok())
        {
            by_parent.entry(stat.parent).or_default().push(stat.process);
        }
        Children::Scanned(by_parent)
    }

    fn of(&self, parent: Process) -> Vec<Process> {
        if let Children::Scanned(by_parent) = self {
            return by_parent.get(&parent.pid).cloned().unwrap_or_default();
        }
        let threads = parent.numbered("task").unwrap_or_default();
        let lists = threads
            .iter()
            .filter_map(|thread| read_text(parent.path(&format!("task/{thread}/children"))).ok());
        let lists = lists.collect::<Vec<_>>().join(" ");
        lists.split_whitespace().filter_map(|pid| Process::find(pid.parse().ok()?).ok()).collect()
    }
}
