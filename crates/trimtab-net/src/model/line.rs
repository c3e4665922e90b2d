//! Straight lines fitted by relative error, since costs span many orders of magnitude.

use serde::{Deserialize, Serialize};

use super::Sample;
use super::stats::median;

/// More sizes than this are pooled with their neighbours, which bounds the search for regimes.
const MAX_POINTS: usize = 1024;
const REWEIGHTINGS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Negative where a link lets a first burst through above its rate.
    pub base_s: f64,
    pub per_byte_s: f64,
    /// No prediction is lower than this.
    pub least_s: f64,
}

impl Line {
    pub fn at(&self, bytes: f64) -> f64 {
        (self.base_s + self.per_byte_s * bytes).max(self.least_s)
    }

    /// Minimises the absolute relative error, so that a size whose median fell in another mode has little pull.
    pub(super) fn through(points: &[Point]) -> Option<Line> {
        let least_s = points.iter().map(|point| point.seconds).reduce(f64::min)? * 0.9;
        let mut line = None;
        for _ in 0..REWEIGHTINGS {
            let mut sums = Sums::default();
            for point in points {
                let error = line.map_or(1.0, |line| point.error(&line).max(0.002));
                sums.add(point, point.weight / error);
            }
            let (base_s, per_byte_s, _) = sums.solve();
            line = Some(Line { base_s, per_byte_s, least_s });
        }
        line
    }
}

/// The median duration at one size.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub bytes: u64,
    pub seconds: f64,
    /// From 0 to 1: a median of few samples counts for less.
    pub weight: f64,
}

impl Point {
    pub fn error(&self, line: &Line) -> f64 {
        (line.at(self.bytes as f64) / self.seconds - 1.0).abs()
    }
}

/// The medians, in order of size.
pub fn medians(samples: &[Sample]) -> Vec<Point> {
    let mut samples = samples.to_vec();
    samples.sort_unstable_by_key(|sample| sample.bytes);
    let sizes: Vec<usize> = samples.chunk_by(|a, b| a.bytes == b.bytes).map(<[_]>::len).collect();
    let mut rest = &samples[..];
    let pool = |counts: &[usize]| {
        let pooled = rest.split_off(..counts.iter().sum())?;
        Some(Point {
            bytes: pooled[pooled.len() / 2].bytes,
            seconds: median(pooled.iter().map(|sample| sample.seconds))?,
            weight: pooled.len() as f64 / (pooled.len() as f64 + 4.0),
        })
    };
    sizes.chunks(sizes.len().div_ceil(MAX_POINTS).max(1)).filter_map(pool).collect()
}

/// Running weighted least squares, in Welford's form, which stays exact over narrow ranges of large sizes.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    weight: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Sums {
    pub fn add(&mut self, point: &Point, weight: f64) {
        let weight = weight / (point.seconds * point.seconds);
        let (dx, dy) = (point.bytes as f64 - self.mean_x, point.seconds - self.mean_y);
        let share = weight / (self.weight + weight);
        let spread = self.weight * share;
        self.weight += weight;
        self.mean_x += dx * share;
        self.mean_y += dy * share;
        self.xx += spread * dx * dx;
        self.xy += spread * dx * dy;
        self.yy += spread * dy * dy;
    }

    /// The intercept, the slope, which is never negative, and the sum of squared relative errors.
    pub fn solve(&self) -> (f64, f64, f64) {
        let slope = if self.xx > 0.0 { (self.xy / self.xx).max(0.0) } else { 0.0 };
        (self.mean_y - slope * self.mean_x, slope, (self.yy - slope * self.xy).max(0.0))
    }
}
