//! Numbers as C's `printf` writes them, which is how `pj_dump` does.

use std::io::Write;

/// Appends `%.*f`.
pub(super) fn fixed(out: &mut Vec<u8>, value: f64, decimals: usize) {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let scaled = POWERS.get(decimals).map_or(f64::INFINITY, |power| value.abs() * power);
    let whole = scaled as u64;
    let beyond_half = scaled - whole as f64 - 0.5;
    // The product is off by half a unit in its last place at most, so it rounds right unless it is near a tie.
    if scaled < 1e15 && beyond_half.abs() > scaled * f64::EPSILON {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(whole + u64::from(beyond_half > 0.0)).as_bytes();
        let (integer, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
        if value.is_sign_negative() {
            out.push(b'-');
        }
        out.extend_from_slice(if integer.is_empty() { b"0" } else { integer });
        if decimals > 0 {
            out.push(b'.');
            out.resize(out.len() + decimals - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    } else if value.is_nan() {
        out.extend_from_slice(b"nan");
    } else {
        // Writing to memory does not fail.
        let _ = write!(out, "{value:.decimals$}");
    }
}

/// `%g`: six significant digits.
pub(super) fn general(value: f64) -> String {
    fn trimmed(number: &str) -> &str {
        if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
    }
    let scientific = format!("{value:.5e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, power @ -4..6)) => trimmed(&format!("{value:.*}", (5 - power) as usize)).to_owned(),
        Some((digits, power)) => format!("{}e{power:+03}", trimmed(digits)),
        None => scientific,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_path_rounds_as_the_exact_one_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            // Short decimal numbers, which often end on a tie.
            let value = random.i64(..) % 10i64.pow(random.u32(1..17));
            let value = value as f64 / 10f64.powi(random.i32(0..11));
            let (decimals, mut out) = (random.usize(0..18), Vec::new());
            fixed(&mut out, value, decimals);
            assert_eq!(String::from_utf8(out).unwrap(), format!("{value:.decimals$}"));
        }
    }

    #[test]
    fn six_significant_digits() {
        let shown = [0.0, 1.34, 100000.0, 999999.5, 0.0001, 0.00003430367, -1234567.0].map(general);
        assert_eq!(shown, ["0", "1.34", "100000", "1e+06", "0.0001", "3.43037e-05", "-1.23457e+06"]);
    }
}
