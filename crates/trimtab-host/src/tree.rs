//! The processes that make up a job.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::process::{Stat, numbered};
use crate::{Activity, Process, Result, read_text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// Everything below trimtab's supervisor, which adopts the job's orphans, but trimtab's own processes.
    Below { supervisor: Process, except: Vec<u32> },
    /// A running process and its descendants.
    Process(Process),
    /// A cgroup's folder, v1 or v2, and those under it.
    Cgroup(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Tree {
    target: Target,
    /// The latest listing. It keeps a process whose parent has died in the job.
    known: Vec<Process>,
}

impl Tree {
    pub fn new(target: Target) -> Self {
        Tree { target, known: Vec::new() }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The job's processes now. The cost grows with their threads, so callers pace it.
    pub fn processes(&mut self) -> &[Process] {
        let (first, except) = match &self.target {
            Target::Below { supervisor, except } => (*supervisor, [&except[..], &[supervisor.pid]].concat()),
            Target::Process(root) => (*root, Vec::new()),
            Target::Cgroup(folder) => {
                self.known =
                    cgroup_members(folder).into_iter().filter_map(|pid| Process::find(pid).ok()).collect();
                return &self.known;
            }
        };
        let children = Children::new();
        let mut found = BTreeSet::new();
        for root in [first].iter().chain(&self.known) {
            let mut pending = if !found.contains(root) && root.is_alive() { vec![*root] } else { Vec::new() };
            while let Some(process) = pending.pop() {
                if found.insert(process) {
                    pending.extend(
                        children.of(process).into_iter().filter(|child| !except.contains(&child.pid)),
                    );
                }
            }
        }
        self.known = found.into_iter().filter(|process| !except.contains(&process.pid)).collect();
        &self.known
    }

    /// Ids whose descendants are the job.
    pub fn roots(&mut self) -> Vec<u32> {
        match &self.target {
            Target::Below { supervisor: root, .. } | Target::Process(root) => vec![root.pid],
            Target::Cgroup(folder) => cgroup_members(folder),
        }
    }

    pub fn is_running(&self) -> bool {
        match &self.target {
            Target::Below { supervisor: root, .. } | Target::Process(root) => root.is_alive(),
            Target::Cgroup(folder) => !cgroup_members(folder).is_empty(),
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
