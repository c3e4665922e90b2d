//! A worker: the agent's process for one job. It runs the live loop until the job's callers have left or the
//! agent ends it, and restores in every case.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use trimtab_control::Goal;
use trimtab_host::job::signals::{SIGINT, SIGQUIT, SIGTERM, Signals};
use trimtab_host::job::{Peer, retitle};
use trimtab_host::slurm::Step;
use trimtab_host::{Process, Target, Tree};

use super::admit::{self, Job, Opened};
use super::duty::{Duty, Idle};
use super::muster::Muster;
use super::policy::Policy;
use super::protocol::{Answer, Closed, Ground, Rejection, Task, Tune};
use super::status::{JobStatus, Origin};
use super::watch::Watch;
use super::{allotment, log, results};
use crate::Error;
use crate::folder::Files;
use crate::live::Live;
use crate::summary::Exit;
use crate::supervise::Order;
use crate::supervise::line::{readable_among, receive_at_most, receive_with_socket, send};

/// A worker speaks at least this often, or the agent takes it for hung.
pub const HEARTBEAT: Duration = Duration::from_secs(15);
const SHORTEST_STATUS_GAP: Duration = Duration::from_millis(250);
/// A caller can hold its own worker up for this long, once.
const CALLER_PATIENCE: Duration = Duration::from_secs(5);
const LARGEST_ORDER: usize = 256;
/// The agent keeps no copy of a user's run that is shorter, unless it ran under Slurm.
const NOTABLE_S: f64 = 5.0;
/// A prolog's run that is shorter and decided nothing was only in the way of the user's own.
const FLEETING_S: f64 = 1.0;
const MUSTER_PERIOD: Duration = Duration::from_millis(100);
/// An allocation may stand empty. After this long Slurm is asked again whether it still exists.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub enum Commission {
    Call { caller: Peer, step: Option<Step>, tune: Box<Tune>, socket: UnixStream },
    Duty(Duty),
}

/// From the agent. The end of the line ends the worker.
#[derive(Serialize, Deserialize)]
pub enum Instruction {
    Jobs(u32),
    /// Another task of the same job, whose socket comes with the message.
    Join(Task),
}

/// To the agent.
#[derive(Serialize, Deserialize)]
pub enum News {
    Waiting,
    Status(Box<JobStatus>),
    Rejected(Rejection),
    Idle(Idle),
    /// The settings are restored, as far as they can be.
    Ended {
        restored: bool,
    },
}

pub struct Worker<'a> {
    agent: &'a UnixStream,
    policy: &'a Policy,
    signals: Signals,
    jobs: u32,
    callers: Vec<UnixStream>,
    /// Kept open while the live loop reads in them.
    folders: Vec<std::fs::File>,
    /// Tasks that joined before the loop began.
    joined: Vec<(UnixStream, Task)>,
    muster: Option<Muster>,
    /// The last caller to finish. It gets the report, unless another task joins.
    finished: Option<UnixStream>,
    exit: Option<Exit>,
}

impl Worker<'_> {
    /// `predecessors` are workers that tuned the same processes, and have been told to end.
    pub fn work(
        agent: &UnixStream,
        policy: &Policy,
        commission: Commission,
        jobs: u32,
        predecessors: &[Process],
    ) {
        let _ = retitle(c"trimtab-tuner");
        // SIGHUP stays blocked: it means "reload", and may be sent to all of the agent's processes.
        let Ok(signals) = Signals::catch(&[SIGINT, SIGQUIT, SIGTERM]) else { return };
        for life in predecessors.iter().filter_map(|process| process.pidfd().ok()) {
            readable_among(&[life.as_fd()], Some(CALLER_PATIENCE));
        }
        let worker = Worker {
            agent,
            policy,
            signals,
            jobs,
            callers: Vec::new(),
            folders: Vec::new(),
            joined: Vec::new(),
            muster: None,
            finished: None,
            exit: None,
        };
        match commission {
            Commission::Call { caller, step, tune, socket } => worker.serve(&caller, step, &tune, socket),
            Commission::Duty(duty) => worker.attend(&duty),
        }
    }

    fn serve(mut self, caller: &Peer, step: Option<Step>, tune: &Tune, socket: UnixStream) {
        self.muster = step.filter(|_| tune.terms.among_tasks).map(|step| Muster::new(step, caller.process));
        let started = admit::call(self.policy, caller, step, tune).and_then(|mut job| {
            let opened = Opened::of(caller, &tune.task);
            job.plan.mpi_folder = opened.mpi_path();
            self.folders.extend(opened.mpi_folder);
            let live = Live::start(&job.plan, &job.command, job.target.clone(), opened.counter);
            // A fault of the node's or the agent's must not keep the job from starting.
            let ground = |error: &Error| {
                if matches!(error, Error::Refused(_)) { Ground::Unavailable } else { Ground::Declined }
            };
            Ok((job, live.map_err(|error| ground(&error).because(error))?))
        });
        match started {
            Ok((job, live)) => {
                self.welcome(socket, job.warnings.clone());
                let status = status_of(&job, &live, Origin::User, caller.user.uid);
                self.tune(job, live, status, caller.user.gid, None);
            }
            Err(rejection) => {
                send(self.agent, &News::Rejected(rejection.clone()));
                self.tell(&socket, &rejection.answer());
            }
        }
    }

    fn attend(mut self, duty: &Duty) {
        let started = duty.job(self.policy).and_then(|mut job| {
            self.await_processes(&job.target)?;
            if duty.slurm_job().is_some() {
                allotment::of_steps(&mut job.plan, &job.target);
                job.warnings.extend(allotment::keep_within(&mut job.plan, &job.target));
            }
            let start = |job: &Job| Live::start(&job.plan, &job.command, job.target.clone(), None);
            // Nobody is there to be refused, and readahead can still be tuned on a node with no meter.
            let live = start(&job).or_else(|error| {
                job.warnings.push(format!("CPUs were not tuned: {error}"));
                (job.plan.cpu.tune, job.plan.cpu.goal, job.plan.cpu.model) = (false, Goal::Time, None);
                start(&job)
            });
            Ok((job, live.map_err(|error| Idle::Absent(error.to_string()))?))
        });
        match started {
            Ok((job, live)) => {
                let (origin, gid) = match duty {
                    Duty::Slurm(allocation) => (Origin::Prolog, allocation.gid),
                    Duty::Service(_) => (Origin::Service, 0),
                };
                let status = status_of(&job, &live, origin, duty.uid());
                let watch = Watch::new(&job);
                self.tune(job, live, status, gid, Some(watch));
            }
            Err(idle) => send(self.agent, &News::Idle(idle)),
        }
    }

    fn await_processes(&mut self, target: &Target) -> Result<(), Idle> {
        let (mut tree, began, mut spoke) = (Tree::new(target.clone()), Instant::now(), Instant::now());
        while tree.processes().is_empty() {
            let pause = (began.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_secs(2));
            let woken = readable_among(&[self.agent.as_fd(), self.signals.as_fd()], Some(pause));
            if woken[1] || (woken[0] && !self.heed_agent()) || began.elapsed() > LONGEST_WAIT {
                return Err(Idle::Interrupted);
            }
            if spoke.elapsed() >= HEARTBEAT {
                spoke = Instant::now();
                send(self.agent, &News::Waiting);
            }
        }
        Ok(())
    }

    fn tell(&self, caller: &UnixStream, answer: &Answer) {
        let _ = caller.set_nonblocking(false).and_then(|()| caller.set_write_timeout(Some(CALLER_PATIENCE)));
        send(caller, answer);
    }

    fn welcome(&mut self, caller: UnixStream, warnings: Vec<String>) {
        self.tell(&caller, &Answer::Accepted { warnings });
        self.callers.push(caller);
    }

    /// `false` if the agent has ended this worker, or died.
    fn heed_agent(&mut self) -> bool {
        match receive_with_socket(self.agent) {
            Some((Instruction::Jobs(jobs), _)) => self.jobs = jobs,
            Some((Instruction::Join(task), socket)) => {
                self.joined.extend(socket.map(|socket| (socket, task)))
            }
            None => return false,
        }
        true
    }

    fn let_tasks_in(&mut self, live: &mut Live) {
        for (socket, task) in std::mem::take(&mut self.joined) {
            let Ok(caller) = Peer::of(&socket) else { continue };
            let opened = Opened::of(&caller, &task);
            let mpi_path = opened.mpi_path();
            live.add_task(opened.counter, mpi_path.as_deref());
            self.folders.extend(opened.mpi_folder);
            self.muster.iter_mut().for_each(|muster| muster.note(caller.process));
            self.finished.take().inspect(|earlier| self.tell(earlier, &Answer::Left));
            self.welcome(socket, Vec::new());
        }
    }

    fn heed_caller(&mut self, index: usize, live: &mut Live) {
        let order = receive_at_most(&self.callers[index], LARGEST_ORDER, Some(CALLER_PATIENCE));
        if let Some(Order::StandDown) = order {
            return live.stand_down();
        }
        // As srun does, the job is given its tasks' worst end.
        if let Some(Order::Finish(exit)) =
            order.as_ref().filter(|_| matches!(self.exit, None | Some(Exit::Code(0))))
        {
            self.exit = exit.or(self.exit);
        }
        let caller = self.callers.swap_remove(index);
        if self.callers.is_empty() && order.is_some() {
            self.finished = Some(caller);
        } else {
            self.tell(&caller, &Answer::Left);
        }
    }

    fn tune(mut self, job: Job, mut live: Live, mut status: JobStatus, gid: u32, mut watch: Option<Watch>) {
        job.warnings
            .iter()
            .filter(|_| watch.is_some())
            .for_each(|warning| live.note(format!("Note: {warning}.")));
        let (mut shown, mut spoke) = (None, Instant::now());
        loop {
            live.set_jobs(self.jobs);
            let state = Some((live.revision(), self.callers.len()));
            let gap = if state == shown { HEARTBEAT } else { SHORTEST_STATUS_GAP };
            if shown.is_none() || spoke.elapsed() >= gap {
                (status.tasks, status.standing) = (self.callers.len(), live.standing());
                send(self.agent, &News::Status(Box::new(status.clone())));
                (shown, spoke) = (state, Instant::now());
                continue;
            }
            let dues = [
                live.until_due(),
                Some(gap.saturating_sub(spoke.elapsed())),
                watch.as_ref().map(Watch::until_due),
                self.muster.as_ref().filter(|_| self.callers.is_empty()).map(|_| MUSTER_PERIOD),
            ];
            let own = [self.agent.as_fd(), self.signals.as_fd()];
            let callers = self.callers.iter().map(AsFd::as_fd);
            let sources: Vec<BorrowedFd> = own.into_iter().chain(callers).chain(live.wakers()).collect();
            let woken = readable_among(&sources, dues.into_iter().flatten().min());
            let calling: Vec<usize> =
                (0..self.callers.len()).rev().filter(|index| woken[2 + index]).collect();
            if woken[1] || (woken[0] && !self.heed_agent()) {
                break;
            }
            self.let_tasks_in(&mut live);
            calling.into_iter().for_each(|index| self.heed_caller(index, &mut live));
            let goes_on = match &mut watch {
                Some(watch) => watch.goes_on(&mut live),
                None => !self.callers.is_empty() || self.muster.as_ref().is_some_and(Muster::awaits_more),
            };
            if !goes_on {
                break;
            }
            live.step();
        }
        live.stand_down();
        status.standing = live.standing();
        self.close(&job, live, status, gid);
    }

    fn close(self, job: &Job, live: Live, status: JobStatus, gid: u32) {
        let (uid, is_duty) = (status.uid, status.origin != Origin::User);
        let (summary, trace) = live.finish(self.exit);
        send(self.agent, &News::Status(Box::new(status)));
        send(self.agent, &News::Ended { restored: summary.restored });
        if !summary.restored {
            log(format_args!("{}: {}", summary.job_name(), summary.notes.join(" ")));
        }
        let is_notable = match (is_duty, summary.slurm_job) {
            (true, Some(_)) => {
                summary.seconds >= FLEETING_S || !summary.decisions.is_empty() || !job.warnings.is_empty()
            }
            (false, None) => summary.seconds >= NOTABLE_S,
            _ => true,
        };
        let learned = job.plan.lent_memory.as_ref().and_then(|lent| lent.learned());
        let files = Files::render(summary, &trace);
        let closed = Answer::Closed(Box::new(Closed { files: files.clone(), learned }));
        // When the agent stops there may be many, and one report is enough.
        for (index, caller) in self.finished.iter().chain(&self.callers).enumerate() {
            self.tell(caller, if index == 0 { &closed } else { &Answer::Left });
        }
        if let Some(Err(error)) = is_notable.then(|| results::keep(&self.policy.results, &files, uid, gid)) {
            log(format_args!("the result of {} is not kept: {error}", files.summary.job_name()));
        }
    }
}

fn status_of(job: &Job, live: &Live, origin: Origin, uid: u32) -> JobStatus {
    JobStatus {
        id: std::process::id(),
        name: live.job_name().chars().take(64).collect(),
        uid,
        origin,
        slurm_job: job.plan.slurm_job,
        goal: job.plan.cpu.goal,
        observe: job.plan.observe,
        tasks: 0,
        started_unix_s: live.started().as_second(),
        standing: live.standing(),
    }
}
