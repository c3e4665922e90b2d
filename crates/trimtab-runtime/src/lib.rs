//! The live loop, job supervision and run folders. Internal to trimtab, with no stable interface.
#![forbid(unsafe_code)]

pub mod compare;
pub mod doctor;
mod error;
pub mod folder;
mod launch;
mod live;
pub mod memory;
pub mod parity;
pub mod plan;
pub mod raw;
pub mod recording;
mod report;
mod stall;
pub mod summary;
pub mod supervise;
pub mod sweep;

pub use error::{Error, Result};
pub use live::nfs;
