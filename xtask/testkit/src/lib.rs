//! What trimtab's tests and benchmarks share. Internal.
#![forbid(unsafe_code)]

pub mod guest;
mod ran;
mod suite;
pub mod sysroot;
mod wait;

pub use libtest_mimic::Trial;
pub use ran::{Ran, run};
pub use suite::{Need, program, repository, run_suite, shared_data, trial};
pub use wait::wait_until;
