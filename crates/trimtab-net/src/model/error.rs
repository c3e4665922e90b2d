//! Why measurements or a model cannot be used.

use std::io;
use std::path::PathBuf;

use super::Operation;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{}: {cause}", path.display())]
    Invalid { path: PathBuf, cause: String },
    #[error("{}, line {line}: {cause}", path.display())]
    Row { path: PathBuf, line: u64, cause: String },
    #[error(transparent)]
    Trace(#[from] trimtab_timeline::Error),
    #[error("there is no send, receive or ping-pong to fit; `trimtab net calibrate` measures them")]
    NothingToFit,
    #[error("the model was fitted without measurements of {0}; add them to `trimtab net fit`")]
    NotMeasured(Operation),
}
