//! Evaluates expressions, in whole numbers or with fractions.

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::ast::{CounterValues, Expr, ExprKind, Name, Operator, Relation};
use super::functions::{Function, Outcome};
use super::source::{Fault, Span};
use crate::op::Task;

const MAX_DATA_BYTES: u64 = 64 << 20;

/// Which processor runs which task. Without entries each runs the task of its own number.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mapping {
    processor_of: Vec<Task>,
    task_of: Vec<Task>,
}

impl Mapping {
    pub fn is_identity(&self) -> bool {
        self.processor_of.is_empty()
    }

    pub fn processor_of(&self, task: Task) -> Task {
        self.processor_of.get(task as usize).copied().unwrap_or(task)
    }

    pub fn task_of(&self, processor: Task) -> Task {
        self.task_of.get(processor as usize).copied().unwrap_or(processor)
    }

    /// Moves a task to a processor, and that processor's task to the one left free.
    pub fn assign(&mut self, task: Task, processor: Task, tasks: u32) {
        if self.is_identity() {
            *self = Mapping { processor_of: (0..tasks).collect(), task_of: (0..tasks).collect() };
        }
        let (displaced, freed) = (self.task_of(processor), self.processor_of(task));
        self.processor_of.swap(task as usize, displaced as usize);
        self.task_of.swap(processor as usize, freed as usize);
    }
}

/// All that an expression may refer to.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub tasks: u32,
    /// The innermost come last.
    pub variables: Vec<(Name, i64)>,
    pub mapping: Arc<Mapping>,
}

pub(crate) struct Evaluator {
    pub scope: Scope,
    pub counters: CounterValues,
    /// This task's own random numbers.
    pub random: Rng,
    /// How many values the list comprehension under way has tried.
    pub(super) tried: u64,
}

fn at<T>(span: Span, outcome: Outcome<T>) -> Result<T, Fault> {
    outcome.map_err(|rule| span.fault("this expression has no value", rule))
}

impl Evaluator {
    pub fn new(scope: Scope, seed: u64) -> Self {
        Evaluator { scope, counters: CounterValues::default(), random: Rng::with_seed(seed), tried: 0 }
    }

    pub fn variable(&self, name: Name) -> i64 {
        match self.scope.variables.iter().rev().find(|(bound, _)| *bound == name) {
            Some(&(_, value)) => value,
            None => self.counters.get(name.0 as usize).map_or(self.scope.tasks.into(), |&value| value as i64),
        }
    }

    /// The task of this number, if there is one.
    pub fn task(&self, number: i64) -> Option<Task> {
        Task::try_from(number).ok().filter(|&task| task < self.scope.tasks)
    }

    /// Evaluates `inner` with one more variable.
    pub fn with<T>(&mut self, name: Name, value: i64, inner: impl FnOnce(&mut Self) -> T) -> T {
        self.scope.variables.push((name, value));
        let result = inner(self);
        self.scope.variables.pop();
        result
    }

    pub fn integer(&mut self, expr: &Expr) -> Result<i64, Fault> {
        Ok(match &expr.kind {
            ExprKind::Number(value) => *value,
            ExprKind::Variable(name) => self.variable(*name),
            ExprKind::Negate(inner) => self.integer(inner)?.wrapping_neg(),
            ExprKind::Complement(inner) => !self.integer(inner)?,
            ExprKind::Real(inner) => self.real(inner)?.round() as i64,
            ExprKind::Chain(first, rest) => {
                let mut value = self.integer(first)?;
                for (operator, term) in rest {
                    value = at(term.span, apply(*operator, value, self.integer(term)?))?;
                }
                value
            }
            ExprKind::Call(function, arguments) => {
                let arguments = self.integers(arguments)?;
                at(expr.span, self.call(*function, &arguments))?
            }
            ExprKind::FileData { .. } => self.real(expr)? as i64,
            ExprKind::Choice(parts) => {
                let chosen = if self.holds(&parts[0])? { 1 } else { 2 };
                self.integer(&parts[chosen])?
            }
            _ => self.holds(expr)?.into(),
        })
    }

    pub fn integers(&mut self, exprs: &[Expr]) -> Result<Vec<i64>, Fault> {
        exprs.iter().map(|expr| self.integer(expr)).collect()
    }

    pub fn reals(&mut self, exprs: &[Expr]) -> Result<Vec<f64>, Fault> {
        exprs.iter().map(|expr| self.real(expr)).collect()
    }

    fn call(&mut self, function: Function, arguments: &[i64]) -> Outcome<i64> {
        let mapped = |map: fn(&Mapping, Task) -> Task| {
            self.task(arguments[0]).map_or(-1, |task| map(&self.scope.mapping, task).into())
        };
        match function {
            Function::ProcessorOf => Ok(mapped(Mapping::processor_of)),
            Function::TaskOf => Ok(mapped(Mapping::task_of)),
            _ => function.integer(arguments, self.scope.tasks.into(), &mut self.random),
        }
    }

    pub fn real(&mut self, expr: &Expr) -> Result<f64, Fault> {
        Ok(match &expr.kind {
            ExprKind::Variable(name) if name.is_counter() => self.counters[name.0 as usize],
            ExprKind::Negate(inner) => -self.real(inner)?,
            ExprKind::Complement(inner) => !(self.real(inner)? as i64) as f64,
            ExprKind::Real(inner) => self.real(inner)?,
            ExprKind::Chain(first, rest) => {
                let mut value = self.real(first)?;
                for (operator, term) in rest {
                    value = at(term.span, apply_real(*operator, value, self.real(term)?))?;
                }
                value
            }
            ExprKind::Call(function, arguments) => {
                let arguments = self.reals(arguments)?;
                if function.takes_fractions() {
                    return at(expr.span, function.real(&arguments, &mut self.random));
                }
                let arguments: Vec<i64> = arguments.into_iter().map(|value| value as i64).collect();
                at(expr.span, self.call(*function, &arguments))? as f64
            }
            ExprKind::FileData { path, cell, separators } => {
                file_data(path, &self.integers(cell)?, separators).map_err(|cause| {
                    expr.span.fault(cause, "the arguments are the file, the column and the row")
                })?
            }
            ExprKind::Choice(parts) => {
                let chosen = if self.test(&parts[0], true)? { 1 } else { 2 };
                self.real(&parts[chosen])?
            }
            _ => self.integer(expr)? as f64,
        })
    }

    pub fn holds(&mut self, condition: &Expr) -> Result<bool, Fault> {
        self.test(condition, false)
    }

    fn test(&mut self, condition: &Expr, has_fractions: bool) -> Result<bool, Fault> {
        Ok(match &condition.kind {
            ExprKind::Compare(relation @ (Relation::Divides | Relation::DoesNotDivide), sides) => {
                let (divisor, value) = (self.integer(&sides[0])?, self.integer(&sides[1])?);
                (at(condition.span, apply(Operator::Modulo, value, divisor))? == 0)
                    == (*relation == Relation::Divides)
            }
            ExprKind::Compare(relation, sides) if has_fractions => {
                compare(*relation, self.real(&sides[0])?, self.real(&sides[1])?)
            }
            ExprKind::Compare(relation, sides) => {
                compare(*relation, self.integer(&sides[0])?, self.integer(&sides[1])?)
            }
            ExprKind::IsIn { value, ranges, negated } => {
                let value = self.integer(value)?;
                self.contains(ranges, value)? != *negated
            }
            ExprKind::All(terms) | ExprKind::Any(terms) => {
                let decisive = matches!(condition.kind, ExprKind::Any(_));
                for term in terms {
                    if self.test(term, has_fractions)? == decisive {
                        return Ok(decisive);
                    }
                }
                !decisive
            }
            _ => self.integer(condition)? != 0,
        })
    }
}

fn compare<T: PartialOrd>(relation: Relation, left: T, right: T) -> bool {
    match relation {
        Relation::Less => left < right,
        Relation::Greater => left > right,
        Relation::AtMost => left <= right,
        Relation::AtLeast => left >= right,
        Relation::Unequal => left != right,
        _ => left == right,
    }
}

/// Arithmetic wraps around at 64 bits, as it does in a program compiled to C.
fn apply(operator: Operator, left: i64, right: i64) -> Outcome<i64> {
    Ok(match operator {
        Operator::Add => left.wrapping_add(right),
        Operator::Subtract => left.wrapping_sub(right),
        Operator::Multiply => left.wrapping_mul(right),
        Operator::Divide | Operator::Modulo if right == 0 => return Err("the divisor is zero"),
        // Rounds down, as the original's interpreter does and its regression program expects.
        Operator::Divide => {
            left.wrapping_div(right) - i64::from(left.wrapping_rem(right) != 0 && (left < 0) != (right < 0))
        }
        Operator::Modulo => left.wrapping_rem_euclid(right),
        Operator::Power => match (left, right) {
            (0, ..=0) => return Err("zero has only positive powers"),
            (-1 | 1, _) if right % 2 == 0 => 1,
            (-1 | 1, _) => left,
            (_, ..0) => 0,
            _ => left.wrapping_pow(right.try_into().map_err(|_| "the exponent is too large")?),
        },
        Operator::ShiftLeft | Operator::ShiftRight => {
            let places = right.unsigned_abs().min(64) as u32;
            if (operator == Operator::ShiftLeft) == (right >= 0) {
                left.unbounded_shl(places)
            } else {
                left.unbounded_shr(places)
            }
        }
        Operator::And => left & right,
        Operator::Or => left | right,
        Operator::Xor => left ^ right,
    })
}

fn apply_real(operator: Operator, left: f64, right: f64) -> Outcome<f64> {
    Ok(match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
        Operator::Power if left == 0.0 && right <= 0.0 => return Err("zero has only positive powers"),
        Operator::Power => left.powf(right),
        _ => apply(operator, left as i64, right as i64)? as f64,
    })
}

/// A cell of a table in a file. As in C, what does not start with a number is 0.
fn file_data(path: &str, cell: &[i64], separators: &[String]) -> Result<f64, String> {
    fn pick<'a>(text: &'a str, separators: &str, position: i64) -> Option<&'a str> {
        let mut parts = text.split(|it| separators.contains(it)).filter(|part| !part.is_empty());
        let skipped = usize::try_from(position.unsigned_abs().checked_sub(1)?).ok()?;
        if position > 0 { parts.nth(skipped) } else { parts.nth_back(skipped) }
    }
    let text = super::read_text(Path::new(path), MAX_DATA_BYTES).map_err(|error| error.to_string())?;
    let [column, row] = [0, 1].map(|at| cell.get(at).copied().unwrap_or(1));
    let line = pick(&text, separators.get(1).map_or("\n", String::as_str), row);
    let line = line.ok_or_else(|| format!("{path} has no row {row}"))?;
    let found = pick(line, separators.first().map_or(" \t", String::as_str), column);
    let found = found.ok_or_else(|| format!("row {row} of {path} has no column {column}"))?.trim();
    let number = (1..=found.len().min(64)).rev().find_map(|length| found.get(..length)?.parse().ok());
    Ok(number.filter(|number: &f64| number.is_finite()).unwrap_or(0.0))
}
