//! The live loop, job supervision and run folders. Internal to trimtab, with no stable interface.
#![forbid(unsafe_code)]

pub mod compare;
pub mod doctor;
mod error;
pub mod folder;
mod live;
pub mod parity;
pub mod plan;
pub mod raw;
pub mod recording;
mod report;
pub mod summary;
pub mod supervise;
pub mod sweep;

pub use error::{Error, Result};
