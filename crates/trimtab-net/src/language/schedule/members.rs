//! Which tasks a description means.
//!
//! A plan works out every task's schedule, and each would try the description on every task. So common forms are
//! solved rather than tried, and the plans of a job share their answers.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::Schedule;
use crate::language::ast::{Expr, ExprKind, Name, Range, Relation, Tasks};
use crate::language::check::{ranges_read, reads, walk_tasks};
use crate::language::functions::Function;
use crate::language::range::Values;
use crate::language::source::Fault;
use crate::op::{Group, Task};

/// With fewer tasks, sharing costs more than it saves.
const SHARING_TASKS: u32 = 32;
const MAX_SHARED_ITEMS: usize = 1 << 22;

/// The address of a description in the syntax tree, and the values that its meaning depends on.
type Occasion = (usize, Vec<i64>);
type ByOccasion<T> = HashMap<Occasion, Arc<[T]>>;

/// Answers by occasion, and their total size.
#[derive(Debug, Default)]
struct Answers<T>(Mutex<(ByOccasion<T>, usize)>);

#[derive(Debug, Default)]
pub(in crate::language) struct Shared {
    members: Answers<Task>,
    /// Followers with their leaders, in order.
    pairs: Answers<(Task, Task)>,
}

impl<T> Answers<T> {
    fn get_or(
        &self,
        occasion: Occasion,
        work_out: impl FnOnce() -> Result<Arc<[T]>, Fault>,
    ) -> Result<Arc<[T]>, Fault> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(answer) = lock().0.get(&occasion) {
            return Ok(answer.clone());
        }
        let answer = work_out()?;
        let (known, size) = &mut *lock();
        if *size > MAX_SHARED_ITEMS {
            (*known, *size) = Default::default();
        }
        *size += answer.len() + occasion.1.len() + 16;
        known.insert(occasion, answer.clone());
        Ok(answer)
    }
}

pub(super) fn ascending(tasks: impl IntoIterator<Item = Task>) -> Group {
    let mut tasks = Vec::from_iter(tasks);
    tasks.sort();
    tasks.dedup();
    tasks.into()
}

impl Schedule<'_> {
    /// Whether `task` is one of `tasks`, where `all other tasks` leaves out `leader`.
    pub(super) fn includes(
        &mut self,
        tasks: &Tasks,
        task: Task,
        leader: Option<Task>,
    ) -> Result<bool, Fault> {
        match tasks {
            Tasks::All(_) => Ok(true),
            Tasks::Others => Ok(Some(task) != leader),
            Tasks::One(number) => Ok(self.evaluator.integer(number)? == i64::from(task)),
            Tasks::SuchThat(name, condition) => {
                self.evaluator.with(*name, task.into(), |it| it.holds(condition))
            }
            Tasks::In(ranges) => self.evaluator.contains(ranges, task.into()),
            Tasks::Group(name) => Ok(self.group(*name).binary_search(&task).is_ok()),
        }
    }

    fn group(&self, name: Name) -> Group {
        self.groups.iter().rfind(|(bound, _)| *bound == name).map(|it| it.1.clone()).unwrap_or_default()
    }

    pub(super) fn members(&mut self, tasks: &Tasks, leader: Option<Task>) -> Result<Group, Fault> {
        let job = self.job;
        match tasks {
            Tasks::All(_) => Ok(job.everyone.clone()),
            Tasks::Others => Ok((0..job.tasks()).filter(|&task| Some(task) != leader).collect()),
            Tasks::One(number) => self.numbered(number),
            Tasks::Group(name) => Ok(self.group(*name)),
            Tasks::In(ranges) => self.in_ranges(ranges),
            Tasks::SuchThat(name, condition) => {
                if let Some(solution) = self.solve(*name, condition) {
                    return Ok(solution);
                }
                match self.occasion(&[tasks]) {
                    Some(occasion) => job
                        .shared
                        .members
                        .get_or(occasion, || self.satisfying(&job.everyone, *name, condition)),
                    None => self.satisfying(&job.everyone, *name, condition),
                }
            }
        }
    }

    fn numbered(&mut self, number: &Expr) -> Result<Group, Fault> {
        let number = self.evaluator.integer(number)?;
        Ok(self.evaluator.task(number).into_iter().collect())
    }

    fn in_ranges(&mut self, ranges: &[Range]) -> Result<Group, Fault> {
        let (count, mut tasks) = (self.job.tasks(), Vec::new());
        for values in self.evaluator.values(ranges)? {
            if matches!(values, Values::Arithmetic { .. }) && values.remaining() > count.into() {
                tasks.extend((0..count).filter(|&task| values.has(task.into())));
            } else {
                tasks.extend(values.filter_map(|number| self.evaluator.task(number)));
            }
        }
        Ok(ascending(tasks))
    }

    fn satisfying(&mut self, candidates: &[Task], name: Name, condition: &Expr) -> Result<Group, Fault> {
        let check = |&task: &Task| {
            let holds = self.evaluator.with(name, task.into(), |it| it.holds(condition));
            holds.map(|holds| holds.then_some(task)).transpose()
        };
        candidates.iter().filter_map(check).collect()
    }

    /// The tasks that satisfy a condition, if it names them. A term without a value may be guarded by another,
    /// so errors are left for trying every task to find.
    fn solve(&mut self, name: Name, condition: &Expr) -> Option<Group> {
        let is_unknown = |side: &Expr| matches!(side.kind, ExprKind::Variable(used) if used == name);
        match &condition.kind {
            ExprKind::Compare(Relation::Equal, sides) => {
                let known = &sides[1 - sides.iter().position(is_unknown)?];
                (!reads(known, |used| used == name)).then(|| self.numbered(known).ok())?
            }
            ExprKind::IsIn { value, ranges, negated: false } if is_unknown(value) => {
                (!ranges_read(ranges, name)).then(|| self.in_ranges(ranges).ok())?
            }
            ExprKind::Any(terms) => {
                let each: Option<Vec<Group>> = terms.iter().map(|term| self.solve(name, term)).collect();
                Some(ascending(each?.concat()))
            }
            ExprKind::All(terms) => {
                let candidates = terms.iter().find_map(|term| self.solve(name, term))?;
                self.satisfying(&candidates, name, condition).ok()
            }
            _ => None,
        }
    }

    /// What names the meaning of some descriptions here, if it is worth sharing and can be.
    fn occasion(&self, descriptions: &[&Tasks]) -> Option<Occasion> {
        if !self.is_plan || self.job.tasks() < SHARING_TASKS {
            return None;
        }
        let (mut values, mut asks_mapping) = (Vec::new(), false);
        for &tasks in descriptions {
            if let Tasks::Group(name) = tasks {
                values.extend(self.group(*name).iter().map(|&task| i64::from(task)).chain([-1]));
            }
            walk_tasks(tasks, &mut |part| match part.kind {
                ExprKind::Variable(name) => values.push(self.evaluator.variable(name)),
                ExprKind::Call(Function::ProcessorOf | Function::TaskOf, _) => asks_mapping = true,
                _ => {}
            });
        }
        let address = std::ptr::from_ref(*descriptions.first()?).addr();
        (!asks_mapping || self.evaluator.scope.mapping.is_identity()).then_some((address, values))
    }

    pub(super) fn followers_of(
        &mut self,
        leaders: &Tasks,
        leader: Task,
        followers: &Tasks,
    ) -> Result<Group, Fault> {
        self.as_task(leaders, leader, |this| this.members(followers, Some(leader)))
    }

    pub(super) fn my_followers(&mut self, leaders: &Tasks, followers: &Tasks) -> Result<Group, Fault> {
        let me = self.me();
        if self.includes(leaders, me, None)? {
            self.followers_of(leaders, me, followers)
        } else {
            Ok([].into())
        }
    }

    pub(super) fn my_leaders(&mut self, leaders: &Tasks, followers: &Tasks) -> Result<Vec<Task>, Fault> {
        let (me, job) = (self.me(), self.job);
        if !matches!(leaders, Tasks::One(_))
            && !matches!(followers, Tasks::All(_) | Tasks::Others)
            && let Some(occasion) = self.occasion(&[leaders, followers])
        {
            let pairs = job.shared.pairs.get_or(occasion, || self.pairs(leaders, followers))?;
            let mine =
                pairs[pairs.partition_point(|pair| pair.0 < me)..].iter().take_while(|pair| pair.0 == me);
            return Ok(mine.map(|pair| pair.1).collect());
        }
        let mut mine = Vec::new();
        for &leader in self.members(leaders, None)?.iter() {
            if self.as_task(leaders, leader, |this| this.includes(followers, me, Some(leader)))? {
                mine.push(leader);
            }
        }
        Ok(mine)
    }

    fn pairs(&mut self, leaders: &Tasks, followers: &Tasks) -> Result<Arc<[(Task, Task)]>, Fault> {
        let mut pairs = Vec::new();
        for &leader in self.members(leaders, None)?.iter() {
            pairs.extend(self.followers_of(leaders, leader, followers)?.iter().map(|&it| (it, leader)));
        }
        pairs.sort_unstable();
        Ok(pairs.into())
    }
}
