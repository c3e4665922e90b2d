//! What trimtab's tests and benchmarks share. Internal.
#![forbid(unsafe_code)]

pub mod cost_model;
pub mod mpi;
mod ran;
mod suite;

pub use libtest_mimic::Trial;
pub use ran::{Ran, run};
pub use suite::{Need, program, repository, run_suite, shared_data, trial};
