//! The steps of the statements that send no messages.

use std::sync::Arc;

use super::Schedule;
use super::step::{Home, StepKind, Sweep};
use crate::language::ast::{Amount, Buffers, Deed, Expr, MemoryTouch, Name, Stride, Tasks};
use crate::language::source::{Fault, Span};
use crate::op::{Group, Task};

const WORD_BYTES: u64 = 4;
const MAX_SIZE_BYTES: i128 = 1 << 48;

impl<'a> Schedule<'a> {
    /// The processors that run these tasks.
    pub(super) fn processors(&self, tasks: Group) -> Group {
        let mapping = &self.evaluator.scope.mapping;
        if mapping.is_identity() || tasks.len() == self.job.everyone.len() {
            return tasks;
        }
        let mut processors: Vec<Task> = tasks.iter().map(|&task| mapping.processor_of(task)).collect();
        processors.sort_unstable();
        processors.into()
    }

    /// Runs `inner` as `task`, one of `tasks`.
    pub(super) fn as_task<T>(&mut self, tasks: &Tasks, task: Task, inner: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.evaluator.scope.variables.len();
        let names = [Name::MY_TASK].into_iter().chain(tasks.variable());
        self.evaluator.scope.variables.extend(names.map(|name| (name, task.into())));
        let result = inner(self);
        self.evaluator.scope.variables.truncate(outer);
        result
    }

    /// An amount that may be negative.
    pub(super) fn signed_bytes(&mut self, amount: &Amount) -> Result<i64, Fault> {
        let bits = i128::from(self.evaluator.integer(&amount.count)?) * i128::from(amount.unit_bits);
        let bytes = (bits + 7).div_euclid(8);
        if bytes.abs() > MAX_SIZE_BYTES {
            return Err(amount
                .count
                .span
                .fault(format!("{bytes} bytes are too many"), "the limit is 256 TiB"));
        }
        Ok(bytes as i64)
    }

    pub(super) fn bytes(&mut self, amount: &Amount) -> Result<u64, Fault> {
        let bytes = self.signed_bytes(amount)?;
        let negative =
            |_| amount.count.span.fault(format!("this size is {bytes} bytes"), "sizes cannot be negative");
        u64::try_from(bytes).map_err(negative)
    }

    pub(super) fn numbered_buffer(&mut self, number: &Expr) -> Result<Home, Fault> {
        match self.evaluator.integer(number)? {
            ..0 => Ok(Home::Recycled),
            value => u32::try_from(value).map(Home::Numbered).map_err(|_| {
                number.span.fault(format!("there is no buffer {value}"), "buffers are numbered below 2**32")
            }),
        }
    }

    pub(super) fn act(&mut self, tasks: &Tasks, deed: &'a Deed, span: Span) -> Result<(), Fault> {
        match deed {
            Deed::Send { sent, targets, received } => {
                self.send(tasks, targets, sent, received.as_ref(), span)
            }
            Deed::Receive { messages, others, leader } => {
                self.receive(tasks, others, messages, *leader, span)
            }
            Deed::Multicast { messages, targets } => self.multicast(tasks, targets, messages, span),
            Deed::Reduce { sent, targets, received } => {
                self.reduce(tasks, targets.as_ref(), sent, received, span)
            }
            Deed::Assign(processor) => self.assign(tasks, processor.as_ref()),
            _ if !self.includes(tasks, self.me(), None)? => Ok(()),
            Deed::Synchronize => {
                let members = self.members(tasks, None)?;
                self.emit(span, StepKind::Barrier(self.processors(members)));
                Ok(())
            }
            _ => {
                let step = self.as_task(tasks, self.me(), |this| this.local(deed))?;
                step.into_iter().for_each(|step| self.emit(span, step));
                Ok(())
            }
        }
    }

    fn local(&mut self, deed: &'a Deed) -> Result<Option<StepKind<'a>>, Fault> {
        Ok(Some(match deed {
            Deed::Await => StepKind::Wait,
            Deed::Compute(period) => StepKind::Compute(self.duration(period)?),
            Deed::Sleep(period) => StepKind::Sleep(self.duration(period)?),
            Deed::TouchMemory(touch) => StepKind::Sweep(self.sweep(touch)?),
            Deed::TouchBuffers(Buffers::All) => StepKind::TouchBuffers(None),
            Deed::TouchBuffers(Buffers::Current) => StepKind::TouchBuffers(Some(Home::Recycled)),
            Deed::TouchBuffers(Buffers::Numbered(number)) => {
                StepKind::TouchBuffers(Some(self.numbered_buffer(number)?))
            }
            Deed::Output(pieces) => StepKind::Output(pieces, Box::new(self.evaluator.scope.clone())),
            Deed::Log(items) => StepKind::Log(items, Box::new(self.evaluator.scope.clone())),
            Deed::ComputeAggregates => StepKind::ComputeAggregates,
            Deed::Counters(change) => StepKind::Counters(*change),
            _ => return Ok(None),
        }))
    }

    fn sweep(&mut self, touch: &MemoryTouch) -> Result<Sweep, Fault> {
        let region_bytes = self.bytes(&touch.region)?;
        let unit_bytes = |amount: &Amount| (amount.unit_bits as u64).div_ceil(8);
        let access_bytes = touch.accesses.as_ref().map_or(WORD_BYTES, unit_bytes);
        let stride_bytes = match &touch.stride {
            Stride::Next => Some(access_bytes),
            Stride::Random => None,
            Stride::Fixed(stride) => Some(self.bytes(stride)?),
        };
        let once = match &touch.accesses {
            Some(amount) => self.count(&amount.count)?,
            None => region_bytes / stride_bytes.unwrap_or(WORD_BYTES).max(1),
        };
        let accesses = once.saturating_mul(touch.times.as_ref().map_or(Ok(1), |times| self.count(times))?);
        if accesses > 0 && region_bytes < access_bytes {
            return Err(touch.region.count.span.fault("the region is smaller than one access", "enlarge it"));
        }
        Ok(Sweep { region_bytes, access_bytes, stride_bytes, accesses })
    }

    fn assign(&mut self, tasks: &Tasks, processor: Option<&Expr>) -> Result<(), Fault> {
        let count = self.job.tasks();
        for &task in self.members(tasks, None)?.iter() {
            let number = match processor {
                Some(number) => self.as_task(tasks, task, |this| this.evaluator.integer(number))?,
                None => self.common_random.u32(..count).into(),
            };
            if let Some(processor) = self.evaluator.task(number) {
                Arc::make_mut(&mut self.evaluator.scope.mapping).assign(task, processor, count);
            }
        }
        Ok(())
    }
}
