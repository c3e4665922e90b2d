use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: {problem}", path.display())]
    Content { path: PathBuf, problem: String },
    #[error("{call}: {cause}")]
    Call { call: &'static str, cause: io::Error },
    /// The machine lacks something. The text gives the cause and the fix.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    pub fn content(path: impl AsRef<Path>, problem: impl ToString) -> Self {
        Error::Content { path: path.as_ref().to_owned(), problem: problem.to_string() }
    }

    pub fn kind(&self) -> Option<io::ErrorKind> {
        match self {
            Error::File { cause, .. } | Error::Call { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        self.kind() == Some(io::ErrorKind::NotFound)
    }
}

/// Adds the path or the system call to an error.
pub trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
    fn during(self, call: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::File { path: path.as_ref().to_owned(), cause: cause.into() })
    }

    fn during(self, call: &'static str) -> Result<T> {
        self.map_err(|cause| Error::Call { call, cause: cause.into() })
    }
}
