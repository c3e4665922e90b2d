//! The built-in functions.

use std::f64::consts::TAU;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Abs,
    Bits,
    Cbrt,
    Ceiling,
    Factor10,
    FileData,
    Floor,
    KnomialChild,
    KnomialChildren,
    KnomialParent,
    Log10,
    Max,
    MeshCoordinate,
    MeshDistance,
    MeshNeighbor,
    Min,
    ProcessorOf,
    RandomGaussian,
    RandomPareto,
    RandomPoisson,
    RandomUniform,
    Root,
    Round,
    Sqrt,
    TaskOf,
    TreeChild,
    TreeParent,
}

use Function::*;

/// Each function with the least and the most arguments that it takes, once a mesh's lists are flattened.
const FUNCTIONS: [(&str, Function, usize, usize); 28] = [
    ("abs", Abs, 1, 1),
    ("bits", Bits, 1, 1),
    ("cbrt", Cbrt, 1, 1),
    ("ceiling", Ceiling, 1, 1),
    ("factor10", Factor10, 1, 1),
    ("file_data", FileData, 1, 5),
    ("floor", Floor, 1, 1),
    ("knomial_child", KnomialChild, 2, 4),
    ("knomial_children", KnomialChildren, 1, 3),
    ("knomial_parent", KnomialParent, 1, 3),
    ("log10", Log10, 1, 1),
    ("max", Max, 1, usize::MAX),
    ("mesh_coordinate", MeshCoordinate, 8, 8),
    ("mesh_distance", MeshDistance, 8, 8),
    ("mesh_neighbor", MeshNeighbor, 10, 10),
    ("min", Min, 1, usize::MAX),
    ("processor_of", ProcessorOf, 1, 1),
    ("random_gaussian", RandomGaussian, 2, 2),
    ("random_pareto", RandomPareto, 2, 3),
    ("random_poisson", RandomPoisson, 1, 1),
    ("random_uniform", RandomUniform, 2, 2),
    ("root", Root, 2, 2),
    ("round", Round, 1, 1),
    ("sqrt", Sqrt, 1, 1),
    ("static_file_data", FileData, 1, 5),
    ("task_of", TaskOf, 1, 1),
    ("tree_child", TreeChild, 2, 3),
    ("tree_parent", TreeParent, 1, 2),
];

/// Above this mean a Poisson distribution is drawn as a rounded normal one.
const LARGE_POISSON_MEAN: f64 = 500.0;

/// A value, or what the arguments would have to be for there to be one.
pub(super) type Outcome<T> = Result<T, &'static str>;

fn require(holds: bool, rule: &'static str) -> Outcome<()> {
    if holds { Ok(()) } else { Err(rule) }
}

impl Function {
    pub fn names() -> impl Iterator<Item = &'static str> {
        FUNCTIONS.iter().map(|entry| entry.0)
    }

    pub fn named(name: &str) -> Option<Function> {
        FUNCTIONS.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    pub fn arity(self) -> (usize, usize) {
        FUNCTIONS.iter().find(|entry| entry.1 == self).map_or((0, 0), |entry| (entry.2, entry.3))
    }

    pub fn is_random(self) -> bool {
        matches!(self, RandomGaussian | RandomPareto | RandomPoisson | RandomUniform)
    }

    /// Whether it has a form for fractions. The others truncate their arguments.
    pub fn takes_fractions(self) -> bool {
        self.is_random()
            || matches!(
                self,
                Abs | Cbrt | Ceiling | Factor10 | Floor | Log10 | Max | Min | Root | Round | Sqrt
            )
    }

    pub(super) fn integer(self, arguments: &[i64], tasks: i64, random: &mut Rng) -> Outcome<i64> {
        let (first, optional) =
            (arguments[0], |at: usize, default| arguments.get(at).copied().unwrap_or(default));
        Ok(match self {
            Abs => first.wrapping_abs(),
            Bits => (i64::BITS - first.leading_zeros()).into(),
            Cbrt => root(3, first)?,
            Sqrt => root(2, first)?,
            Root => root(first, arguments[1])?,
            Log10 => first.checked_ilog10().ok_or("a logarithm needs a positive number")?.into(),
            Factor10 => {
                first.unsigned_abs().checked_ilog10().map_or(0, |digits| first - first % 10_i64.pow(digits))
            }
            Max => arguments.iter().copied().fold(first, i64::max),
            Min => arguments.iter().copied().fold(first, i64::min),
            TreeParent | TreeChild => {
                let arity = optional(if self == TreeParent { 1 } else { 2 }, 2);
                require(arity >= 1, "a tree's fan-out must be positive")?;
                match self {
                    TreeParent if first > 0 => (first - 1) / arity,
                    TreeChild if (0..arity).contains(&arguments[1]) => {
                        first.saturating_mul(arity).saturating_add(arguments[1] + 1)
                    }
                    _ => -1,
                }
            }
            KnomialParent | KnomialChildren => self.knomial(first, 0, optional(1, 2), optional(2, tasks))?,
            KnomialChild => self.knomial(first, arguments[1], optional(2, 2), optional(3, tasks))?,
            MeshCoordinate | MeshDistance | MeshNeighbor => self.mesh(arguments)?,
            RandomUniform => {
                require(first < arguments[1], "the upper bound must be above the lower one")?;
                random.i64(first..arguments[1])
            }
            RandomGaussian | RandomPareto | RandomPoisson => {
                let arguments: Vec<f64> = arguments.iter().map(|&it| it as f64).collect();
                self.real(&arguments, random)?.round() as i64
            }
            Ceiling | Floor | Round | ProcessorOf | TaskOf | FileData => first,
        })
    }

    pub(super) fn real(self, arguments: &[f64], random: &mut Rng) -> Outcome<f64> {
        let first = arguments[0];
        let radicand = |value: f64| require(value >= 0.0, "a negative number has no root").map(|()| value);
        Ok(match self {
            Abs => first.abs(),
            Ceiling => first.ceil(),
            Floor => first.floor(),
            Round => first.round(),
            Cbrt => radicand(first)?.cbrt(),
            Sqrt => radicand(first)?.sqrt(),
            Root => {
                require(first != 0.0, "there is no 0th root")?;
                radicand(arguments[1])?.powf(first.recip())
            }
            Log10 => first.log10(),
            Factor10 if first != 0.0 => {
                let scale = 10_f64.powf(first.abs().log10().floor());
                (first / scale).trunc() * scale
            }
            Max => arguments.iter().copied().fold(first, f64::max),
            Min => arguments.iter().copied().fold(first, f64::min),
            RandomUniform => {
                require(first < arguments[1], "the upper bound must be above the lower one")?;
                first + random.f64() * (arguments[1] - first)
            }
            RandomGaussian => first + arguments[1] * normal(random),
            RandomPoisson => poisson(first, random)?,
            RandomPareto => {
                let (low, high) = (arguments[1], arguments.get(2).copied().unwrap_or(f64::INFINITY));
                require(
                    first > 0.0 && low > 0.0 && low <= high,
                    "the shape and bounds must be positive and in order",
                )?;
                low / (1.0 - random.f64() * (1.0 - (low / high).powf(first))).powf(first.recip())
            }
            _ => first,
        })
    }

    /// A task's children put a digit in front of its number in base `arity`.
    fn knomial(self, task: i64, child: i64, arity: i64, tasks: i64) -> Outcome<i64> {
        require(arity >= 2, "a k-nomial tree's fan-out must be at least 2")?;
        if !(0..tasks).contains(&task) || child < 0 {
            return Ok(-1);
        }
        let leading_place = task.checked_ilog(arity).map(|digits| arity.pow(digits));
        if self == KnomialParent {
            return Ok(leading_place.map_or(-1, |place| task % place));
        }
        let (mut place, mut children) = (leading_place.map_or(1, |place| place.saturating_mul(arity)), 0);
        while place < tasks - task {
            let here = ((tasks - 1 - task) / place).min(arity - 1);
            if self == KnomialChild && child < children + here {
                return Ok(task + (child - children + 1) * place);
            }
            (place, children) = (place.saturating_mul(arity), children + here);
        }
        Ok(if self == KnomialChild { -1 } else { children })
    }

    fn mesh(self, arguments: &[i64]) -> Outcome<i64> {
        let (lengths, wraps, task, rest) = (&arguments[..3], &arguments[3..6], arguments[6], &arguments[7..]);
        let size =
            lengths.iter().try_fold(1_i64, |size, &length| size.checked_mul(length).filter(|_| length > 0));
        let size = size.ok_or("a mesh's dimensions must be positive, and their product below 2**63")?;
        let strides = [1, lengths[0], lengths[0] * lengths[1]];
        let place = |task| {
            (0..size).contains(&task).then(|| [0, 1, 2].map(|axis| task / strides[axis] % lengths[axis]))
        };
        require(self != MeshCoordinate || (0..3).contains(&rest[0]), "the coordinate must be 0, 1 or 2")?;
        let answer = place(task).and_then(|here| match self {
            MeshCoordinate => Some(here[rest[0] as usize]),
            MeshDistance => place(rest[0]).map(|there| {
                let along = |axis: usize| {
                    let direct = (here[axis] - there[axis]).abs();
                    if wraps[axis] == 1 { direct.min(lengths[axis] - direct) } else { direct }
                };
                (0..3).map(along).sum()
            }),
            _ => (0..3).try_fold(0, |task, axis| {
                let moved = here[axis].checked_add(rest[axis])?;
                let moved = if wraps[axis] == 1 { moved.rem_euclid(lengths[axis]) } else { moved };
                (0..lengths[axis]).contains(&moved).then(|| task + moved * strides[axis])
            }),
        });
        Ok(answer.unwrap_or(-1))
    }
}

/// The largest whole number whose `degree`th power is at most `value`.
fn root(degree: i64, value: i64) -> Outcome<i64> {
    require(degree != 0, "there is no 0th root")?;
    require(value >= 0, "a negative number has no root")?;
    if degree < 0 || value <= 1 || degree == 1 {
        return Ok(if degree < 0 { (value == 1).into() } else { value });
    }
    let fits = |root: &i64| root.checked_pow(degree.min(64) as u32).is_some_and(|power| power <= value);
    let estimate = (value as f64).powf((degree as f64).recip()) as i64;
    Ok((1..=estimate + 1).rev().find(fits).unwrap_or(1))
}

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
}

fn poisson(mean: f64, random: &mut Rng) -> Outcome<f64> {
    require(mean >= 0.0, "the mean must not be negative")?;
    if mean > LARGE_POISSON_MEAN {
        return Ok((mean + mean.sqrt() * normal(random)).round().max(0.0));
    }
    let (mut count, mut product, floor) = (0.0, random.f64(), (-mean).exp());
    while product >= floor {
        (count, product) = (count + 1.0, product * random.f64());
    }
    Ok(count)
}
