//! Imaginary workloads, made from knob names alone. They stand in for a sweep where there is none.
//!
//! Each knob stretches a share of the time, as in Amdahl's law, and scales the power above a static floor.

use fastrand::Rng;

use super::Pair;

/// What a knob is likely to do.
#[derive(Clone, Copy, Debug)]
struct Kind {
    /// Parts of the names that it goes by. The first kind that matches wins.
    names: &'static [&'static str],
    /// The range of the share of time that depends on the knob.
    sensitivity: Pair,
    /// The range of the exponent with which dynamic power follows it.
    power: Pair,
    /// Whether less of it can end contention between threads.
    contends: bool,
}

const KINDS: [Kind; 6] = [
    Kind { names: &["uncore", "mem", "dram"], sensitivity: [0.0, 0.5], power: [0.1, 0.6], contends: false },
    Kind { names: &["turbo", "boost"], sensitivity: [0.0, 0.3], power: [0.2, 0.8], contends: false },
    Kind {
        names: &["freq", "hz", "dvfs", "clock"],
        sensitivity: [0.2, 1.0],
        power: [1.2, 3.0],
        contends: false,
    },
    Kind {
        names: &["smt", "hyper", "per_core"],
        sensitivity: [-0.15, 0.4],
        power: [0.0, 0.3],
        contends: true,
    },
    Kind {
        names: &["cap", "rapl", "watt", "power"],
        sensitivity: [0.0, 0.6],
        power: [0.5, 1.5],
        contends: false,
    },
    Kind {
        names: &["core", "cpu", "thread", "socket"],
        sensitivity: [0.3, 1.0],
        power: [0.6, 1.0],
        contends: true,
    },
];
const UNKNOWN: Kind = Kind { names: &[], sensitivity: [0.0, 1.0], power: [0.4, 3.0], contends: true };
const STATIC_POWER: Pair = [0.05, 0.6];
/// The share of workloads that run faster with less of a knob that contends.
const CONTENDED: f64 = 0.12;

#[derive(Clone, Debug)]
pub(super) struct Imagined {
    static_power: f64,
    /// Per knob: sensitivity, the exponent of power, and the log of the speed that ending contention gains.
    knobs: Vec<[f64; 3]>,
}

impl Imagined {
    /// The workload in the middle of every range.
    pub fn typical(knobs: &[String]) -> Imagined {
        Imagined::at(knobs, |_| 0.5)
    }

    /// A Latin hypercube, so that few workloads cover every range.
    pub fn ensemble(knobs: &[String], count: usize) -> Vec<Imagined> {
        let mut rng = Rng::with_seed(1);
        let mut shuffled = || {
            let mut quantiles: Vec<f64> = (0..count).map(|at| (at as f64 + 0.5) / count as f64).collect();
            rng.shuffle(&mut quantiles);
            quantiles
        };
        let quantiles: Vec<Vec<f64>> = (0..=2 * knobs.len()).map(|_| shuffled()).collect();
        (0..count).map(|member| Imagined::at(knobs, |parameter| quantiles[parameter][member])).collect()
    }

    fn at(knobs: &[String], quantile: impl Fn(usize) -> f64) -> Imagined {
        let between = |[low, high]: Pair, quantile: f64| low + (high - low) * quantile;
        let knob = |(at, name): (usize, &String)| {
            let name = if name == "ht" { "smt" } else { name };
            let kind = KINDS.iter().find(|kind| kind.names.iter().any(|part| name.contains(part)));
            let kind = kind.unwrap_or(&UNKNOWN);
            let (scaling, power) = (quantile(2 * at + 1), between(kind.power, quantile(2 * at + 2)));
            if kind.contends && scaling < CONTENDED {
                [0.0, power, 1.5 * (1.0 - scaling / CONTENDED)]
            } else {
                [between(kind.sensitivity, scaling), power, 0.0]
            }
        };
        Imagined {
            static_power: between(STATIC_POWER, quantile(0)),
            knobs: knobs.iter().enumerate().map(knob).collect(),
        }
    }

    /// Log time and log power against race, from the log shares of the knobs.
    pub fn response(&self, shares: &[f64]) -> Pair {
        let (mut time, mut dynamic) = (0.0, 0.0);
        for (&share, &[sensitivity, power, contention]) in shares.iter().zip(&self.knobs) {
            time += (1.0 + sensitivity * (-share).exp_m1()).max(0.5).ln() + contention * share.exp_m1();
            dynamic += power * share;
        }
        [time, ((1.0 - self.static_power) * dynamic.exp_m1()).ln_1p()]
    }
}
