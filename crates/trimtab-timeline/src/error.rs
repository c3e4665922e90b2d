//! Why an input did not load.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) const BARE_CR: &str = "lines end in a bare CR; save the file with LF or CRLF";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    /// A fault on a line of a text file.
    #[error("{}:{line}: {cause}", path.display())]
    Line { path: PathBuf, line: u64, cause: String },
    /// A fault in a binary file or a folder.
    #[error("{}: {cause}", path.display())]
    Invalid { path: PathBuf, cause: String },
}

impl Error {
    pub fn read(path: &Path, source: io::Error) -> Self {
        Error::Read { path: path.to_owned(), source }
    }

    pub fn line(path: &Path, line: u64, cause: impl Into<String>) -> Self {
        Error::Line { path: path.to_owned(), line, cause: cause.into() }
    }

    pub fn invalid(path: &Path, cause: impl Into<String>) -> Self {
        Error::Invalid { path: path.to_owned(), cause: cause.into() }
    }
}
