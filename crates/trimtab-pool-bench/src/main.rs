//! Internal. Runs one workload on one runtime and prints JSON; `./dev bench pool` drives it.
//!
//!     trimtab-pool-bench RUNTIME WORKLOAD THREADS SIZE MILLISECONDS
//!     trimtab-pool-bench idle|follow
#![forbid(unsafe_code)]

mod elastic;
mod kernels;
mod runtimes;
mod spawns;
mod wavefront;

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use runtimes::{chili, rayon, serial, trimtab, trimtab_free};

/// Times a workload, once its input is built.
#[derive(Clone, Copy)]
pub struct Timer {
    at_least: Duration,
}

impl Timer {
    /// Warms up with one round, runs one or more, and prints the result and their median time.
    pub fn measure(self, mut work: impl FnMut() -> u64) {
        let result = work();
        let (begun, mut times) = (Instant::now(), Vec::new());
        rounds_begin();
        while times.is_empty() || begun.elapsed() < self.at_least {
            let start = Instant::now();
            assert_eq!(work(), result, "the rounds disagree");
            times.push(start.elapsed());
        }
        rounds_end();
        times.sort();
        println!(r#"{{"result": {result}, "seconds": {}}}"#, times[times.len() / 2].as_secs_f64());
    }
}

// callgrind counts between these two, which it knows by name.
#[inline(never)]
fn rounds_begin() {
    black_box("begin");
}

#[inline(never)]
fn rounds_end() {
    black_box("end");
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let (runtime, workload, threads, size, milliseconds) = match args[..] {
        ["idle"] => return elastic::idle(),
        ["follow"] => return elastic::follow(),
        [runtime, workload, threads, size, time] => {
            (runtime, workload, threads.parse()?, size.parse()?, time.parse()?)
        }
        _ => {
            bail!("usage: trimtab-pool-bench RUNTIME WORKLOAD THREADS SIZE MILLISECONDS, or idle, or follow")
        }
    };
    let timer = Timer { at_least: Duration::from_millis(milliseconds) };
    match (runtime, workload) {
        (_, "wavefront") => wavefront::run(runtime, threads, size as usize, timer),
        ("trimtab", "spawn-loop" | "spawn-fib") => spawns::run(workload, threads, size, timer),
        ("serial", _) => serial::forks::run(workload, threads, size, timer),
        ("trimtab", _) => trimtab::forks::run(workload, threads, size, timer),
        ("trimtab-free", _) => trimtab_free::forks::run(workload, threads, size, timer),
        ("rayon", _) => rayon::forks::run(workload, threads, size, timer),
        ("chili", _) => chili::forks::run(workload, threads, size, timer),
        _ => bail!("there is no runtime {runtime}"),
    }
}
