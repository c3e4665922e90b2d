//! A program's text, and errors that point into it.

use std::fmt;

/// How much of a long line is shown on each side of an error.
const CONTEXT_CHARACTERS: usize = 100;

/// A place in a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub offset: u32,
    pub line: u32,
}

/// An error that has yet to be shown with its source. It is boxed to keep results small.
#[derive(Debug)]
pub(crate) struct Fault(Box<(Span, String, String)>);

impl Span {
    pub fn fault(self, message: impl Into<String>, hint: impl Into<String>) -> Fault {
        Fault(Box::new((self, message.into(), hint.into())))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: String },
    #[error("{0}")]
    Argument(String),
    #[error("{0}")]
    Program(Box<Diagnostic>),
}

/// A message with its line, a caret and a hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub file: String,
    pub line: u32,
    pub column: usize,
    pub message: String,
    pub hint: String,
    before: String,
    after: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Diagnostic { file, line, column, message, hint, before, after } = self;
        let (margin, indent) = (" ".repeat(line.to_string().len()), " ".repeat(before.chars().count()));
        write!(out, "{file}:{line}:{column}: {message}\n {line} | {before}{after}\n {margin} | {indent}^")?;
        write!(out, "\n {margin} = hint: {hint}")
    }
}

#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn diagnose(&self, fault: Fault) -> Diagnostic {
        let (span, message, hint) = *fault.0;
        let (head, tail) = self.text.split_at_checked(span.offset as usize).unwrap_or((&self.text, ""));
        let head = head.rsplit('\n').next().unwrap_or_default();
        let width = head.chars().count();
        let visible = |character: char| if character.is_control() { ' ' } else { character };
        Diagnostic {
            file: self.name.clone(),
            line: span.line,
            column: width + 1,
            message,
            hint,
            before: head.chars().skip(width.saturating_sub(CONTEXT_CHARACTERS)).map(visible).collect(),
            after: tail.chars().take_while(|&it| it != '\n').take(CONTEXT_CHARACTERS).map(visible).collect(),
        }
    }

    pub fn error(&self, fault: Fault) -> Error {
        Error::Program(Box::new(self.diagnose(fault)))
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let tolerance = (word.len() / 3).clamp(1, 2);
    candidates
        .into_iter()
        .filter(|candidate| word.len() < 64 && candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (strsim::damerau_levenshtein(word, candidate), candidate))
        .filter(|&(distance, _)| distance <= tolerance && distance < word.len())
        .min()
        .map(|(_, candidate)| candidate)
}
