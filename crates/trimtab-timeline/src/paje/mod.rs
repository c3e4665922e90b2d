//! The Paje trace format.

mod order;
mod write;

pub use write::write;

/// Starts the comment that gives the wall-clock time of second 0, in nanoseconds since 1970.
const ORIGIN_COMMENT: &str = "# origin_unix_ns ";
