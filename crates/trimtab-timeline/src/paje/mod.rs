//! The Paje trace format.

mod definition;
mod early;
mod hierarchy;
mod lines;
mod links;
mod order;
mod read;
mod states;
mod write;

pub(crate) use read::load;
pub use write::write;

/// A longer line is refused.
pub const MAX_LINE_BYTES: usize = 1 << 20;
/// The most states that may be open on one track.
pub const MAX_STATE_DEPTH: usize = 10_000;
/// The deepest that containers may nest.
pub const MAX_CONTAINER_DEPTH: usize = 256;
/// The most fields that an event may have.
pub const MAX_FIELDS: usize = 64;

/// Starts the comment that gives the wall-clock time of second 0, in nanoseconds since 1970.
const ORIGIN_COMMENT: &str = "# origin_unix_ns ";

/// What is wrong with a line. The reader adds the file and the line's number.
type Fault = String;
