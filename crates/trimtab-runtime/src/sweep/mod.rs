//! Runs workloads at every setting of this machine, and records what each run cost.

mod kernels;
mod merge;
mod order;
mod shares;
mod watch;

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::Serialize;
use trimtab_host::cpu::{
    self, Abilities, CpuSet, Event, Knob, LocalProcessors, Offer, Processors, Setting, Span,
};
use trimtab_host::job::User;
use trimtab_host::journal::{Journal, Store, recover};
use trimtab_learn::sweep::{Columns, Run, SweepWriter, WriteError};

pub use kernels::Kernel;
pub use merge::{Merged, merge};
pub use shares::Share;
use shares::{Outline, Portion};
use watch::{Ended, Watch};

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

#[derive(Debug)]
pub struct Plan {
    pub workloads: Vec<Workload>,
    /// A shell command that runs, unmeasured and at race, before each run.
    pub prepare: Option<String>,
    /// All that are on offer, if empty.
    pub knobs: Vec<Knob>,
    pub repeats: usize,
    pub budget: Option<Duration>,
    pub base_watts: f64,
    /// With a share, the folder of all the shares.
    pub out: PathBuf,
    pub share: Option<Share>,
}

#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    #[error(transparent)]
    Host(#[from] trimtab_host::Error),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Table(#[from] trimtab_learn::table::TableError),
    #[error("{0}")]
    Unavailable(String),
    #[error("{what} ended with {status}; the earlier runs are saved\n{stderr}")]
    Failed { what: String, status: ExitStatus, stderr: String },
    #[error("someone else set {}, so the sweep stopped; the earlier runs are saved", .0.name())]
    Overruled(Knob),
}

/// What a sweep tells while it runs.
pub enum Progress<'a> {
    Note(String),
    Starting { done: usize, total: usize, workload: &'a str, setting: &'a Setting },
}

#[derive(Debug, Default, Serialize)]
pub struct Swept {
    pub out: PathBuf,
    pub settings: usize,
    /// Made by this call.
    pub runs: usize,
    pub earlier_runs: usize,
    pub remaining_runs: usize,
    /// The signal that ended the sweep early.
    #[serde(skip)]
    pub interrupted: Option<i32>,
    /// The folder, if this was one of its shares.
    #[serde(skip)]
    pub share_of: Option<PathBuf>,
}

impl fmt::Display for Swept {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Swept { runs, earlier_runs, remaining_runs, settings, .. } = self;
        let path = self.out.display();
        writeln!(
            out,
            "{path}: {runs} new runs and {earlier_runs} earlier ones, of a sweep over {settings} settings."
        )?;
        if *remaining_runs > 0 {
            writeln!(out, "{remaining_runs} runs remain. The same command goes on with them.")?;
        }
        match &self.share_of {
            Some(folder) => {
                writeln!(out, "When all shares have ended: trimtab sweep merge {}", folder.display())
            }
            None => writeln!(out, "Next: trimtab train {path} --out MODEL"),
        }
    }
}

/// Forks a guardian, so the process must not have started a thread.
pub fn run(plan: &Plan, tell: &mut dyn FnMut(Progress)) -> Result<Swept, SweepError> {
    let (store, user) = (Store::of_this_node(), User::invoking()?);
    let watch = Watch::start(&store, user.clone())?;
    // Limits that a dead run left would pass for the machine's own.
    recover(&store)?.problems.into_iter().for_each(|problem| tell(Progress::Note(problem)));
    let journal = Rc::new(Journal::new(store)?);
    let processors = LocalProcessors::for_children(&cpu::sysroot(), journal.clone())?;
    let abilities = processors.abilities();
    let offer = chosen(&abilities.offer, &plan.knobs)?;
    let withheld = abilities.offer.withheld.get(&Knob::FreqMhz).filter(|_| plan.knobs.is_empty());
    for (what, missing) in [
        ("frequency is not swept", withheld),
        ("energy is not recorded", abilities.meter.as_ref().err()),
        ("counters are not recorded", abilities.counters.as_ref().err()),
    ] {
        missing.into_iter().for_each(|missing| tell(Progress::Note(format!("{what}: {missing}"))));
    }
    let knobs: Vec<String> = offer.knobs.keys().map(|knob| knob.name().to_owned()).collect();
    let mut settings = order::settings(&offer);
    let open = || {
        let outline =
            |share| Outline::new(plan, share, &knobs, settings.iter().map(Setting::values).collect());
        let portion = plan.share.map(|share| Portion::take(&plan.out, share, outline(share))).transpose()?;
        let file = portion.as_ref().map_or(&plan.out, |portion| &portion.file);
        let writer = SweepWriter::open(file, &Columns { knobs, counters: abilities.features.clone() })?;
        Ok::<_, SweepError>((writer, portion))
    };
    let (writer, portion) = match &user {
        Some(user) => user.with_file_rights(open)??,
        None => open()?,
    };
    settings.retain(|setting| portion.as_ref().is_none_or(|portion| portion.includes(&setting.values())));
    let deadline = plan.budget.and_then(|budget| Instant::now().checked_add(budget));
    let swept =
        Sweeper { plan, watch, processors, abilities, writer, portion, deadline }.sweep(&settings, tell);
    journal.close().problems.into_iter().for_each(|problem| tell(Progress::Note(problem)));
    swept
}

fn chosen(offer: &Offer, knobs: &[Knob]) -> Result<Offer, SweepError> {
    if let Some(knob) = knobs.iter().find(|knob| !offer.knobs.contains_key(knob)) {
        let why =
            offer.withheld.get(knob).map_or("it has only one value here".to_owned(), ToString::to_string);
        return Err(SweepError::Unavailable(format!("{} cannot be swept: {why}", knob.name())));
    }
    let mut offer = offer.clone();
    offer.knobs.retain(|knob, _| knobs.is_empty() || knobs.contains(knob));
    if offer.knobs.is_empty() {
        return Err(SweepError::Unavailable(
            "there is only one setting here; trimtab doctor says why".into(),
        ));
    }
    Ok(offer)
}

struct Sweeper<'a> {
    plan: &'a Plan,
    watch: Watch,
    processors: LocalProcessors,
    abilities: Abilities,
    writer: SweepWriter,
    portion: Option<Portion>,
    deadline: Option<Instant>,
}

/// Why a sweep ends early.
enum Stop {
    Signal(i32),
    OutOfTime,
    Error(SweepError),
}

impl<E: Into<SweepError>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Error(error.into())
    }
}

impl Sweeper<'_> {
    fn runs_made(&self, workload: &Workload, setting: &Setting) -> usize {
        let (name, values) = (&workload.name, setting.values());
        let elsewhere = self.portion.as_ref().map_or(0, |portion| portion.done_elsewhere(name, &values));
        self.writer.repeats(name, &values) + elsewhere
    }

    fn sweep(&mut self, settings: &[Setting], tell: &mut dyn FnMut(Progress)) -> Result<Swept, SweepError> {
        let plan = self.plan;
        let runs = || {
            settings.iter().flat_map(|setting| plan.workloads.iter().map(move |workload| (setting, workload)))
        };
        let total = runs().count() * plan.repeats;
        let earlier = runs().map(|(setting, workload)| self.runs_made(workload, setting));
        let earlier_runs = earlier.map(|repeats| repeats.min(plan.repeats)).sum();
        let mut swept = Swept {
            out: self.portion.as_ref().map_or(&plan.out, |portion| &portion.file).clone(),
            share_of: plan.share.map(|_| plan.out.clone()),
            settings: settings.len(),
            earlier_runs,
            ..Swept::default()
        };
        // Repeats lie far apart, so that a slow drift of the machine does not pass for a setting's effect.
        for (repeat, (setting, workload)) in
            (0..plan.repeats).flat_map(|repeat| runs().map(move |run| (repeat, run)))
        {
            if self.runs_made(workload, setting) > repeat {
                continue;
            }
            tell(Progress::Starting {
                done: earlier_runs + swept.runs,
                total,
                workload: &workload.name,
                setting,
            });
            match self.measure(workload, setting) {
                Ok(run) => self.writer.append(&run)?,
                Err(Stop::Error(error)) => return Err(error),
                Err(Stop::OutOfTime) => break,
                Err(Stop::Signal(signal)) => {
                    swept.interrupted = Some(signal);
                    break;
                }
            }
            swept.runs += 1;
        }
        swept.remaining_runs = total - earlier_runs - swept.runs;
        Ok(swept)
    }

    fn measure(&mut self, workload: &Workload, setting: &Setting) -> Result<Run, Stop> {
        if let Some(prepare) = &self.plan.prepare {
            let cpus = self.apply(&Setting::default())?;
            self.finish("--prepare", Command::new("sh").args(["-c", prepare]), workload, &cpus)?;
        }
        let cpus = self.apply(setting)?;
        let what = format!("{} at {setting}", workload.name);
        let from = self.processors.sense();
        let achieved_mhz =
            self.finish(&what, Command::new(&workload.program).args(&workload.arguments), workload, &cpus)?;
        let to = cpu::Reading { achieved_mhz, ..self.processors.sense() };
        let span = Span { from: &from, to: &to };
        let features = span.features(self.abilities.given.len(), self.abilities.nominal_mhz);
        Ok(Run {
            workload: workload.name.clone(),
            group: workload.name.split_once('/').map(|(group, _)| group.to_owned()),
            values: setting.values(),
            time_s: span.seconds(),
            energy_j: span.joules().map(|joules| joules + self.plan.base_watts * span.seconds()),
            instructions: span.count(Event::Instructions),
            counters: features.into_iter().map(|(name, rate)| (name.to_owned(), rate)).collect(),
        })
    }

    fn apply(&mut self, setting: &Setting) -> Result<CpuSet, SweepError> {
        let applied = self.processors.apply(setting)?;
        applied.yielded.first().map_or(Ok(applied.cpus), |knob| Err(SweepError::Overruled(*knob)))
    }

    /// Runs a command to its end, and returns the mean frequency that was achieved meanwhile.
    fn finish(
        &mut self,
        what: &str,
        command: &mut Command,
        of: &Workload,
        cpus: &CpuSet,
    ) -> Result<Option<u32>, Stop> {
        let deadline = self.deadline;
        let in_time = || deadline.is_none_or(|deadline| Instant::now() < deadline);
        if !in_time() {
            return Err(Stop::OutOfTime);
        }
        let (mut sum_mhz, mut readings) = (0, 0);
        let ended = self.watch.run(command.env("TRIMTAB_WORKLOAD", &of.name), cpus, || {
            // This also reads the meter often enough to see every wrap.
            if let Some(mhz) = self.processors.sense().achieved_mhz {
                (sum_mhz, readings) = (sum_mhz + u64::from(mhz), readings + 1);
            }
            in_time()
        })?;
        match ended {
            Ended::Exited { status, .. } if status.success() => {
                Ok(sum_mhz.checked_div(readings).map(|mhz| mhz as u32))
            }
            Ended::Exited { status, stderr } => {
                Err(SweepError::Failed { what: what.to_owned(), status, stderr }.into())
            }
            Ended::Interrupted(signal) => Err(Stop::Signal(signal)),
            Ended::GivenUp => Err(Stop::OutOfTime),
        }
    }
}
