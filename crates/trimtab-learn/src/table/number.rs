//! Numbers as people write them: either decimal mark, with or without thousands separators.

/// The decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
    /// Nothing shows which it is: 1.234 has its plain meaning, and 1,234 is ambiguous.
    PointIfNoComma,
}

pub(super) enum Reading {
    Number(f64),
    Ambiguous,
    Other,
}

const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// `mark` settles only what could be read both ways.
pub(super) fn read(text: &str, mark: Option<Mark>) -> Reading {
    if mark == Some(Mark::Point)
        && let Some(value) = plain(text)
    {
        return Reading::Number(value);
    }
    match (with_point(text), with_comma(text), mark) {
        (Some(point), Some(comma), _) if point == comma => Reading::Number(point),
        (Some(value), None, _) | (None, Some(value), _) => Reading::Number(value),
        (Some(value), _, Some(Mark::Point)) | (_, Some(value), Some(Mark::Comma)) => Reading::Number(value),
        (Some(value), _, Some(Mark::PointIfNoComma)) if !text.contains(',') => Reading::Number(value),
        (Some(_), Some(_), _) => Reading::Ambiguous,
        (None, None, _) => Reading::Other,
    }
}

pub(super) fn looks_numeric(text: &str) -> bool {
    !matches!(read(text, None), Reading::Other)
}

/// The mark, if this number can be read in one way only.
pub(super) fn mark_shown_by(text: &str) -> Option<Mark> {
    if !text.contains(['.', ',']) {
        return None;
    }
    match (with_point(text), with_comma(text)) {
        (Some(_), None) => Some(Mark::Point),
        (None, Some(_)) => Some(Mark::Comma),
        _ => None,
    }
}

fn plain(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

fn with_point(text: &str) -> Option<f64> {
    plain(text).or_else(|| with_marks(text, '.', ','))
}

fn with_comma(text: &str) -> Option<f64> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) { plain(text) } else { with_marks(text, ',', '.') }
}

fn with_marks(text: &str, decimal: char, thousands: char) -> Option<f64> {
    let (sign, digits) = match text.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (whole, fraction) =
        digits.split_once(decimal).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<&str> = whole.split(|c| c == thousands || SPACERS.contains(&c)).collect();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        let all_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
        if !leads || !all_digits || rest.iter().any(|group| group.len() != 3) {
            return None;
        }
    }
    let point = if fraction.is_some() { "." } else { "" };
    plain(&[sign, &groups.concat(), point, fraction.unwrap_or("")].concat())
}
