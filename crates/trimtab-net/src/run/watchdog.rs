//! A thread beside each task that saves its log and ends a deadlock.
//!
//! A task that is stuck inside MPI cannot ask the others what they are doing. It need not: every task knows the
//! whole program, so a rehearsal tells whether this wait can ever end. Nothing is rehearsed until a task stalls.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::log::Log;
use crate::language::Job;
use crate::op::Task;
use crate::plan::rehearsal::{Buffering, Rehearsal};
use crate::plan::{Stuck, listed};

const TICK: Duration = Duration::from_millis(500);
/// After the first stuck task has had its chance to report, any does.
const STALL: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// Whether MPI buffers a longer send is up to the library, so a stall must last longer to count.
const MPI_BUFFERING: (Buffering, Duration) = (Buffering::UpTo(256), Duration::from_secs(10));
/// The least time between checkpoints of a running task, and how many times their cost it waits.
const CHECKPOINTS: (Duration, u32) = (Duration::from_secs(2), 200);
/// How far a rehearsal may run past the real task, since the others may have yet to get stuck.
const LEAD_OPS: u64 = 1 << 16;

/// Where the task is. Only it writes here, and a stale reading only delays the watchdog.
#[derive(Default)]
pub struct Progress {
    ops: AtomicU64,
    line: AtomicU32,
}

impl Progress {
    /// The line of the wait that follows a program's last statement.
    pub const PAST_THE_END: u32 = u32::MAX;

    /// Notes the start of an operation on `line`, which is 0 for one that waits for nobody.
    #[inline]
    pub fn begin(&self, line: u32) {
        self.ops.store(self.ops.load(Relaxed) + 1, Relaxed);
        self.line.store(line, Relaxed);
    }
}

struct Inquiry<'a> {
    rehearsal: Option<Rehearsal<'a>>,
    buffering: Buffering,
    stuck: Option<Vec<Stuck>>,
    delay: Duration,
}

impl<'a> Inquiry<'a> {
    /// Rehearses while the task stalls, and gives the stuck tasks once they are known.
    fn pursue(&mut self, job: &'a Job, task: Task, progress: &Progress, ops: u64) -> &[Stuck] {
        let (rehearsal, began) =
            (self.rehearsal.get_or_insert_with(|| Rehearsal::new(job, self.buffering)), Instant::now());
        while self.stuck.is_none()
            && rehearsal.started(task) < ops + LEAD_OPS
            && progress.ops.load(Relaxed) == ops
            && began.elapsed() < TICK
        {
            self.stuck = match rehearsal.advance() {
                Ok(true) => None,
                Ok(false) => Some(rehearsal.stuck()),
                // The task that has this error will report it.
                Err(_) => Some(Vec::new()),
            };
        }
        self.stuck.as_deref().unwrap_or_default()
    }
}

pub fn watch(job: &Job, task: Task, is_mpi: bool, progress: &Progress, log: &Log, stopped: &Receiver<()>) {
    let kinds = [(Buffering::Unlimited, Duration::ZERO)].into_iter().chain(is_mpi.then_some(MPI_BUFFERING));
    let mut inquiries: Vec<_> =
        kinds.map(|(buffering, delay)| Inquiry { rehearsal: None, buffering, stuck: None, delay }).collect();
    let (mut seen, mut since, mut checkpoint_due) = (0, Instant::now(), Instant::now() + CHECKPOINTS.0);
    while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        let (ops, line, now) = (progress.ops.load(Relaxed), progress.line.load(Relaxed), Instant::now());
        if ops != seen {
            (seen, since) = (ops, now);
        }
        let stall = now - since;
        if now >= checkpoint_due || !stall.is_zero() {
            log.checkpoint();
            checkpoint_due = Instant::now() + CHECKPOINTS.0.max(now.elapsed() * CHECKPOINTS.1);
        }
        for inquiry in inquiries.iter_mut().filter(|it| line != 0 && stall >= it.delay + STALL[0]) {
            let (delay, buffering) = (inquiry.delay, inquiry.buffering);
            let stuck = inquiry.pursue(job, task, progress, ops);
            let Some(place) = stuck
                .iter()
                .position(|it| it.task == task && [it.line, Progress::PAST_THE_END].contains(&line))
            else {
                continue;
            };
            let is_certain = buffering == Buffering::Unlimited;
            // A stuck receive may only be slow, if MPI did buffer the sends that it seems to be behind.
            let is_suspect = is_certain || matches!(stuck[place].op, "send" | "wait");
            if is_suspect && progress.ops.load(Relaxed) == ops && (place == 0 || stall >= delay + STALL[1]) {
                let cause =
                    if is_certain { "" } else { ", since MPI holds a long send until it is received" };
                let report =
                    format!("trimtab: {}: deadlock{cause}:{}\n", job.program.source.name, listed(stuck));
                let _ = (log.close(false), io::stderr().write_all(report.as_bytes()));
                std::process::exit(1);
            }
        }
    }
}
