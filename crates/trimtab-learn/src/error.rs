//! Why training, or reading a model, failed.

use std::io;
use std::path::{Path, PathBuf};

use crate::envelope::{MAX_BYTES, VERSION};
use crate::table::TableError;

#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    #[error(transparent)]
    Table(#[from] TableError),
    /// The rows cannot be learned from.
    #[error("{0}")]
    Data(String),
    /// The recipe does not suit the rows.
    #[error("{0}")]
    Recipe(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: Box<ModelError> },
    #[error("not a trimtab model")]
    NotAModel,
    #[error("the model is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the model has format version {0}, and this trimtab reads version {VERSION}")]
    Version(u32),
    #[error("the model is truncated: it holds {found} of {expected} bytes")]
    Truncated { expected: usize, found: usize },
    #[error("the model is damaged: its checksum does not match")]
    Checksum,
    #[error("this is a {found} model, and a {wanted} model is needed")]
    Kind { wanted: String, found: String },
    #[error("the model is malformed: {0}")]
    Malformed(String),
    #[error("the model needs features that are not available: {} (available: {})", missing.join(", "), available.join(", "))]
    MissingFeatures { missing: Vec<String>, available: Vec<String> },
}

impl ModelError {
    /// Adds the name of the file at fault.
    pub fn in_file(self, path: &Path) -> Self {
        ModelError::InFile { path: path.to_owned(), cause: Box::new(self) }
    }
}

/// The outcome of checking a loaded part of a model; the error says what is wrong.
pub(crate) type Checked = Result<(), &'static str>;

pub(crate) fn ensure(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}
