//! The ratio between two arms of paired runs, with its confidence interval.

use std::fmt;

use serde::Serialize;

/// Student's t for 95%, two-sided, from one degree of freedom up.
const T_95: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

/// The geometric mean of the pairs' ratios, and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ratio {
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    /// `None` for fewer than two pairs, or a value that is not positive.
    pub fn of_pairs(numerators: &[f64], denominators: &[f64]) -> Option<Ratio> {
        let logs: Vec<f64> =
            numerators.iter().zip(denominators).map(|(above, below)| (above / below).ln()).collect();
        let (count, freedom) = (logs.len() as f64, logs.len().checked_sub(1).filter(|freedom| *freedom > 0)?);
        let mean = logs.iter().sum::<f64>() / count;
        let error =
            (logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / freedom as f64 / count).sqrt();
        // Past the table, this approximation is within 0.5%.
        let reach = error * T_95.get(freedom - 1).copied().unwrap_or(1.96 + 2.6 / freedom as f64);
        reach.is_finite().then(|| Ratio {
            ratio: mean.exp(),
            low: (mean - reach).exp(),
            high: (mean + reach).exp(),
        })
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.2}x (95%: {:.2} to {:.2})", self.ratio, self.low, self.high)
    }
}

#[cfg(test)]
mod tests {
    use super::Ratio;

    #[test]
    fn the_interval_is_students() {
        // Logs of 0, 1 and 2 have a mean of 1 and a standard error of 0.57735.
        let ratio = Ratio::of_pairs(&[1.0, 1f64.exp(), 2f64.exp()], &[1.0; 3]).unwrap();
        assert!((ratio.ratio.ln() - 1.0).abs() < 1e-9 && (ratio.high.ln() - 3.4843).abs() < 1e-3, "{ratio}");
        assert_eq!(Ratio::of_pairs(&[2.0], &[1.0]), None);
        assert_eq!(Ratio::of_pairs(&[2.0, 0.0], &[1.0, 1.0]), None);
    }
}
