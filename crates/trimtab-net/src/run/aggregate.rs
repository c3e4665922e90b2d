//! A column of a log. Most aggregates are kept up to date, so that repetitions take no memory.

use foldhash::HashMap;

use crate::language::ast::Aggregate;

type Combine = fn(f64, f64) -> f64;

/// How a column sums up its values.
#[derive(Clone, Copy)]
enum Summary {
    Each,
    Only,
    Histogram,
    Percentile(f64),
    MedianAbsoluteDeviation,
    /// A running total, and what makes the result of it and the count.
    Running(Combine, Combine),
    /// What is applied to the variance.
    Spread(fn(f64) -> f64),
}

pub struct Column {
    pub heading: String,
    /// The second row of headings. A histogram has two, and all others one.
    pub labels: Vec<String>,
    summary: Summary,
    /// Is applied to each value before it joins a running total.
    transform: fn(f64) -> f64,
    count: f64,
    total: f64,
    squares: f64,
    values: Vec<f64>,
    tallies: HashMap<u64, u64>,
    /// The finished cells, row by row.
    cells: Vec<f64>,
}

fn percentile(values: &mut [f64], rank: f64) -> f64 {
    let position = (values.len() - 1) as f64 * rank / 100.0;
    let (_, &mut low, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let high = above.iter().copied().reduce(f64::min).filter(|_| position.fract() > 0.0);
    high.map_or(low, |high| low + position.fract() * (high - low))
}

fn ordinal(rank: f64) -> String {
    let suffix = match (rank.round() as u32 % 100, rank.round() as u32 % 10) {
        (11..=13, _) | (_, 0 | 4..) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
    };
    format!("{}{suffix} percentile", rank.round())
}

impl Column {
    /// `rank` is a percentile's, from 0 to 100.
    pub fn new(heading: String, aggregate: &Aggregate, rank: f64) -> Self {
        let (add, as_is): (Combine, Combine) = (|sum, it| sum + it, |total, _| total);
        let (label, summary) = match aggregate {
            Aggregate::Each => ("all data", Summary::Each),
            Aggregate::Only => ("only value", Summary::Only),
            Aggregate::Mean => ("mean", Summary::Running(add, |sum, count| sum / count)),
            Aggregate::HarmonicMean => ("harm. mean", Summary::Running(add, |sum, count| count / sum)),
            Aggregate::GeometricMean => {
                ("geom. mean", Summary::Running(add, |sum, count| (sum / count).exp()))
            }
            Aggregate::Median => ("median", Summary::Percentile(50.0)),
            Aggregate::MedianAbsoluteDeviation => ("med. abs. dev.", Summary::MedianAbsoluteDeviation),
            Aggregate::StandardDeviation => ("std. dev.", Summary::Spread(f64::sqrt)),
            Aggregate::Variance => ("variance", Summary::Spread(|variance| variance)),
            Aggregate::Sum => ("sum", Summary::Running(add, as_is)),
            Aggregate::Minimum => ("minimum", Summary::Running(f64::min, as_is)),
            Aggregate::Maximum => ("maximum", Summary::Running(f64::max, as_is)),
            Aggregate::Final => ("final", Summary::Running(|_, latest| latest, as_is)),
            Aggregate::Percentile(_) => (&*ordinal(rank), Summary::Percentile(rank)),
            Aggregate::Histogram => ("hist. values|hist. tallies", Summary::Histogram),
        };
        let transform = match aggregate {
            Aggregate::HarmonicMean => f64::recip,
            Aggregate::GeometricMean => f64::ln,
            _ => std::convert::identity,
        };
        let labels = label.split('|').map(|label| format!("({label})")).collect();
        let (count, total, squares, values, tallies, cells) = Default::default();
        Column { heading, labels, summary, transform, count, total, squares, values, tallies, cells }
    }

    /// How many numbers it holds.
    pub fn size(&self) -> usize {
        self.values.len() + 4 * self.tallies.len() + self.cells.len()
    }

    /// Fails with the earlier value if the column was promised only one.
    pub fn add(&mut self, value: f64) -> Result<(), f64> {
        let is_first = self.count == 0.0;
        match self.summary {
            Summary::Each => self.cells.push(value),
            Summary::Only if !is_first && value != self.total && !value.is_nan() => return Err(self.total),
            Summary::Only => self.total = value,
            Summary::Histogram => *self.tallies.entry((value + 0.0).to_bits()).or_default() += 1,
            Summary::Percentile(_) | Summary::MedianAbsoluteDeviation => self.values.push(value),
            Summary::Running(..) if is_first => self.total = (self.transform)(value),
            Summary::Running(merge, _) => self.total = merge(self.total, (self.transform)(value)),
            // Welford's method, where the total is the mean.
            Summary::Spread(_) => {
                let deviation = value - self.total;
                self.total += deviation / (self.count + 1.0);
                self.squares += deviation * (value - self.total);
            }
        }
        self.count += 1.0;
        Ok(())
    }

    /// The cells that the values since the last [`Column::compute`] would give.
    fn pending(&mut self) -> Vec<f64> {
        vec![match self.summary {
            _ if self.count == 0.0 => return Vec::new(),
            Summary::Each => return Vec::new(),
            Summary::Only => self.total,
            Summary::Histogram => {
                let mut bins: Vec<_> =
                    self.tallies.iter().map(|(&it, &n)| [f64::from_bits(it), n as f64]).collect();
                bins.sort_by(|one, other| one[0].total_cmp(&other[0]));
                return bins.into_flattened();
            }
            Summary::Percentile(rank) => percentile(&mut self.values, rank),
            Summary::MedianAbsoluteDeviation => {
                let median = percentile(&mut self.values, 50.0);
                percentile(&mut self.values.iter().map(|it| (it - median).abs()).collect::<Vec<_>>(), 50.0)
            }
            Summary::Running(_, finish) => finish(self.total, self.count),
            Summary::Spread(finish) => finish(self.squares / (self.count - 1.0).max(1.0)),
        }]
    }

    pub fn compute(&mut self) {
        let pending = self.pending();
        self.cells.extend(pending);
        (self.count, self.total, self.squares, self.values, self.tallies) = Default::default();
    }

    /// All cells, as if the aggregates were computed now.
    pub fn cells(&mut self) -> Vec<f64> {
        let pending = self.pending();
        [&self.cells[..], &pending].concat()
    }
}
