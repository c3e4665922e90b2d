//! Giving a job its CPUs back.

use serde::{Deserialize, Serialize};

use super::CpuSet;
use crate::process::Stat;
use crate::{At, Process, Result, Target, Tree};

/// A process whose threads may be confined to `packed`, as may the threads and processes that they started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedAffinity {
    pub process: Process,
    pub given: CpuSet,
    pub packed: CpuSet,
    /// Children that were there before, and so did not inherit the mask.
    pub spared: Vec<Process>,
}

impl ChangedAffinity {
    /// A thread with any other mask chose it itself, and keeps it.
    pub(crate) fn undo(&self) -> Result<()> {
        let mut tree = Tree::new(Target::Process(self.process));
        let mut heirs = Vec::new();
        // A thread that starts during one round may still inherit the mask, so go on until none has it.
        for _ in 0..8 {
            let mut processes = tree.processes().to_vec();
            processes.sort_by_key(|process| process.start);
            let mut changed = false;
            for process in processes.into_iter().filter(|process| !self.spared.contains(process)) {
                let inherits = || Stat::of(process.pid).is_ok_and(|stat| heirs.contains(&stat.parent));
                if (process == self.process || inherits()) && self.widen(process)? {
                    heirs.push(process.pid);
                    changed = true;
                }
            }
            if !changed {
                break;
            }
        }
        Ok(())
    }

    fn widen(&self, process: Process) -> Result<bool> {
        let mut threads = process.numbered("task").unwrap_or_default();
        threads.retain(|tid| CpuSet::of_thread(*tid).is_ok_and(|mask| mask == self.packed));
        let moved: Vec<_> = threads.iter().map(|tid| move_thread(*tid, &self.given)).collect();
        moved.into_iter().collect::<Result<()>>().map(|()| !threads.is_empty())
    }
}

/// A thread that has ended meanwhile is no error.
pub(super) fn move_thread(tid: u32, to: &CpuSet) -> Result<()> {
    match to.confine(tid) {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
        result => result.during("sched_setaffinity"),
    }
}
