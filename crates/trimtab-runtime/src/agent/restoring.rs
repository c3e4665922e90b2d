//! Restoring after workers that could not. It happens in other processes, since it may load eBPF, which later
//! workers would inherit, or wait for a lock.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use trimtab_host::Process;
use trimtab_host::job::{self, fork_alone};
use trimtab_host::journal::{Store, recover, recover_run};

use super::{STANDARD_STREAMS, log};

pub const PATIENCE: Duration = Duration::from_secs(30);
const SHORTEST_GAP: Duration = Duration::from_secs(15);
const LONGEST_GAP: Duration = Duration::from_secs(3600);
/// How a process that restored after a worker says that it failed.
const UNRESTORED: i32 = 3;

fn restore_dead_runs() -> Vec<String> {
    match recover(&Store::of_this_node()) {
        Ok(recovery) if recovery.restored_runs == 0 && recovery.problems.is_empty() => Vec::new(),
        Ok(recovery) => recovery.to_string().lines().map(str::to_owned).collect(),
        Err(error) => vec![error.to_string()],
    }
}

/// Returns when it is done.
pub fn at_start() {
    let lines = job::within(PATIENCE, restore_dead_runs);
    lines.unwrap_or_else(|| vec!["restoring took too long, and is tried again".into()]).iter().for_each(log);
}

pub fn after(worker: Process) {
    let forked = fork_alone(&STANDARD_STREAMS, |_| {
        let recovery = recover_run(&Store::of_this_node(), worker);
        // One that waits in the kernel outlives its kill, and keeps its journal's lock.
        let is_clean = recovery.problems.is_empty() && recovery.live_runs == 0;
        let state = if is_clean { "are restored" } else { "are NOT all restored, which is tried again" };
        log(format_args!("tuner {} died or hung; its settings {state}", worker.pid));
        recovery.problems.iter().for_each(log);
        if !is_clean {
            std::process::exit(UNRESTORED);
        }
    });
    if let Err(error) = forked {
        log(format_args!("tuner {} died, and its settings are restored later: {error}", worker.pid));
    }
}

/// Whether a child that has ended was one that failed to restore.
pub fn failed(status: ExitStatus) -> bool {
    status.code() == Some(UNRESTORED)
}

/// Looks now and then for journals that nobody owns, and less often while one cannot be undone.
pub struct Patrol {
    pub due: Instant,
    gap: Duration,
}

impl Patrol {
    pub fn new() -> Patrol {
        Patrol { due: Instant::now() + SHORTEST_GAP, gap: SHORTEST_GAP }
    }

    pub fn go_round(&mut self) {
        if Instant::now() < self.due {
            return;
        }
        let found = Store::of_this_node().has_dead_runs();
        if found {
            let _ = fork_alone(&STANDARD_STREAMS, |_| restore_dead_runs().iter().for_each(log));
        }
        self.gap = if found { (self.gap * 2).min(LONGEST_GAP) } else { SHORTEST_GAP };
        self.due = Instant::now() + self.gap;
    }
}
