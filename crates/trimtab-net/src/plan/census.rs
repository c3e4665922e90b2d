//! Counts a job's operations and messages without unrolling the loops whose repetitions are alike.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use foldhash::HashMap;

use crate::language::schedule::Schedule;
use crate::language::schedule::step::{Direction, Step, StepKind};
use crate::language::{Error, Job, Ops};
use crate::op::{Op, Task};

/// The most operations that are unrolled, and the most statements that a task works out.
pub const MAX_OPS: u64 = 100_000_000;
const MAX_STATEMENTS: u64 = 50_000_000;
/// Beyond this the totals would overflow.
const MAX_COUNTED_OPS: u64 = 1_000_000_000_000_000_000;
/// Tasks take turns, so that they meet the sets of tasks that the others have just worked out.
const TURN_STEPS: usize = 256;
const HINT: &str = "try fewer repetitions; it can still be run";

/// The messages and bytes from each task to each other.
pub type Traffic = BTreeMap<(Task, Task), (u64, u128)>;

fn schedule(job: &Job, task: Task) -> Schedule<'_> {
    Schedule::for_plan(job, task).limited_to(MAX_STATEMENTS)
}

fn too_many(limit: u64) -> String {
    format!("the program has more than {limit} operations")
}

/// Shows `visit` the first `most_steps` of every task, and gives their operations, of which there may be `most_ops`.
fn survey(
    job: &Job,
    most_steps: usize,
    most_ops: u64,
    mut visit: impl FnMut(Task, &Step),
) -> Result<u64, Error> {
    let schedule = |task| (task, schedule(job, task).take(most_steps));
    let (mut fresh, mut begun) = ((0..job.tasks()).map(schedule), VecDeque::new());
    let (mut ops, mut steps) = (0_u64, 0);
    while let Some((task, mut schedule)) = fresh.next().or_else(|| begun.pop_front()) {
        let before = steps;
        for step in schedule.by_ref().take(TURN_STEPS) {
            let step = step?;
            (ops, steps) = (ops.saturating_add(step.kind.op_count()), steps + 1);
            if ops > most_ops || steps as u64 > MAX_OPS {
                let limit = if ops > most_ops { most_ops } else { MAX_OPS };
                return Err(job.program.source.error(step.span.fault(too_many(limit), HINT)));
            }
            visit(task, &step);
        }
        if steps - before == TURN_STEPS {
            begun.push_back((task, schedule));
        }
    }
    Ok(ops)
}

/// Refuses a job whose operations are too many to go through one by one.
pub fn ensure_unrollable(job: &Job) -> Result<(), Error> {
    survey(job, usize::MAX, MAX_OPS, |_, _| ()).map(drop)
}

/// Each task's operations, which fail once they are too many in all. A huge loop near the start fails at once.
pub fn limited_ops(
    job: &Job,
) -> Result<impl Iterator<Item = impl Iterator<Item = Result<Op, Error>>>, Error> {
    survey(job, TURN_STEPS, MAX_OPS, |_, _| ())?;
    let drawn = Rc::new(Cell::new(0));
    Ok((0..job.tasks()).map(move |task| {
        let drawn = drawn.clone();
        Ops::new(schedule(job, task)).map(move |op| match drawn.replace(drawn.get() + 1) {
            ..MAX_OPS => op,
            _ => Err(Error::Argument(format!("{}; {HINT}", too_many(MAX_OPS)))),
        })
    }))
}

/// The number of operations, and the traffic.
pub fn count(job: &Job) -> Result<(u64, Traffic), Error> {
    fn add(traffic: &mut HashMap<(Task, Task), (u64, u128)>, task: Task, step: &Step, times: u64) {
        if let Some((count, body)) = step.kind.planned_loop() {
            body.iter().for_each(|step| add(traffic, task, step, times.saturating_mul(count)));
        } else if let StepKind::Transfer(transfer) = step.kind
            && transfer.direction == Direction::Send
        {
            let total = traffic.entry((task, transfer.peer)).or_default();
            *total = (total.0 + times, total.1 + u128::from(times) * u128::from(transfer.payload.bytes));
        }
    }
    let most_ops = if job.program.findings.has_loose_ends { MAX_OPS } else { MAX_COUNTED_OPS };
    let mut traffic = HashMap::default();
    let ops = survey(job, usize::MAX, most_ops, |task, step| add(&mut traffic, task, step, 1))?;
    Ok((ops, traffic.into_iter().collect()))
}
