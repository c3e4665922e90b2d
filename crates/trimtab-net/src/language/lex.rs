//! Splits a program into tokens.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::functions::Function;
use super::source::{Fault, Span};

/// The reserved words besides the functions. Synonyms follow the form that the parser uses.
const KEYWORDS: &str = "a/an absolute aggregates aligned all and arithmetic as assert assigned asynchronously
    await/awaits backend be bits/bit buffer/buffers but byte/bytes comes completion/completions compute/computes
    counters current data days/day declares default deviation divides doubleword/doublewords each even
    execute/executes final for from geometric gigabyte greater group halfword/halfwords harmonic histogram
    hours/hour if in integer/integers into is/are it/them its/their kilobyte language less let log/logs maximum
    mean median megabyte memory message/messages microseconds/microsecond milliseconds/millisecond minimum
    minutes/minute misaligned mod multicast/multicasts my nonunique not odd of or other otherwise output/outputs
    page/pages percentile plus processor/processors quadword/quadwords random real receive/receives
    reduce/reduces region repetitions/repetition require reset/resets restore/restores result/results
    seconds/second send/sends sized sleep/sleeps standard store/stores stride such sum synchronization
    synchronize/synchronizes synchronously tag task/tasks than that the then times/time to touch/touches touching
    unaligned unique unsuspecting using value variance verification version warmup where while who with without
    word/words xor";

/// Longer ones first.
const PUNCTUATION: [&str; 26] = [
    "...", "/\\", "\\/", "**", "<<", ">>", "<=", ">=", "<>", "<", ">", "=", "+", "-", "*", "/", "&", "|",
    "(", ")", "[", "]", "{", "}", ",", ".",
];

/// Every spelling of a reserved word, and the form that the parser uses.
pub(super) static RESERVED: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let keywords = KEYWORDS.split_whitespace().flat_map(|forms| {
        let main = forms.split('/').next().unwrap_or(forms);
        forms.split('/').map(move |form| (form, main))
    });
    keywords.chain(Function::names().map(|name| (name, name))).collect()
});

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A reserved word or punctuation.
    Word(&'static str),
    /// In lower case.
    Name(String),
    Number(i64),
    Text(String),
    End,
}

pub(super) fn tokens(text: &str, warnings: &mut Vec<Fault>) -> Result<Vec<(Token, Span)>, Fault> {
    let mut tokens = Vec::new();
    let (mut offset, mut line) = (0, 1);
    let mut end = Span { offset: 0, line };
    while let Some(first) = text[offset..].chars().next() {
        let (rest, span) = (&text[offset..], Span { offset: offset as u32, line });
        let word = || rest.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next().unwrap_or(rest);
        let (token, length) = match first {
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            _ if first.is_whitespace() || first == '\u{feff}' => (None, first.len_utf8()),
            '"' => string(rest, span, warnings).map(|(text, length)| (Some(Token::Text(text)), length))?,
            '0'..='9' => {
                let (value, length) = number_prefix(rest)
                    .ok_or_else(|| span.fault("this number is too large", "numbers must be below 2**63"))?;
                if rest[length..].strip_prefix('.').is_some_and(|it| it.starts_with(char::is_numeric)) {
                    return Err(span.fault("numbers must be whole", "write a fraction, such as 3/2"));
                }
                (Some(Token::Number(value)), length)
            }
            _ if first.is_ascii_alphabetic() => {
                let name = word().to_ascii_lowercase();
                let keyword = RESERVED.get(name.as_str()).map(|&word| Token::Word(word));
                (Some(keyword.unwrap_or(Token::Name(name))), word().len())
            }
            _ => match PUNCTUATION.into_iter().find(|&mark| rest.starts_with(mark)) {
                Some(mark) => (Some(Token::Word(mark)), mark.len()),
                None => return Err(span.fault(format!("unexpected character {first:?}"), hint_for(first))),
            },
        };
        line += rest[..length].matches('\n').count() as u32;
        offset += length;
        if let Some(token) = token {
            tokens.push((token, span));
            end = Span { offset: offset as u32, line };
        }
    }
    tokens.push((Token::End, end));
    Ok(without_hyphens(&tokens))
}

fn hint_for(character: char) -> &'static str {
    match character {
        '%' => "a remainder is written `x mod y`",
        '^' => "a power is written `x**y`",
        '!' => "`not equal` is written `<>`",
        ';' => "join statements with `then`, and end a sentence with a full stop",
        '\'' | '“' | '”' => "strings stand between straight double quotes",
        '…' => "an ellipsis is three full stops",
        _ => "outside strings and comments a program is plain ASCII",
    }
}

/// Drops the hyphens of `64-byte page-aligned`, and keeps the minus of `n - abs(x)`.
fn without_hyphens(tokens: &[(Token, Span)]) -> Vec<(Token, Span)> {
    let is_hyphen = |rest: &[(Token, Span)]| match rest {
        [(Token::Word("-"), _), (Token::Word(word), _), (next, _), ..] => {
            let is_call = *next == Token::Word("(") && (*word == "real" || Function::named(word).is_some());
            word.starts_with(char::is_alphabetic) && !is_call && !matches!(*word, "not" | "my")
        }
        _ => false,
    };
    (0..tokens.len()).filter(|&at| !is_hyphen(&tokens[at..])).map(|at| tokens[at].clone()).collect()
}

/// The value and length of the number that starts `text`, such as `12`, `64K`, `1E6` or `95th`.
pub(super) fn number_prefix(text: &str) -> Option<(i64, usize)> {
    let digits = |from: usize| text.bytes().skip(from).take_while(u8::is_ascii_digit).count();
    let is_ordinal = |at: usize| {
        text.get(at..at + 2).is_some_and(|it| ["st", "nd", "rd", "th"].contains(&&*it.to_ascii_lowercase()))
    };
    let mut length = digits(0);
    let base: i64 = text[..length].parse().ok()?;
    let (factor, suffix) = match text.as_bytes().get(length).map(u8::to_ascii_lowercase) {
        Some(b'k') => (1 << 10, 1),
        Some(b'm') => (1 << 20, 1),
        Some(b'g') => (1 << 30, 1),
        Some(b't') if !is_ordinal(length) => (1 << 40, 1),
        Some(b'e') if digits(length + 1) > 0 => {
            let exponent = &text[length + 1..][..digits(length + 1)];
            (10_i64.checked_pow(exponent.parse().ok()?)?, exponent.len() + 1)
        }
        _ => (1, 0),
    };
    length += suffix;
    Some((base.checked_mul(factor)?, if is_ordinal(length) { length + 2 } else { length }))
}

fn string(text: &str, span: Span, warnings: &mut Vec<Fault>) -> Result<(String, usize), Fault> {
    let mut value = String::new();
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match character {
            '"' => return Ok((value, at + 1)),
            '\\' => match characters.next().map(|(_, escaped)| escaped) {
                Some('n') => value.push('\n'),
                Some('t') => value.push('\t'),
                Some('r') => value.push('\r'),
                Some(literal @ ('\\' | '"')) => value.push(literal),
                Some('\n') | None => {}
                Some(other) => warnings.push(span.fault(
                    format!("the unknown escape \\{} is dropped", other.escape_debug()),
                    "write \\\\ for a backslash",
                )),
            },
            _ if character.is_control() && !character.is_whitespace() => {
                return Err(span.fault("this string holds a control character", "remove it"));
            }
            _ => value.push(character),
        }
    }
    Err(span.fault("this string never ends", "add the closing \""))
}
