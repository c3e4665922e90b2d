//! MPI without MPI at build time: its binary interfaces, the preloaded tracer and the record format.
//!
//! Internal to trimtab, with no stable interface.
//!
//! The tracer's source is under `preload/`. It has no dependencies, and shares `src/shared/` with this crate.

pub mod buffer;
pub mod launch;
pub mod library;
pub mod position;
pub mod reader;
mod shared;
pub mod supervise;
pub mod waiting;

pub use shared::{abi, call, format, settings, tally};

#[cfg(test)]
mod tests;
