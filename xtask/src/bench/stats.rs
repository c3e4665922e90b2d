//! The few statistics that the benchmarks share.

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    match sorted.len() {
        0 => f64::NAN,
        count => (sorted[(count - 1) / 2] + sorted[count / 2]) / 2.0,
    }
}

/// The word for a table's last column.
pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}
