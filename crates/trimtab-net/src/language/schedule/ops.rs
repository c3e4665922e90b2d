//! Unrolls a schedule into operations.

use std::sync::Arc;

use super::Schedule;
use super::step::{Step, StepKind};
use crate::language::Error;
use crate::op::Op;

/// How often a plan repeats a timed loop, as the original's interpreter does.
const TIMED_REPETITIONS: u64 = 3;

struct Unrolling<'a> {
    body: Arc<[Step<'a>]>,
    next: usize,
    repetitions_left: u64,
}

/// One task's operations. It ends after an error.
pub struct Ops<'a> {
    schedule: Schedule<'a>,
    loops: Vec<Unrolling<'a>>,
}

impl<'a> StepKind<'a> {
    /// A loop's body, and how often a plan repeats it.
    pub(crate) fn planned_loop(&self) -> Option<(u64, &Arc<[Step<'a>]>)> {
        match self {
            StepKind::Repeat(count, body) => Some((*count, body)),
            StepKind::Timed { is_warmup, body, .. } => {
                Some((if *is_warmup { 1 } else { TIMED_REPETITIONS }, body))
            }
            _ => None,
        }
    }

    /// The number of operations that this step unrolls into.
    pub(crate) fn op_count(&self) -> u64 {
        match self.planned_loop() {
            Some((count, body)) => count
                .saturating_mul(body.iter().map(|step| step.kind.op_count()).fold(0, u64::saturating_add)),
            None => self.action().is_some().into(),
        }
    }
}

impl<'a> Ops<'a> {
    pub(crate) fn new(schedule: Schedule<'a>) -> Self {
        Ops { schedule, loops: Vec::new() }
    }

    fn step(&mut self) -> Option<Result<Step<'a>, Error>> {
        while let Some(current) = self.loops.last_mut() {
            if let Some(step) = current.body.get(current.next) {
                current.next += 1;
                return Some(Ok(step.clone()));
            }
            (current.next, current.repetitions_left) = (0, current.repetitions_left - 1);
            if current.repetitions_left == 0 {
                self.loops.pop();
            }
        }
        self.schedule.next()
    }
}

impl Iterator for Ops<'_> {
    type Item = Result<Op, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let step = match self.step()? {
                Ok(step) => step,
                Err(error) => return Some(Err(error)),
            };
            if let Some(action) = step.kind.action() {
                return Some(Ok(Op { line: step.span.line, action }));
            }
            if let Some((repetitions_left @ 1.., body)) = step.kind.planned_loop() {
                self.loops.push(Unrolling { body: body.clone(), next: 0, repetitions_left });
            }
        }
    }
}
