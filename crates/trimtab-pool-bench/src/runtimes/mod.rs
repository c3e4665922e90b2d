//! Each runtime supplies `Context`, `Runtime`, `join` and `sum`, and compiles the same workloads over them.
#![expect(clippy::duplicate_mod, reason = "one source, built for each runtime")]

pub mod chili;
pub mod rayon;
pub mod serial;
pub mod trimtab;
pub mod trimtab_free;
