//! Internal.
#![forbid(unsafe_code)]

pub mod sweep;
