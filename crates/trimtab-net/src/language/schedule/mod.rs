//! Works out one task's steps, a statement at a time.
//!
//! Every task follows the whole program and keeps the steps that are its own. A loop whose repetitions are all
//! alike becomes one step, and any other is unrolled only as far as it is read.

mod communication;
mod deeds;
mod members;
mod ops;
pub(crate) mod step;

use std::collections::VecDeque;
use std::iter::Flatten;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

pub(super) use members::Shared;
pub use ops::Ops;

use super::ast::{Binding, Expr, Length, Loop, Name, Period, Statement, StatementKind};
use super::check::reads;
use super::eval::{Evaluator, Scope};
use super::range::Values;
use super::source::{Fault, Span};
use super::{Error, Job};
use crate::op::{Group, Task};
use step::{Step, StepKind};

/// The most steps in the body of a loop that becomes one step.
const MAX_FOLDED_STEPS: usize = 1 << 18;

/// What remains to be done of a statement.
enum Frame<'a> {
    Statements(&'a [Statement]),
    Loop {
        repetition: &'a Loop,
        length: &'a Length,
        is_warmup: bool,
        span: Span,
    },
    Unrolled {
        body: &'a Statement,
        left: u64,
    },
    /// The loop's variable is the innermost one.
    Each {
        values: Flatten<std::vec::IntoIter<Values>>,
        body: &'a Statement,
    },
    Unbind {
        variables: usize,
        groups: usize,
    },
    /// Gives the tasks the same random numbers again, after they took different branches.
    Rejoin(Rng),
    Emit(Step<'a>),
}

pub(crate) struct Schedule<'a> {
    job: &'a Job,
    processor: Task,
    /// Leaves out the steps that are no operations.
    is_plan: bool,
    /// Takes only the first of repetitions that are alike.
    is_abridged: bool,
    evaluator: Evaluator,
    /// Draws the same numbers in every task.
    common_random: Rng,
    groups: Vec<(Name, Group)>,
    sentences: std::slice::Iter<'a, Statement>,
    frames: Vec<Frame<'a>>,
    ready: VecDeque<Step<'a>>,
    /// How many more steps the bodies being folded may hold, while there are any.
    fold_room: Option<usize>,
    /// How many more statements may be worked out.
    allowance: u64,
}

impl<'a> Schedule<'a> {
    pub fn new(job: &'a Job, processor: Task) -> Self {
        let tree = &job.program.tree;
        let variables =
            tree.parameters.iter().map(|it| it.name).zip(job.options.values.iter().copied()).collect();
        let scope = Scope { tasks: job.tasks(), variables, mapping: Arc::default() };
        let mut common_random = Rng::with_seed(job.options.seed.unwrap_or(0));
        Schedule {
            job,
            processor,
            is_plan: false,
            is_abridged: false,
            evaluator: Evaluator::new(scope, common_random.u64(..).wrapping_add(processor.into())),
            common_random,
            groups: Vec::new(),
            sentences: tree.sentences.iter(),
            frames: Vec::new(),
            ready: VecDeque::new(),
            fold_room: None,
            allowance: u64::MAX,
        }
    }

    pub fn for_plan(job: &'a Job, processor: Task) -> Self {
        Schedule { is_plan: true, ..Schedule::new(job, processor) }
    }

    pub fn abridged(job: &'a Job, processor: Task) -> Self {
        Schedule { is_abridged: true, ..Schedule::for_plan(job, processor) }
    }

    /// Makes it an error to work out more statements than this.
    pub fn limited_to(self, allowance: u64) -> Self {
        Schedule { allowance, ..self }
    }

    /// The task that this processor runs at present.
    fn me(&self) -> Task {
        self.evaluator.scope.mapping.task_of(self.processor)
    }

    fn emit(&mut self, span: Span, kind: StepKind<'a>) {
        if !self.is_plan || kind.op_count() > 0 {
            self.fold_room = self.fold_room.map(|room| room.saturating_sub(1));
            self.ready.push_back(Step { span, kind });
        }
    }

    fn emit_times(&mut self, span: Span, count: u64, kind: StepKind<'a>) {
        match if self.is_abridged { count.min(1) } else { count } {
            0 => {}
            1 => self.emit(span, kind),
            _ => self.emit(span, StepKind::Repeat(count, Arc::new([Step { span, kind }]))),
        }
    }

    fn later(&mut self, span: Span, kind: StepKind<'a>) {
        self.frames.push(Frame::Emit(Step { span, kind }));
    }

    fn enter(&mut self, statement: &'a Statement) {
        self.frames.push(Frame::Statements(std::slice::from_ref(statement)));
    }

    fn unbind_later(&mut self) {
        let (variables, groups) = (self.evaluator.scope.variables.len(), self.groups.len());
        self.frames.push(Frame::Unbind { variables, groups });
    }

    /// A count, where less than none is none.
    fn count(&mut self, count: &Expr) -> Result<u64, Fault> {
        Ok(self.evaluator.integer(count)?.max(0) as u64)
    }

    fn duration(&mut self, period: &Period) -> Result<Duration, Fault> {
        Ok(Duration::from_micros(self.count(&period.count)?.saturating_mul(period.unit_micros)))
    }

    fn advance(&mut self, frame: Frame<'a>) -> Result<(), Fault> {
        match frame {
            Frame::Statements([]) | Frame::Unrolled { left: 0, .. } => {}
            Frame::Statements([first, rest @ ..]) => {
                if !rest.is_empty() {
                    self.frames.push(Frame::Statements(rest));
                }
                self.statement(first)?;
            }
            Frame::Loop { repetition, length, is_warmup, span } => {
                self.repeat(repetition, length, is_warmup, span)?
            }
            Frame::Unrolled { body, left } => {
                self.frames.push(Frame::Unrolled { body, left: left - 1 });
                self.enter(body);
            }
            Frame::Each { mut values, body } => {
                if let Some((value, variable)) = values.next().zip(self.evaluator.scope.variables.last_mut())
                {
                    variable.1 = value;
                    self.frames.push(Frame::Each { values, body });
                    self.enter(body);
                }
            }
            Frame::Unbind { variables, groups } => {
                self.evaluator.scope.variables.truncate(variables);
                self.groups.truncate(groups);
            }
            Frame::Rejoin(random) => self.common_random = random,
            Frame::Emit(step) => self.emit(step.span, step.kind),
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<(), Fault> {
        let span = statement.span;
        self.allowance = self.allowance.checked_sub(1).ok_or_else(|| {
            span.fault(
                "the program is too long to plan",
                "plan it with fewer repetitions; it can still be run",
            )
        })?;
        match &statement.kind {
            StatementKind::Block(statements) => self.frames.push(Frame::Statements(statements)),
            StatementKind::Loop(repetition) => {
                self.frames.push(Frame::Loop {
                    repetition,
                    length: &repetition.length,
                    is_warmup: false,
                    span,
                });
                if let Some(length) = &repetition.warmup {
                    self.emit(span, StepKind::BeginWarmup);
                    self.later(span, StepKind::EndWarmup);
                    if repetition.synchronizes {
                        self.later(span, StepKind::Barrier(self.job.everyone.clone()));
                    }
                    self.frames.push(Frame::Loop { repetition, length, is_warmup: true, span });
                }
            }
            StatementKind::Each { name, ranges, body } => {
                let values = self.evaluator.values(ranges)?;
                let count =
                    u64::try_from(values.iter().map(Values::remaining).sum::<u128>()).unwrap_or(u64::MAX);
                let mut values = values.into_iter().flatten();
                self.unbind_later();
                if self.is_plan && self.job.program.findings.uniform_loops.contains(&span.offset) {
                    self.evaluator.scope.variables.push((*name, values.next().unwrap_or(0)));
                    self.repeat_alike(body, count, span)?;
                } else {
                    self.evaluator.scope.variables.push((*name, 0));
                    self.frames.push(Frame::Each { values, body });
                }
            }
            StatementKind::Let { bindings, body } => {
                self.unbind_later();
                bindings.iter().try_for_each(|(name, binding)| self.bind(*name, binding))?;
                self.enter(body);
            }
            StatementKind::If { condition, then, otherwise } => {
                if self.job.program.findings.forks.contains(&span.offset) {
                    self.frames.push(Frame::Rejoin(self.common_random.fork()));
                }
                let holds = self.evaluator.with(Name::MY_TASK, self.me().into(), |it| it.holds(condition))?;
                let branch = if holds { Some(then) } else { otherwise.as_ref() };
                branch.into_iter().for_each(|branch| self.enter(branch));
            }
            StatementKind::Assert { message, condition } if reads(condition, Name::is_counter) => {
                self.emit(span, StepKind::Assert(message, condition, Box::new(self.evaluator.scope.clone())));
            }
            StatementKind::Assert { message, condition } => self.evaluator.assert(message, condition)?,
            StatementKind::Act(act) => self.act(&act.0, &act.1, span)?,
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        repetition: &'a Loop,
        length: &Length,
        is_warmup: bool,
        span: Span,
    ) -> Result<(), Fault> {
        let body = &repetition.body;
        match length {
            Length::Repetitions(count) => {
                let count = self.count(count)?;
                if repetition.varies {
                    self.frames.push(Frame::Unrolled { body, left: count });
                } else {
                    self.repeat_alike(body, count, span)?;
                }
            }
            Length::Time(period) => {
                let length = self.duration(period)?;
                if length.is_zero() {
                    return Ok(());
                }
                match self.fold(body)? {
                    Some(body) => self.emit(span, StepKind::Timed { length, is_warmup, body }),
                    // An enclosing loop took the room. It is unrolled, and this one comes up again.
                    None if self.fold_room.is_some() => {}
                    None => {
                        let message =
                            format!("the body of a timed loop has more than {MAX_FOLDED_STEPS} steps");
                        return Err(span.fault(message, "count its repetitions instead"));
                    }
                }
            }
        }
        Ok(())
    }

    fn repeat_alike(&mut self, body: &'a Statement, count: u64, span: Span) -> Result<(), Fault> {
        let count = if self.is_abridged { count.min(1) } else { count };
        match if count < 2 { None } else { self.fold(body)? } {
            Some(steps) if steps.is_empty() => {}
            Some(steps) => self.emit(span, StepKind::Repeat(count, steps)),
            None => self.frames.push(Frame::Unrolled { body, left: count }),
        }
        Ok(())
    }

    /// The steps of one repetition, unless they are too many. Then the enclosing folds fail too.
    fn fold(&mut self, body: &'a Statement) -> Result<Option<Arc<[Step<'a>]>>, Fault> {
        let (frames, ready) = (mem::take(&mut self.frames), mem::take(&mut self.ready));
        let (variables, groups) = (self.evaluator.scope.variables.len(), self.groups.len());
        let is_outermost = self.fold_room.is_none();
        self.fold_room.get_or_insert(MAX_FOLDED_STEPS);
        self.enter(body);
        while self.fold_room != Some(0)
            && let Some(frame) = self.frames.pop()
        {
            self.advance(frame)?;
        }
        let fits = self.fold_room != Some(0);
        if is_outermost {
            self.fold_room = None;
        }
        self.frames = frames;
        self.advance(Frame::Unbind { variables, groups })?;
        let steps = mem::replace(&mut self.ready, ready);
        Ok(fits.then(|| steps.into_iter().collect()))
    }

    fn bind(&mut self, name: Name, binding: &Binding) -> Result<(), Fault> {
        let value = match binding {
            Binding::Value(value) => self.evaluator.integer(value)?,
            Binding::Group(tasks) => {
                let members = self.members(tasks, None)?;
                self.groups.push((name, members));
                return Ok(());
            }
            Binding::RandomTask { low, high, except } => {
                let last = i64::from(self.job.tasks()) - 1;
                let mut bound = |it: &Option<Expr>, default| {
                    it.as_ref().map_or(Ok(default), |it| self.evaluator.integer(it))
                };
                let (low, high) = (bound(low, 0)?.max(0), bound(high, last)?.min(last));
                let except = Some(bound(except, -1)?).filter(|except| (low..=high).contains(except));
                let high = high - i64::from(except.is_some());
                let drawn = (low <= high).then(|| self.common_random.i64(low..=high));
                drawn.map_or(-1, |task| task + i64::from(except.is_some_and(|except| task >= except)))
            }
        };
        self.evaluator.scope.variables.push((name, value));
        Ok(())
    }
}

impl Evaluator {
    pub fn assert(&mut self, message: &str, condition: &Expr) -> Result<(), Fault> {
        if self.holds(condition)? {
            return Ok(());
        }
        let hint =
            format!("check the program's options, and the number of tasks, which is {}", self.scope.tasks);
        Err(condition.span.fault(format!("assertion failed: {message}"), hint))
    }
}

impl<'a> Iterator for Schedule<'a> {
    type Item = Result<Step<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let Some(frame) = self.frames.pop() else {
                let sentence = self.sentences.next()?;
                self.later(sentence.span, StepKind::EndTable);
                self.enter(sentence);
                continue;
            };
            if let Err(fault) = self.advance(frame) {
                (self.sentences, self.frames, self.ready) = Default::default();
                return Some(Err(self.job.program.source.error(fault)));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
