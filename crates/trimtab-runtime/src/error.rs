use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Host(#[from] trimtab_host::Error),
    #[error("cannot run {program}: {cause}")]
    Launch { program: String, cause: io::Error },
    #[error("a file server or disk gave no answer in time")]
    Stalled,
    /// Bad input. The text names the cause.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn refused(cause: impl ToString) -> Self {
        Error::Refused(cause.to_string())
    }

    /// For an error that keeps its cause as a source.
    pub(crate) fn with_causes(error: impl std::error::Error) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Error::Refused(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }

    /// As in a shell: 127 for a missing command, and 126 for one that cannot be executed.
    pub fn exit_code(&self) -> Option<u8> {
        match self {
            Error::Launch { cause, .. } if cause.kind() == io::ErrorKind::NotFound => Some(127),
            Error::Launch { .. } => Some(126),
            _ => None,
        }
    }
}
