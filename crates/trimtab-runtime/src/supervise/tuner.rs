//! The tuner's process: the live loop, until the supervisor ends it or dies.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use trimtab_host::Target;
use trimtab_host::job::signals::{self, Signals};
use trimtab_host::journal::{Store, recover};
use trimtab_host::progress::Counter;

use super::line::{readable_or_woken, receive, send};
use crate::agent::allotment;
use crate::folder::Files;
use crate::live::Live;
use crate::plan::Plan;
use crate::summary::{Exit, Summary};
use crate::{Result, folder, stall};

#[derive(Serialize, Deserialize)]
pub enum Order {
    Begin(Target),
    /// Restore and tune no more, although the job goes on.
    StandDown,
    Finish(Option<Exit>),
}

/// The answer to `Begin`: warnings, or why the job must not start.
pub type Ready = Result<Vec<String>, String>;

/// The answer to `Finish`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub summary: Summary,
    /// `None` if it could not be written; a note in the summary says why.
    pub folder: Option<PathBuf>,
}

impl Report {
    /// Writes the run's folder for its user.
    pub(crate) fn keep(plan: &Plan, files: Files, started: jiff::Timestamp) -> Report {
        let write = || {
            let place = match &plan.out {
                // The tasks and nodes of a job are all given the same folder.
                Some(out) if plan.among_tasks && plan.agent.is_none() => {
                    let task = std::env::var("SLURM_PROCID").ok().and_then(|id| id.parse().ok());
                    out.join(format!("{}-task{}", crate::node_name(), task.unwrap_or(0_u32)))
                }
                Some(out) if plan.on_each_node => out.join(crate::node_name()),
                Some(out) => out.clone(),
                None => folder::fresh_for(&files.summary, plan.user.as_ref(), started)?,
            };
            files.write(&place).map(|()| place)
        };
        let written = stall::guarded_report(|| plan.as_user(write));
        let mut summary = files.summary;
        let folder = written
            .inspect_err(|error| summary.notes.push(format!("The report could not be written: {error}.")))
            .ok();
        Report { summary, folder }
    }
}

pub fn tune(
    supervisor: &UnixStream,
    signals: &Signals,
    plan: &Plan,
    command: &[OsString],
    counter: Option<Counter>,
) {
    let Some(Order::Begin(target)) = receive(supervisor, None) else { return };
    let (mut warnings, mut plan) = (restore_dead_runs(), plan.clone());
    warnings.extend(allotment::without_agent(&mut plan, &target));
    let plan = &plan;
    let mut live = match Live::start(plan, command, target, counter) {
        Ok(live) => live,
        Err(error) => return send(supervisor, &Ready::Err(error.to_string())),
    };
    send(supervisor, &Ready::Ok(warnings));

    let exit = loop {
        let sources = [Some(supervisor.as_fd()), Some(signals.as_fd())];
        let [ordered, _] = readable_or_woken(sources, &live.wakers().collect::<Vec<_>>(), live.until_due());
        if std::iter::from_fn(|| signals.take()).filter(|got| is_ending(got.signal)).count() > 0 {
            live.stand_down();
        }
        match ordered.then(|| receive(supervisor, None)) {
            None => live.step(),
            Some(Some(Order::StandDown)) => live.stand_down(),
            Some(Some(Order::Finish(exit))) => break exit,
            Some(_) => break None,
        }
    };
    // The job's own mounts are read-only, and the report and the memory may lie under one.
    let _ = plan.nfs.outside.as_ref().map(|outside| outside.return_to());
    let started = live.started();
    let (summary, trace) = live.finish(exit);
    send(supervisor, &Report::keep(plan, Files::render(summary, &trace), started));
}

pub fn is_ending(signal: i32) -> bool {
    signals::ENDING.contains(&signal) && !signals::is_ignored(signal)
}

fn restore_dead_runs() -> Vec<String> {
    match recover(&Store::of_this_node()) {
        Ok(mut recovery) => {
            if recovery.restored_runs > 0 {
                recovery.problems.insert(0, "restored the settings that a dead run left".into());
            }
            recovery.problems
        }
        Err(error) => vec![error.to_string()],
    }
}
