//! The values of ranges. An arithmetic progression is never written out.

use super::ast::{Expr, Name, Range};
use super::eval::Evaluator;
use super::source::Fault;

/// The most values that a geometric progression may have, or a list comprehension try.
const MAX_VALUES: u64 = 1 << 22;

#[derive(Debug)]
pub(super) enum Values {
    Arithmetic { next: i128, step: i128, last: i128 },
    Listed(std::vec::IntoIter<i64>),
}

impl Iterator for Values {
    type Item = i64;

    fn next(&mut self) -> Option<i64> {
        match self {
            Values::Arithmetic { next, step, last } => ((*last - *next) * step.signum() >= 0).then(|| {
                *next += *step;
                (*next - *step) as i64
            }),
            Values::Listed(values) => values.next(),
        }
    }
}

impl Values {
    pub fn remaining(&self) -> u128 {
        match *self {
            Values::Arithmetic { next, step, last } if (last - next) * step.signum() < 0 => 0,
            Values::Arithmetic { next, step, last } => ((last - next) / step + 1) as u128,
            Values::Listed(ref values) => values.len() as u128,
        }
    }

    pub fn has(&self, value: i64) -> bool {
        match *self {
            Values::Arithmetic { next, step, last } => {
                let value = i128::from(value);
                (value - next) % step == 0
                    && (value - next) / step >= 0
                    && (last - value) * step.signum() >= 0
            }
            Values::Listed(ref values) => values.as_slice().contains(&value),
        }
    }
}

impl Evaluator {
    pub(super) fn values(&mut self, ranges: &[Range]) -> Result<Vec<Values>, Fault> {
        ranges.iter().map(|range| self.range(range)).collect()
    }

    pub(super) fn contains(&mut self, ranges: &[Range], value: i64) -> Result<bool, Fault> {
        Ok(self.values(ranges)?.iter().any(|values| values.has(value)))
    }

    fn range(&mut self, range: &Range) -> Result<Values, Fault> {
        let listed = match range {
            Range::List(values) => self.integers(values)?,
            Range::Interval([one, other]) => {
                let (one, other) = (self.integer(one)?, self.integer(other)?);
                return Ok(Values::Arithmetic {
                    next: one.min(other).into(),
                    step: 1,
                    last: one.max(other).into(),
                });
            }
            Range::Progression { first, last } => return self.progression(first, last),
            Range::Comprehension { value, generators, filter } => {
                // Nested comprehensions share the outermost one's allowance.
                let (is_outermost, mut values) = (self.tried == 0, Vec::new());
                self.tried += 1;
                let generated = self.generate(generators, value, filter.as_ref(), &mut values);
                if is_outermost {
                    self.tried = 0;
                }
                generated.map(|()| values)?
            }
        };
        Ok(Values::Listed(listed.into_iter()))
    }

    fn generate(
        &mut self,
        generators: &[(Name, Vec<Range>)],
        value: &Expr,
        filter: Option<&Expr>,
        values: &mut Vec<i64>,
    ) -> Result<(), Fault> {
        let Some(((name, ranges), inner)) = generators.split_first() else {
            if filter.map_or(Ok(true), |filter| self.holds(filter))? {
                values.push(self.integer(value)?);
            }
            return Ok(());
        };
        for bound in self.values(ranges)?.into_iter().flatten() {
            self.tried += 1;
            if self.tried > MAX_VALUES {
                return Err(too_many(value));
            }
            self.with(*name, bound, |this| this.generate(inner, value, filter, values))?;
        }
        Ok(())
    }

    fn progression(&mut self, first: &[Expr], end: &Expr) -> Result<Values, Fault> {
        let terms: Vec<i128> = self.integers(first)?.into_iter().map(i128::from).collect();
        let (next, last) = (terms[0], i128::from(self.integer(end)?));
        let step = terms.get(1).map_or(if last < next { -1 } else { 1 }, |second| second - next);
        if terms.windows(2).all(|pair| pair[1] - pair[0] == step) {
            let (step, last) = if step == 0 { (1, next) } else { (step, last) };
            return Ok(Values::Arithmetic { next, step, last });
        }
        let values = match whole_geometric(&terms, last) {
            Some(values) => values,
            None => {
                let (exact, last) = (self.reals(first)?, self.real(end)?);
                fractional_geometric(&terms, &exact, last).ok_or_else(|| {
                    first[0].span.fault(
                        "these values form neither an arithmetic nor a geometric progression",
                        "list them all, or write `{f(i) for each i in {1, ..., n}}`",
                    )
                })?
            }
        };
        if values.len() as u64 > MAX_VALUES {
            return Err(too_many(end));
        }
        Ok(Values::Listed(values.into_iter()))
    }
}

fn too_many(range: &Expr) -> Fault {
    range.span.fault(format!("this range takes more than {MAX_VALUES} values"), "use nested `for each` loops")
}

/// Terms that are multiplied or divided by a whole number.
fn whole_geometric(terms: &[i128], last: i128) -> Option<Vec<i64>> {
    let first = terms[0];
    let grows = terms[1].abs() > first.abs();
    let factor = if grows { terms[1].checked_div(first)? } else { first.checked_div(terms[1])? };
    let following = |term: i128| if grows { term * factor } else { term / factor };
    if factor < 2 || terms.windows(2).any(|pair| following(pair[0]) != pair[1]) {
        return None;
    }
    let direction = (terms[1] - first).signum();
    let all = std::iter::successors(Some(first), |&term| {
        (term != 0 && i64::try_from(term).is_ok()).then(|| following(term))
    });
    Some(
        all.take_while(|&term| (last - term) * direction >= 0)
            .map_while(|term| term.try_into().ok())
            .collect(),
    )
}

/// Terms that are multiplied by their mean ratio and rounded. They end where two would be equal.
fn fractional_geometric(whole: &[i128], exact: &[f64], last: f64) -> Option<Vec<i64>> {
    /// Rounding errors must neither hide the pattern nor tip a half.
    const SLACK: f64 = 1e-12;
    let round = |term: f64| (term * (1.0 + SLACK * 1e-2)).round();
    let ratios = || exact.windows(2).map(|pair| pair[1] / pair[0]);
    let ratio = ratios().sum::<f64>() / ratios().len() as f64;
    let is_steady = ratios().all(|it| (it / ratio - 1.0).abs() < SLACK)
        || exact.iter().zip(&whole[1..]).all(|(term, &next)| round(term * ratio) == next as f64);
    if !(is_steady && ratio.is_finite() && ratio > 0.0) || ratio == 1.0 {
        return None;
    }
    let (direction, mut previous) = ((exact[1] - exact[0]).signum(), f64::NAN);
    let all = (0..=MAX_VALUES as i32).map(|power| round(exact[0] * ratio.powi(power)));
    let within = all.take_while(|&term| {
        (round(last) - term) * direction >= 0.0 && term != std::mem::replace(&mut previous, term)
    });
    Some(within.map(|term| term as i64).collect())
}
