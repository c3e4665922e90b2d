//! Numbers as C's `printf` writes them, which is how `pj_dump` does.

use std::io::Write;

/// The decimal digits of a number below 10^8, one in each byte, the leading one lowest. It halves all
/// groups of digits at once, dividing by 100 and by 10 through a product and a shift.
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - tens * 10) << 8)
}

/// A copy of a fixed length that is then cut back is much quicker than one of a varying length.
fn append_digits(out: &mut Vec<u8>, digits: u128, count: usize) {
    let length = out.len() + count;
    out.extend_from_slice(&(digits | u128::from_le_bytes([b'0'; 16])).to_le_bytes());
    out.truncate(length);
}

/// Appends `%.*f`.
pub(super) fn fixed(out: &mut Vec<u8>, value: f64, decimals: usize) {
    // With the usual precision as a constant, most of the arithmetic folds away.
    if decimals == 6 { fixed_with(out, value, 6) } else { fixed_with(out, value, decimals) }
}

#[inline(always)]
fn fixed_with(out: &mut Vec<u8>, value: f64, decimals: usize) {
    const POWERS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let scaled = POWERS.get(decimals).map_or(f64::INFINITY, |power| value.abs() * power);
    let whole = scaled as i64;
    let beyond_half = scaled - whole as f64 - 0.5;
    // The product is off by half a unit in its last place at most, so it rounds right unless it is near a tie.
    if scaled < 1e15 && beyond_half.abs() > scaled * f64::EPSILON {
        if value.is_sign_negative() {
            out.push(b'-');
        }
        let whole = whole as u64 + u64::from(beyond_half > 0.0);
        let high = if whole < 100_000_000 { 0 } else { eight_digits(whole / 100_000_000) };
        let digits = u128::from(high) | u128::from(eight_digits(whole % 100_000_000)) << 64;
        let point = 16 - decimals;

        if whole < 10 * POWERS[decimals] as u64 {
            out.push(b'0' | (digits >> (8 * (point - 1))) as u8);
        } else {
            let first = digits.trailing_zeros() as usize / 8;
            append_digits(out, digits >> (8 * first), point - first);
        }
        if decimals > 0 {
            out.push(b'.');
            append_digits(out, digits >> (8 * point), decimals);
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
