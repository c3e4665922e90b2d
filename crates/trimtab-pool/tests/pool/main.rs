//! The pool through its public API, on real threads.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

/// Trials named after their functions.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        pub fn trials() -> Vec<testkit::Trial> {
            vec![$(testkit::trial(concat!(module_path!(), "::", stringify!($test)), &[], $test)),*]
        }
    };
}

mod cilk;
mod elastic;
mod forks;
mod graph;
#[cfg(target_os = "linux")]
mod linux;
mod loops;
mod support;

fn main() -> std::process::ExitCode {
    let modules = [
        forks::trials(),
        cilk::trials(),
        loops::trials(),
        graph::trials(),
        elastic::trials(),
        #[cfg(target_os = "linux")]
        linux::trials(),
    ];
    testkit::run_suite(modules.into_iter().flatten().collect())
}
