//! Finds the sizes at which costs change their line. All operations share the regimes, because they share
//! the protocol switches that cause them.
//!
//! Dynamic programming gives the best split for each number of regimes, and a penalty for each regime's
//! parameters (the Bayesian information criterion) picks the number.

use super::MAX_REGIMES;
use super::line::{Point, Sums};
use super::stats::median;

/// Below this relative scatter, a better fit is not worth another regime.
const LEAST_SCATTER: f64 = 0.005;
/// Medians scatter with heavier tails than the criterion assumes.
const PENALTY_FACTOR: f64 = 2.0;
/// The last regime is extrapolated, so its slope must rest on at least this ratio of sizes.
const LAST_SPAN: f64 = 1.4;

/// The first size of each regime, starting with 0. Each series is one operation's medians, in order of size.
pub fn find(series: &[&[Point]]) -> Vec<u64> {
    let mut entries: Vec<(usize, Point)> = Vec::new();
    for (index, points) in series.iter().enumerate() {
        entries.extend(standardised(points).into_iter().map(|point| (index, point)));
    }
    entries.sort_by_key(|(_, point)| point.bytes);
    let sizes: Vec<&[(usize, Point)]> = entries.chunk_by(|a, b| a.1.bytes == b.1.bytes).collect();
    let bytes = |place: usize| sizes[place][0].1.bytes;
    let count = sizes.len();
    let fewest = if count >= 40 { 3 } else { 2 };

    // best[end][k]: the least error of k regimes over the first `end` sizes, and where the last one starts.
    let mut best = vec![[(f64::INFINITY, 0); MAX_REGIMES + 1]; count + 1];
    best[0][0].0 = 0.0;
    for start in 0..count {
        let before = best[start];
        let mut sums = vec![Sums::default(); series.len()];
        let mut errors = vec![0.0; series.len()];
        for end in start + 1..=count {
            for (index, point) in sizes[end - 1] {
                sums[*index].add(point, point.weight);
                errors[*index] = sums[*index].solve().2;
            }
            let is_narrow = end == count && (bytes(end - 1) as f64) < bytes(start) as f64 * LAST_SPAN;
            if end - start < fewest || is_narrow {
                continue;
            }
            let error: f64 = errors.iter().sum();
            for (slot, (earlier, _)) in best[end][1..].iter_mut().zip(before) {
                if earlier + error < slot.0 {
                    *slot = (earlier + error, start);
                }
            }
        }
    }

    let penalty = PENALTY_FACTOR * (2 * series.len() + 1) as f64 * (entries.len() as f64).ln();
    let score = |regimes: usize| best[count][regimes].0 + penalty * regimes as f64;
    let regimes = (1..=MAX_REGIMES).min_by(|&a, &b| score(a).total_cmp(&score(b))).unwrap_or(1);
    let (mut starts, mut end) = (vec![0; regimes], count);
    for regime in (1..regimes).rev() {
        end = best[end][regime + 1].1;
        starts[regime] = boundary(bytes(end - 1), bytes(end));
    }
    starts
}

/// Weighs each point by the series' scatter, and all but drops one that stands apart from its neighbours.
fn standardised(points: &[Point]) -> Vec<Point> {
    let off_chord = |three: &[Point]| {
        let along = (three[1].bytes - three[0].bytes) as f64 / (three[2].bytes - three[0].bytes) as f64;
        ((three[0].seconds + along * (three[2].seconds - three[0].seconds)) / three[1].seconds).ln().abs()
    };
    // For normal scatter, the median distance from the neighbours' chord is about 0.83 deviations. A handful
    // of points cannot tell scatter from a change of regime.
    let most = if points.len() < 10 { 0.05 } else { 1.0 };
    let scatter = (median(points.windows(3).map(off_chord)).unwrap_or(0.0) / 0.83).clamp(LEAST_SCATTER, most);
    // The scatter is that of a typical point, however few samples it has.
    let typical = median(points.iter().map(|point| point.weight)).unwrap_or(1.0);
    let weigh = |(place, point): (usize, &Point)| {
        // A running median keeps steps and slopes, and loses spikes.
        let reach = place.min(points.len() - 1 - place).min(2);
        let local = median(points[place - reach..=place + reach].iter().map(|point| point.seconds));
        let apart = local.map_or(0.0, |local| (point.seconds / local).ln()) / (3.0 * scatter);
        Point { weight: point.weight / (typical * scatter * scatter * (1.0 + apart * apart)), ..*point }
    };
    points.iter().enumerate().map(weigh).collect()
}

/// Where a switch between two measured sizes probably is. Libraries switch at powers of two.
fn boundary(below: u64, above: u64) -> u64 {
    let power = 1 << above.ilog2();
    let middle = (below as f64 * above as f64).sqrt() as u64;
    if power > below { power } else { middle.clamp(below + 1, above) }
}
