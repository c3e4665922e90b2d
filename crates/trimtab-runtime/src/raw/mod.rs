//! `--raw`: the job's page-cache events in a file, and the training rows that they make.

mod collect;
mod format;
mod rows;
mod writer;

pub use collect::RawSummary;
pub(crate) use collect::RawTuner;
pub(crate) use format::check_usable;
pub use format::is_raw;
pub use rows::{Run, dataset, feature_names};
