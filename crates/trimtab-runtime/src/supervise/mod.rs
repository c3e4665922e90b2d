//! The supervisor: the process that the user started. It runs the job and passes on its signals and its exit
//! status, and does so little else that it has no reason to fail. Tuning happens in another process.

mod crew;
mod guardian;
pub(crate) mod line;
mod own;
pub(crate) mod relay;
mod tuner;

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::process::Command;
use std::time::{Duration, Instant};

pub(crate) use crew::Tuning;
use trimtab_host::job::signals::{self, SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, Signals};
use trimtab_host::job::{self, Change, User};
use trimtab_host::progress::{self, Counter};
use trimtab_host::{Process, Target, Tree};
pub(crate) use tuner::Order;
pub use tuner::Report;

use crate::plan::Plan;
use crate::summary::Exit;
use crate::{Error, Result};
use crew::Crew;
use line::readable;
use relay::Relay;

/// Shows a warning while the job runs.
pub type Warn = fn(&str);

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Outcome {
    pub exit: Exit,
    /// `None` if the job ran untuned, the tuner died, or another task gets the report.
    pub report: Option<Report>,
}

/// Runs a job under the tuner. It takes over the calling process's signals, children, stdin and stdout.
pub fn run(plan: &Plan, command: &[OsString], warn: Warn) -> Result<Outcome> {
    let Some(plan) = &crate::launch::prepare(plan, command, warn)? else {
        return Ok(Outcome { exit: run_untuned(plan.job_user(), command)?, report: None });
    };
    let signals = Signals::catch(&signals::catchable())?;
    let mut job = job_command(command)?;
    let mpi_folder = plan.mpi.then(|| preload_mpi(plan, &mut job)).transpose()?;
    let plan =
        &Plan { mpi_folder: mpi_folder.as_ref().map(|folder| folder.path().to_owned()), ..plan.clone() };
    let counter = Counter::create(plan.job_user()).ok();
    let scratch = counter.as_ref().map(|counter| counter.path().to_owned());
    scratch.as_ref().filter(|_| plan.progress.is_none()).map(|path| job.env(progress::VARIABLE, path));

    let outcome = (|| {
        let relay =
            plan.progress.as_ref().map(|pattern| Relay::start(pattern, counter.as_ref())).transpose()?;
        let hired = job::adopt_orphans().map_err(Error::from);
        let hired = hired.and_then(|()| Crew::hire(plan, command, &signals, counter, scratch.clone(), warn));
        let mut crew = hired.inspect_err(|error| warn(&format!("the job runs untuned: {error}"))).ok();
        if let Some(crew) = &mut crew {
            let except = crew.pids.iter().copied().chain(relay.as_ref().map(Relay::pid)).collect();
            crew.tuning.begin(Target::Below { supervisor: Process::current()?, except })?;
        }
        // Even if these went to the whole group, the job was not there to get them.
        let early: Vec<i32> = std::iter::from_fn(|| signals.take()).map(|got| got.signal).collect();
        let pid = start(&mut job, plan.job_user(), &signals)?;
        for signal in early.into_iter().filter(|signal| ![SIGCHLD, SIGTSTP].contains(signal)) {
            signals::send(pid, signal);
            crew.as_ref().map(|crew| crew.group_got(signal));
        }
        let _ = job::silence();
        let exit = watch_over(pid, &signals, crew.as_mut());
        let report = crew.and_then(|crew| crew.finish(Some(exit)));
        let patience = matches!(exit, Exit::Signal(_)).then_some(Duration::from_secs(1));
        // The job's writes succeeded, so it cannot know that its output was lost.
        let lost = relay.is_some_and(|relay| !relay.flush(&signals, patience));
        let exit = if lost && exit == Exit::Code(0) { Exit::Code(1) } else { exit };
        Ok(Outcome { exit, report })
    })();
    scratch.map(std::fs::remove_file);
    outcome
}

/// The folder holds the library and what the ranks publish, and belongs to the job's user.
fn preload_mpi(plan: &Plan, job: &mut Command) -> Result<tempfile::TempDir> {
    let mut prepare = || {
        let folder = tempfile::Builder::new().prefix("trimtab-mpi-").tempdir().map_err(Error::refused)?;
        job.envs(trimtab_mpi::launch::for_waiting(folder.path()).map_err(Error::refused)?.variables);
        Ok(folder)
    };
    if plan.keep_root { prepare() } else { plan.as_user(prepare) }
}

/// Runs a job just as [`run`] does, with no tuner.
pub fn run_untuned(user: Option<&User>, command: &[OsString]) -> Result<Exit> {
    let signals = Signals::catch(&signals::catchable())?;
    Ok(watch_over(start(&mut job_command(command)?, user, &signals)?, &signals, None))
}

fn job_command(command: &[OsString]) -> Result<Command> {
    let (program, arguments) =
        command.split_first().ok_or_else(|| Error::refused("there is no command to run"))?;
    let mut job = Command::new(program);
    job.args(arguments);
    Ok(job)
}

fn start(job: &mut Command, user: Option<&User>, signals: &Signals) -> Result<u32> {
    let launched = job::launch(job, user, signals.inherited);
    launched
        .map(|child| child.id())
        .map_err(|cause| Error::Launch { program: job.get_program().display().to_string(), cause })
}

fn watch_over(job: u32, signals: &Signals, mut crew: Option<&mut Crew>) -> Exit {
    let (mut asked_to_stop, mut stopped_by) = (false, None);
    loop {
        let [_, tuner_died] =
            readable([Some(signals.as_fd()), crew.as_ref().and_then(|crew| crew.tuning.life())], None);
        while let Some(got) = signals.take() {
            if got.signal == SIGCHLD {
                continue;
            }
            match got.signal {
                SIGTSTP | SIGTTIN | SIGTTOU => asked_to_stop = true,
                SIGCONT => (asked_to_stop, stopped_by) = (false, None),
                _ => {}
            }
            if tuner::is_ending(got.signal) {
                crew.as_ref().inspect(|crew| crew.tuning.stand_down());
            }
            let to_group = crew.as_ref().map_or(got.sender == 0, |crew| crew.group_got(got.signal));
            if got.sender != job && !(to_group && signals::shares_group(job)) {
                signals::send(job, got.signal);
            }
        }
        while let Some((pid, change)) = job::next_change() {
            match change {
                Change::Ended(status) if pid == job => return status.into(),
                Change::Stopped { signal } if pid == job => stopped_by = Some(signal),
                _ => {}
            }
        }
        // The shell must see the stop. But a job that was stopped alone will be continued alone.
        if let Some(signal) = stopped_by.take_if(|_| asked_to_stop) {
            signals::suffer(signal);
        }
        if let Some(crew) = crew.as_mut().filter(|_| tuner_died) {
            crew.tuning.lose();
        }
    }
}

/// Tunes processes that are running already, until they end, `limit` has passed or a signal says so.
pub fn attach(plan: &Plan, target: Target, limit: Option<Duration>, warn: Warn) -> Result<Option<Report>> {
    // The target is what was named, even if srun started several of this command.
    let plan = &Plan { among_tasks: false, ..plan.clone().with_tuner(warn) };
    plan.check()?;
    let mut tree = Tree::new(target.clone());
    let first = tree.processes().iter().copied().min_by_key(|process| process.start);
    let first = first.ok_or_else(|| Error::refused("there is no process to attach to"))?;
    let command = first.command().unwrap_or_default();
    let counter = tree.processes().iter().find_map(|process| Counter::of(*process));
    let signals = Signals::catch(&signals::catchable())?;
    let mut crew = Crew::hire(plan, &command, &signals, counter, None, warn)?;
    crew.tuning.begin(target.clone())?;

    let life = if let Target::Process(root) = target { root.pidfd().ok() } else { None };
    let started = Instant::now();
    while tree.is_running()
        && crew.tuning.life().is_some()
        && limit.is_none_or(|limit| started.elapsed() < limit)
    {
        let left = limit.map(|limit| limit.saturating_sub(started.elapsed()));
        let patience = left.into_iter().chain(life.is_none().then_some(Duration::from_secs(1))).min();
        let [_, tuner_died, _] =
            readable([Some(signals.as_fd()), crew.tuning.life(), life.as_ref().map(AsFd::as_fd)], patience);
        if std::iter::from_fn(|| signals.take()).any(|got| tuner::is_ending(got.signal)) {
            break;
        }
        if tuner_died {
            crew.tuning.lose();
        }
    }
    Ok(crew.finish(None))
}
