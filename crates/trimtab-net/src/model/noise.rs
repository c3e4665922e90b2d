//! How single measurements scatter around the median, as factors of it.

use serde::{Deserialize, Serialize};

use super::stats::{quantile, sorted};

/// The probabilities at which the distribution is stored. They crowd towards the tail.
const PROBABILITIES: [f64; 15] =
    [0.001, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999];
/// The tail is the top twentieth, and needs this many samples.
const FEWEST_IN_TAIL: usize = 10;
const BINS: usize = 128;
const FEWEST_FOR_MODES: usize = 50;
const LEAST_MODE_SHARE: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    /// Pairs of a probability and the factor that is not exceeded with it.
    pub quantiles: Vec<(f64, f64)>,
    /// Hill's estimate of the tail's Pareto index. Below 2 the tail is so heavy that it has no variance.
    pub tail_index: Option<f64>,
    pub modes: Vec<Mode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mode {
    pub factor: f64,
    pub share: f64,
}

impl Noise {
    pub(super) fn fit(factors: impl IntoIterator<Item = f64>) -> Noise {
        let factors = sorted(factors);
        let quantiles = PROBABILITIES.iter().map(|&at| (at, quantile(&factors, at).unwrap_or(1.0))).collect();
        Noise { quantiles, tail_index: tail_index(&factors), modes: modes(&factors) }
    }

    /// The factor that is not exceeded with this probability.
    pub fn factor(&self, probability: f64) -> f64 {
        let next = self.quantiles.partition_point(|&(at, _)| at < probability);
        match (self.quantiles[..next].last(), self.quantiles.get(next)) {
            (Some(&(from, low)), Some(&(to, high))) => {
                low + (high - low) * (probability - from) / (to - from)
            }
            (Some(&(_, only)), None) | (None, Some(&(_, only))) => only,
            (None, None) => 1.0,
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        self.quantiles.iter().all(|&(_, factor)| factor > 0.0)
            && self.quantiles.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1 * (1.0 + 1e-9))
    }
}

fn tail_index(factors: &[f64]) -> Option<f64> {
    let (body, tail) = factors.split_at(factors.len() - factors.len() / 20);
    let threshold = body.last()?;
    let excess: f64 = tail.iter().map(|factor| (factor / threshold).ln()).sum();
    (tail.len() >= FEWEST_IN_TAIL && excess > 1e-9).then(|| tail.len() as f64 / excess)
}

/// Cuts the sorted factors at each deep valley of their density that has a real share on both sides.
fn modes(factors: &[f64]) -> Vec<Mode> {
    let total = factors.len() as f64;
    let mut cuts = vec![0];
    for valley in valleys(factors).unwrap_or_default() {
        let cut = factors.partition_point(|&factor| factor < valley);
        let smaller_side = (cut - cuts[cuts.len() - 1]).min(factors.len() - cut);
        if smaller_side as f64 >= LEAST_MODE_SHARE * total {
            cuts.push(cut);
        }
    }
    cuts.push(factors.len());
    let mode =
        |members: &[f64]| Some(Mode { factor: quantile(members, 0.5)?, share: members.len() as f64 / total });
    cuts.windows(2).filter_map(|cut| mode(&factors[cut[0]..cut[1]])).collect()
}

/// The factors at which a kernel estimate of the density falls below half of the peaks on both sides.
fn valleys(factors: &[f64]) -> Option<Vec<f64>> {
    if factors.len() < FEWEST_FOR_MODES {
        return None;
    }
    let log_at = |probability| quantile(factors, probability).map(f64::ln);
    let (low, high) = (log_at(0.01)?, log_at(0.99)?);
    let step = (high - low).max(1e-6) / BINS as f64;
    // Silverman's width, but never so fine that the clock's ticks look like modes.
    let width =
        (0.7 * (log_at(0.75)? - log_at(0.25)?) * (factors.len() as f64).powf(-0.2)).max(0.03).max(step);
    let mut counts = [0.0; BINS];
    for place in factors.iter().map(|factor| (factor.ln() - low) / step).filter(|place| *place >= 0.0) {
        counts.get_mut(place as usize).into_iter().for_each(|count| *count += 1.0);
    }
    let kernel: Vec<f64> =
        (0..BINS).map(|apart| (-0.5 * (apart as f64 * step / width).powi(2)).exp()).collect();
    let density =
        |bin: usize| (0..BINS).map(|other| counts[other] * kernel[bin.abs_diff(other)]).sum::<f64>();

    let (mut valleys, mut peak, mut lowest) = (Vec::new(), 0.0, (0, f64::INFINITY));
    for (bin, here) in (0..BINS).map(|bin| (bin, density(bin))) {
        // The second test keeps a few stragglers in the tail from counting as a peak.
        let rises = here > 2.0 * lowest.1 && here - lowest.1 > 3.0 * here.sqrt();
        if rises && lowest.1 < peak / 2.0 {
            valleys.push((low + (lowest.0 as f64 + 0.5) * step).exp());
            (peak, lowest) = (here, (bin, here));
        } else if here > peak {
            (peak, lowest) = (here, (bin, here));
        } else if here < lowest.1 {
            lowest = (bin, here);
        }
    }
    Some(valleys)
}
