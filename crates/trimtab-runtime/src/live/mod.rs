//! The live loop: it wakes each knob's tuner when that is due, and keeps the record of the run.

mod context;
pub mod cpu;
pub mod mpi;
mod neighbours;
pub mod nfs;
mod pace;
pub mod readahead;
mod schedule;
pub mod standing;

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use trimtab_host::Target;
use trimtab_host::progress::Counter;
use trimtab_timeline::Trace;

use crate::Result;
use crate::plan::Plan;
use crate::raw::RawTuner;
use crate::summary::{Exit, Summary, VERSION, job_name};
use crate::supervise::line::readable;
pub(crate) use context::{Context, Lane, Player};
use neighbours::Neighbours;
pub(crate) use pace::{Pace, cpu_time};
use standing::Standing;

/// Senses, decides and acts for one kind of knob.
pub(crate) trait Tuner {
    /// Does what is due, and says how long to sleep. After an error the tuner is restored and retired.
    fn step(&mut self, context: &mut Context) -> Result<Duration>;
    /// Cuts the sleep short by becoming readable. The next step must empty it.
    fn waker(&self) -> Option<BorrowedFd<'_>> {
        None
    }
    /// Adds what it has set at present.
    fn show(&self, _standing: &mut Standing) {}
    /// Adds what still holds once it is retired.
    fn show_retired(&self, _standing: &mut Standing) {}
    /// Puts its settings back. The journal is replayed afterwards in any case.
    fn restore(&mut self, context: &mut Context) -> Result<()>;
    fn summarise(&mut self, context: &mut Context, summary: &mut Summary);
}

/// Runs before the job starts, and an error keeps the job from starting. A new knob registers here.
fn tuners(plan: &Plan, command: &[OsString], context: &mut Context) -> Result<Vec<Box<dyn Tuner>>> {
    let mut tuners: Vec<Box<dyn Tuner>> = Vec::new();
    if let Some(folder) = &plan.mpi_folder {
        tuners.push(Box::new(mpi::MpiWatcher::new(folder, context)));
    }
    if !plan.readahead.off {
        tuners.push(Box::new(readahead::ReadaheadTuner::new(plan, command, context)?));
        tuners.push(Box::new(nfs::NfsTuner::new(plan, command, context)?));
    }
    if plan.cpu.is_wanted() {
        tuners.push(Box::new(cpu::CpuTuner::new(plan, context)?));
    }
    if let Some(raw) = &plan.raw {
        tuners.push(Box::new(RawTuner::new(plan, raw, context)?));
    }
    Ok(tuners)
}

pub struct Live {
    context: Context,
    /// Each with the time of its next step, until it is retired.
    tuners: Vec<(Box<dyn Tuner>, Option<Instant>)>,
    command: Vec<String>,
    slurm_job: Option<u32>,
    started: jiff::Timestamp,
    /// Known once the journal has been replayed.
    restored: Option<bool>,
}

impl Live {
    pub fn start(
        plan: &Plan,
        command: &[OsString],
        target: Target,
        counter: Option<Counter>,
    ) -> Result<Live> {
        let words = plan.shown_command(command);
        let mut context = Context::new(&job_name(&words), target, counter)?;
        plan.model_notes.iter().for_each(|note| context.note(note.clone()));
        context.turn.among_nodes = plan.among_nodes;
        if plan.among_jobs {
            let cpus = plan.cpus_of(&context.target);
            context.neighbours = Neighbours::join(context.journal.store(), &cpus)?;
        }
        let tuners = tuners(plan, command, &mut context).inspect_err(|_| drop(context.journal.close()))?;
        // The job has yet to start, and a very short one is never looked at.
        let first_step = Instant::now() + Duration::from_millis(30);
        let tuners = tuners.into_iter().map(|tuner| (tuner, Some(first_step))).collect();
        Ok(Live {
            context,
            tuners,
            command: words,
            slurm_job: plan.slurm_job,
            started: jiff::Timestamp::now(),
            restored: None,
        })
    }

    pub fn started(&self) -> jiff::Timestamp {
        self.started
    }

    pub fn job_name(&self) -> String {
        job_name(&self.command)
    }

    /// Counts another task's work and waiting as the job's.
    pub fn add_task(&mut self, counter: Option<Counter>, mpi_folder: Option<&Path>) {
        counter.into_iter().for_each(|counter| self.context.add_counter(counter));
        if let Some((monitor, folder)) = self.context.mpi.as_mut().zip(mpi_folder) {
            monitor.follow(folder);
        }
    }

    /// About how many jobs the agent tunes on this node.
    pub fn set_jobs(&mut self, jobs: u32) {
        self.context.neighbours.jobs = jobs;
    }

    pub fn note(&mut self, text: String) {
        self.context.note(text);
    }

    /// Moves when the standing has changed.
    pub fn revision(&self) -> u64 {
        self.context.revision() + u64::from(self.restored.is_some())
    }

    pub fn standing(&self) -> Standing {
        let mut standing = self.context.standing();
        for (tuner, due) in &self.tuners {
            if due.is_some() { tuner.show(&mut standing) } else { tuner.show_retired(&mut standing) }
        }
        standing
    }

    pub fn until_due(&self) -> Option<Duration> {
        self.tuners
            .iter()
            .filter_map(|(_, due)| *due)
            .min()
            .map(|due| due.saturating_duration_since(Instant::now()))
    }

    pub fn wakers(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.tuners.iter().filter(|(_, due)| due.is_some()).filter_map(|(tuner, _)| tuner.waker())
    }

    pub fn step(&mut self) {
        let is_woken = |waker: BorrowedFd<'_>| readable([Some(waker)], Some(Duration::ZERO)) == [true];
        for (tuner, due) in self.tuners.iter_mut().filter(|(tuner, due)| {
            due.is_some_and(|due| due <= Instant::now() || tuner.waker().is_some_and(is_woken))
        }) {
            match tuner.step(&mut self.context) {
                Ok(sleep) => *due = Some(Instant::now() + sleep),
                Err(error) => {
                    self.context.note(format!("Tuning stopped early: {error}."));
                    retire(tuner.as_mut(), due, &mut self.context);
                }
            }
        }
    }

    /// Restores everything, for a job that has been asked to end.
    pub fn stand_down(&mut self) {
        if self.restored.is_none() {
            self.tuners.iter_mut().for_each(|(tuner, due)| retire(tuner.as_mut(), due, &mut self.context));
            let problems = self.context.journal.close().problems;
            self.context.neighbours = Neighbours::default();
            self.restored = Some(problems.is_empty());
            problems.into_iter().for_each(|problem| self.context.note(problem));
        }
    }

    pub fn finish(mut self, exit: Option<Exit>) -> (Summary, Trace) {
        let end = self.context.now();
        self.stand_down();
        let mut summary = Summary {
            version: VERSION,
            command: self.command,
            node: crate::node_name(),
            slurm_job: self.slurm_job,
            started: self.started.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            seconds: end.0,
            exit,
            restored: self.restored == Some(true),
            ..Summary::default()
        };
        self.tuners.iter_mut().for_each(|(tuner, _)| tuner.summarise(&mut self.context, &mut summary));
        summary.tuner_cpu_s = pace::cpu_time().as_secs_f64();
        let trace = self.context.finish(end, &mut summary);
        (summary, trace)
    }
}

fn retire(tuner: &mut dyn Tuner, due: &mut Option<Instant>, context: &mut Context) {
    if due.take().is_some() {
        // The journal has the last word on what is restored, and reports what is not.
        let _ = tuner.restore(context);
    }
}
