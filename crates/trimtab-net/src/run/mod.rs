//! Runs a job: each task works out a long stretch of its steps, then carries them out.

mod aggregate;
mod buffers;
mod counters;
mod log;
mod memory;
mod prologue;
mod rally;
mod runner;
mod trace;
mod watchdog;

use std::sync::{Arc, mpsc};
use std::thread;

use trimtab_timeline::Trace;

use crate::language::Job;
use crate::transport::{self, Error, Placement, Transport, collective, ending};
use log::Log;
use runner::Runner;
use watchdog::Progress;

/// Runs every task of a job. With `is_traced`, one process gets the timeline.
pub fn run(job: &Job, placement: &Placement, is_traced: bool) -> Result<Option<Trace>, Error> {
    let log_name = log::Name::of(job)?;
    let recordings =
        transport::launch(placement, |transport| run_task(job.clone(), &log_name, transport, is_traced))?;
    Ok(recordings.filter(|_| is_traced).map(|recordings| trace::draw(&recordings)))
}

fn run_task(
    mut job: Job,
    log_name: &log::Name,
    transport: &mut dyn Transport,
    is_traced: bool,
) -> Result<trace::Recording, Error> {
    if job.tasks() != transport.tasks() {
        let message =
            format!("MPI has {} tasks where {} were expected; use mpirun", transport.tasks(), job.tasks());
        return Err(Error::Placement(message));
    }
    let seed = job.options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    job.options.seed = Some(collective::maximum(transport, &job.everyone, seed)?);
    let (task, is_mpi) = (transport.task(), transport.mpi().is_some());
    let comments = prologue::comments(&job, transport)?;
    let log = Arc::new(Log::create(log_name, task, &comments, &job.program.source.text)?);
    let to_save = log.clone();
    ending::set_last_act(move || drop(to_save.close(false)))
        .map_err(|cause| Error::Io { doing: "cannot watch for signals".into(), cause })?;
    let recording = if is_traced { Some(trace::Recording::start(transport)?) } else { None };
    let (progress, (running, stopped)) = (Progress::default(), mpsc::channel::<()>());
    thread::scope(|scope| {
        let (job, log, progress) = (&job, &*log, &progress);
        scope.spawn(move || watchdog::watch(job, task, is_mpi, progress, log, &stopped));
        let outcome = Runner::new(job, transport, log, &comments, progress, recording).run();
        drop(running);
        let closed = log.close(outcome.is_ok());
        outcome.and_then(|recording| closed.map(|()| recording.unwrap_or_default()))
    })
}
