//! The coNCePTuaL language, version 1.5: from text to each task's steps. Nothing here communicates.

pub(crate) mod ast;
mod check;
pub(crate) mod eval;
mod functions;
mod lex;
pub mod library;
mod options;
mod parse;
mod range;
pub(crate) mod schedule;
pub(crate) mod source;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub use schedule::Ops;
pub use source::{Diagnostic, Error};

use crate::op::{Group, Task};
use source::Source;

pub const MAX_TASKS: u32 = 1 << 20;
const MAX_PROGRAM_BYTES: u64 = 4 << 20;
const MAX_WARNINGS: usize = 20;

/// A program that has been parsed and checked.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) source: Arc<Source>,
    pub(crate) tree: Arc<ast::Tree>,
    pub(crate) findings: Arc<check::Findings>,
    warnings: Vec<Diagnostic>,
}

/// A program with its number of tasks and its arguments.
#[derive(Clone, Debug)]
pub struct Job {
    pub(crate) program: Program,
    pub(crate) options: options::Options,
    pub(crate) everyone: Group,
    shared: Arc<schedule::Shared>,
}

/// Reads text in UTF-8 or, after a byte-order mark, UTF-16, and gives it plain line ends.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
        }
        Ok(plain_line_ends(&encoding_rs::UTF_8.decode(&bytes).0))
    };
    read().map_err(|cause| Error::Unreadable { name: path.display().to_string(), cause: cause.to_string() })
}

fn plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

impl Program {
    /// Loads a file or, if there is none of that name, a program of the library.
    pub fn load(path: impl AsRef<Path>) -> Result<Program, Error> {
        let (path, name) = (path.as_ref(), path.as_ref().display().to_string());
        match library::find(&name) {
            Some(text) if !path.is_file() => Program::parse(&name, text),
            None if !path.exists() => {
                let names = library::PROGRAMS.map(|(name, _)| name).join(", ");
                Err(Error::Unreadable {
                    name,
                    cause: format!("no such file; the built-in programs are {names}"),
                })
            }
            _ => Program::parse(&name, &read_text(path, MAX_PROGRAM_BYTES)?),
        }
    }

    /// Parses a program. `name` stands in its messages.
    pub fn parse(name: &str, text: &str) -> Result<Program, Error> {
        let (source, mut warnings) =
            (Source { name: name.to_owned(), text: plain_line_ends(text) }, Vec::new());
        let (findings, tree) = parse::parse(&source.text, &mut warnings)
            .and_then(|tree| check::check(&tree, &mut warnings).map(|findings| (findings, tree)))
            .map_err(|fault| source.error(fault))?;
        let mut warnings: Vec<_> =
            warnings.into_iter().take(MAX_WARNINGS).map(|it| source.diagnose(it)).collect();
        warnings.dedup();
        Ok(Program { source: Arc::new(source), tree: Arc::new(tree), findings: Arc::new(findings), warnings })
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    pub fn job(&self, tasks: u32, arguments: &[String]) -> Result<Job, Error> {
        if !(1..=MAX_TASKS).contains(&tasks) {
            return Err(Error::Argument(format!("the number of tasks must be from 1 to {MAX_TASKS}")));
        }
        let options = self.options(tasks, arguments)?;
        Ok(Job { program: self.clone(), options, everyone: (0..tasks).collect(), shared: Arc::default() })
    }
}

impl Job {
    pub fn tasks(&self) -> u32 {
        self.everyone.len() as u32
    }

    /// A task's operations, warm-ups included. A timed loop is taken to repeat three times, its warm-up once.
    pub fn ops(&self, task: Task) -> Ops<'_> {
        Ops::new(schedule::Schedule::for_plan(self, task))
    }
}
