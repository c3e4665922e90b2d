//! What trimtab's tests and benchmarks share. Internal.
#![forbid(unsafe_code)]

pub mod agent;
pub mod cost_model;
pub mod guest;
pub mod mpi;
pub mod packages;
mod programs;
mod ran;
mod suite;
pub mod sysroot;
mod waiting;

pub use libtest_mimic::Trial;
pub use programs::c_program;
pub use ran::{Ran, run};
pub use suite::{Need, program, repository, run_suite, run_suite_on, shared_data, trial};
pub use waiting::{eventually, until};
