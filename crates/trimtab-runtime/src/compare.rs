//! Alternating untuned and tuned runs of one command, and the ratio of their times.

mod energy;

use std::cell::RefCell;
use std::ffi::OsString;
use std::fmt;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;
use trimtab_control::Ratio;
use trimtab_host::cpu::Energy;
use trimtab_host::job::signals::{self, Signals};
use trimtab_host::job::{fork, silence};
use trimtab_host::{At, scratch};

use crate::plan::Plan;
use crate::summary::{Exit, Label};
use crate::supervise::line::{readable, receive, send};
use crate::supervise::{self, Outcome, Warn};
use crate::{Error, Result, stall};
use energy::{EnergyComparison, Metering};

#[derive(Clone, Debug)]
pub struct Method {
    pub pairs: usize,
    /// A shell command to run before each run.
    pub prepare: Option<OsString>,
    /// Files and folders to drop from the cache before each run. With none, a warm-up run comes first.
    pub cold: Vec<PathBuf>,
}

impl Method {
    pub fn runs(&self) -> usize {
        2 * self.pairs + usize::from(self.cold.is_empty())
    }
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub label: Label,
    pub untuned_s: Vec<f64>,
    pub tuned_s: Vec<f64>,
    /// Untuned time over tuned time.
    pub speedup: Ratio,
    /// Absent without a meter.
    pub energy: Option<EnergyComparison>,
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, times) in [("untuned", &self.untuned_s), ("tuned", &self.tuned_s)] {
            writeln!(
                out,
                "{name:8} {} s",
                times.iter().map(|time| format!("{time:.2}")).collect::<Vec<_>>().join("  ")
            )?;
        }
        let verdict = match self.speedup {
            Ratio { low, .. } if low > 1.0 => "tuning is faster",
            Ratio { high, .. } if high < 1.0 => "tuning is slower",
            _ => "no clear difference",
        };
        writeln!(out, "speed-up {} ({}): {verdict}", self.speedup, self.label)?;
        self.energy.iter().try_for_each(|energy| write!(out, "{energy}"))
    }
}

/// Runs jobs one after another, each under a supervisor of its own, and passes on signals that end them.
pub struct Series {
    signals: Signals,
    warn: Warn,
    metering: RefCell<Option<Metering>>,
}

impl Series {
    pub fn new(warn: Warn) -> Result<Series> {
        Ok(Series {
            signals: Signals::catch(&signals::ENDING)?,
            warn,
            metering: RefCell::new(Metering::open()),
        })
    }

    fn energy(&self) -> Option<Energy> {
        self.metering.borrow_mut().as_mut().map(Metering::read)
    }

    pub fn check_interrupt(&self) -> Result<()> {
        match self.signals.take() {
            Some(got) if !signals::is_ignored(got.signal) => Err(Error::refused("interrupted")),
            _ => Ok(()),
        }
    }

    /// The job's stdin and stdout are /dev/null. Anything but success is an error.
    pub fn run(&self, plan: &Plan, tuned: bool, command: &[OsString]) -> Result<(f64, Outcome)> {
        self.check_interrupt()?;
        let started = Instant::now();
        let supervisor = fork(|parent| {
            let _ = silence();
            self.signals.release();
            let outcome = match tuned {
                true => supervise::run(plan, command, self.warn),
                false => supervise::run_untuned(plan.job_user(), command)
                    .map(|exit| Outcome { exit, report: None }),
            };
            send(&parent, &outcome.map_err(|error| error.to_string()));
        })?;
        let read_every = self.metering.borrow().as_ref().map(Metering::read_every);
        let mut interrupted = Ok(());
        while !readable([Some(supervisor.line.as_fd()), Some(self.signals.as_fd())], read_every)[0] {
            self.energy();
            if let Some(got) = self.signals.take().filter(|got| !signals::is_ignored(got.signal)) {
                // The terminal's signals have reached the job already.
                if got.sender != 0 {
                    signals::send(supervisor.pid, got.signal);
                }
                interrupted = Err(Error::refused("interrupted"));
            }
        }
        let outcome: Option<Result<Outcome, String>> = receive(&supervisor.line, None);
        let seconds = started.elapsed().as_secs_f64();
        supervisor.reap();
        interrupted.and(self.check_interrupt())?;
        let outcome =
            outcome.ok_or_else(|| Error::refused("the run's supervisor died"))?.map_err(Error::Refused)?;
        match outcome.exit {
            Exit::Code(0) => Ok((seconds, outcome)),
            exit => Err(Error::Refused(format!("{} {exit}", command[0].display()))),
        }
    }
}

/// Stops at the first run that fails.
pub fn compare(plan: &Plan, method: &Method, command: &[OsString], warn: Warn) -> Result<Comparison> {
    plan.check_models()?;
    plan.clone().with_tuner(|_| ()).check()?;
    stall::guarded(|| Ok(method.cold.iter().try_for_each(|path| path.metadata().map(drop).at(path))?))?;
    if plan.nfs.rsize.is_some() && method.cold.is_empty() {
        return Err(Error::refused(
            "compare --rsize needs --cold PATH, since only the untuned runs would find the files in the cache",
        ));
    }
    let series = Series::new(warn)?;
    let metered = series.metering.borrow().is_some();
    if plan.cpu.goal != trimtab_control::Goal::Time && !metered {
        if plan.cpu.power_model.is_none() {
            return Err(Error::refused(
                "this goal needs joules, but no energy meter can be used; `trimtab doctor` says why",
            ));
        }
        warn("only times are compared: a power model cannot check its own saving");
    }
    let mut number = 0;
    let mut run = |tuned: bool, name: &str| {
        number += 1;
        let stopped =
            |error| Error::Refused(format!("stopped at run {number} of {} ({name}): {error}", method.runs()));
        if let Some(prepare) = &method.prepare {
            let script = ["sh".into(), "-c".into(), prepare.clone()];
            series.run(plan, false, &script).map_err(|error| stopped(format!("--prepare: {error}")))?;
        }
        method.cold.iter().try_for_each(|path| scratch::evict(path))?;
        let before = series.energy();
        let (seconds, outcome) =
            series.run(plan, tuned, command).map_err(|error| stopped(error.to_string()))?;
        if tuned && outcome.report.is_none() {
            return Err(stopped("it was not tuned".into()));
        }
        let joules = series.energy().zip(before).and_then(|(after, before)| after.since(&before));
        warn(&format!("run {number} of {}, {name}: {seconds:.2} s", method.runs()));
        Ok::<_, Error>((seconds, joules.map(|joules| joules + plan.cpu.base_watts * seconds)))
    };
    if method.cold.is_empty() {
        run(false, "warm-up")?;
    }
    let (mut untuned_s, mut tuned_s, mut joules) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    for pair in 0..method.pairs {
        // Each arm goes first in every other pair, so that neither always inherits the other's state.
        for tuned in [pair % 2 == 1, pair % 2 == 0] {
            let (seconds, spent) = run(tuned, if tuned { "tuned" } else { "untuned" })?;
            joules[usize::from(tuned)].push(spent);
            if tuned { &mut tuned_s } else { &mut untuned_s }.push(seconds);
        }
    }
    let speedup = Ratio::of_pairs(&untuned_s, &tuned_s)
        .ok_or_else(|| Error::refused("an interval needs at least two pairs"))?;
    let energy = EnergyComparison::of(joules);
    if metered && energy.is_none() {
        warn("joules are not compared: in some run the meter stood still or gave impossible values");
    }
    Ok(Comparison { label: Label::Measured, untuned_s, tuned_s, speedup, energy })
}
