//! The agent's workers: hiring them, hearing from them, and restoring after one that dies.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use std::os::fd::AsRawFd;
use trimtab_host::Process;
use trimtab_host::job::{Peer, fork_alone, signals};
use trimtab_host::slurm::Step;

use super::duty::{Duty, Idle};
use super::policy::Policy;
use super::protocol::{Answer, Ground, Rejection, Terms, Tune};
use super::slurm::Allocation;
use super::status::{JobStatus, Totals};
use super::worker::{Commission, HEARTBEAT, Instruction, News, Worker};
use super::{STANDARD_STREAMS, log, restoring};
use crate::supervise::line::{receive, send, send_with_socket};

/// A worker that is silent for this long is killed, since it may hold a disk's turn.
const HUNG: Duration = HEARTBEAT.saturating_mul(6);
/// How often a service that is not running is looked for.
const RETRY: Duration = Duration::from_secs(10);

struct Hired {
    process: Process,
    line: UnixStream,
    uid: u32,
    slurm_job: Option<u32>,
    /// The step and terms with which further tasks may join.
    open_to: Option<(Step, Terms)>,
    duty: Option<Duty>,
    status: Option<JobStatus>,
    heard: Instant,
    /// It has said its last word, and left nothing to restore.
    done: bool,
    /// Epilogs that wait for it to end.
    awaited_by: Vec<UnixStream>,
}

struct Post {
    duty: Duty,
    due: Instant,
    /// So that a lasting absence is logged once.
    idle: Option<Idle>,
}

impl Post {
    fn rest(&mut self, idle: Idle) {
        if let Idle::Absent(cause) | Idle::Over(Some(cause)) = &idle
            && self.idle.as_ref() != Some(&idle)
        {
            log(format_args!("{} is not tuned: {cause}", self.duty));
        }
        if idle != Idle::Interrupted {
            self.due = Instant::now() + RETRY;
        }
        self.idle = Some(idle);
    }
}

#[derive(Default)]
pub struct Roster {
    workers: Vec<Hired>,
    posts: Vec<Post>,
    /// The number of jobs that the workers were last told.
    told: u32,
    pub totals: Totals,
}

impl Roster {
    pub fn lines(&self) -> impl Iterator<Item = &UnixStream> {
        self.workers.iter().map(|worker| &worker.line)
    }

    pub fn is_empty(&self) -> bool {
        self.workers.is_empty()
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobStatus> {
        self.workers.iter().filter(|worker| !worker.done).filter_map(|worker| worker.status.as_ref())
    }

    pub fn reject(&mut self, uid: u32, rejection: &Rejection) {
        *self.totals.rejected.entry(rejection.ground).or_default() += 1;
        let verb = if rejection.ground == Ground::Declined { "declined" } else { "refused" };
        log(format_args!("{verb} uid {uid}: {}", rejection.cause));
    }

    /// Hands the caller to a worker, which answers it.
    pub fn call(
        &mut self,
        policy: &Policy,
        caller: Peer,
        tune: Box<Tune>,
        socket: &UnixStream,
    ) -> Result<(), Rejection> {
        let (uid, step) = (caller.user.uid, Step::of(caller.process));
        if !policy.enabled {
            return Err(Ground::Declined.because("tuning is switched off on this node"));
        }
        let open_to = step.filter(|_| tune.terms.among_tasks).map(|step| (step, tune.terms.clone()));
        let leads = |worker: &&Hired| {
            worker.uid == uid && !worker.done && worker.open_to.as_ref().map(|open| open.0) == step
        };
        if let Some(leader) = self.workers.iter().filter(|_| open_to.is_some()).find(leads) {
            return match leader.open_to == open_to {
                true => {
                    // If the worker is just ending, the caller sees its socket close, and calls again.
                    send_with_socket(&leader.line, &Instruction::Join(tune.task), Some(socket));
                    Ok(())
                }
                false => Err(Ground::Declined
                    .because("another task of this step has the controller, with other flags")),
            };
        }
        self.check_room(policy, uid)?;
        let socket = socket.try_clone().map_err(|cause| Ground::Declined.because(cause))?;
        // What the user asks for takes the place of what the prolog began.
        let slurm_job = step.map(|step| step.job);
        let superseded = |worker: &Hired| {
            slurm_job.is_some() && worker.duty.as_ref().and_then(Duty::slurm_job) == slurm_job
        };
        let predecessors = self.dismiss(superseded);
        let hired = self.hire(policy, Commission::Call { caller, step, tune, socket }, &predecessors)?;
        (hired.uid, hired.slurm_job, hired.open_to) = (uid, slurm_job, open_to);
        Ok(())
    }

    fn check_room(&self, policy: &Policy, uid: u32) -> Result<(), Rejection> {
        let counts = |worker: &&Hired| !worker.done && !matches!(worker.duty, Some(Duty::Service(_)));
        let working = || self.workers.iter().filter(counts);
        if working().count() >= policy.max_jobs {
            return Err(Ground::Declined.because("the agent tunes as many jobs as its policy allows"));
        }
        if working().filter(|worker| worker.uid == uid).count() >= policy.max_jobs_per_user {
            return Err(
                Ground::Declined.because("the agent tunes as many of this user's jobs as its policy allows")
            );
        }
        Ok(())
    }

    fn hire(
        &mut self,
        policy: &Policy,
        commission: Commission,
        predecessors: &[Process],
    ) -> Result<&mut Hired, Rejection> {
        let (mut kept, mut duty) = (STANDARD_STREAMS.to_vec(), None);
        match &commission {
            Commission::Call { socket, .. } => kept.push(socket.as_raw_fd()),
            Commission::Duty(own) => duty = Some(own.clone()),
        }
        let jobs = self.told;
        let declined =
            |error| Ground::Declined.because(format_args!("the agent cannot start a tuner: {error}"));
        let forked = fork_alone(&kept, |line| Worker::work(&line, policy, commission, jobs, predecessors))
            .map_err(declined)?;
        Ok(self.workers.push_mut(Hired {
            // A child that has ended is still listed, since only this process reaps it.
            process: Process::find(forked.pid).map_err(declined)?,
            line: forked.line,
            uid: duty.as_ref().map_or(0, Duty::uid),
            slurm_job: duty.as_ref().and_then(Duty::slurm_job),
            open_to: None,
            duty,
            status: None,
            heard: Instant::now(),
            done: false,
            awaited_by: Vec::new(),
        }))
    }

    /// Tells these workers to restore and end.
    fn dismiss(&self, which: impl Fn(&Hired) -> bool) -> Vec<Process> {
        let dismiss = |worker: &Hired| {
            let _ = worker.line.shutdown(Shutdown::Write);
            worker.process
        };
        self.workers.iter().filter(|worker| which(worker)).map(dismiss).collect()
    }

    pub fn dismiss_all(&mut self) {
        self.posts.clear();
        self.dismiss(|_| true);
    }

    /// Users' jobs keep the terms on which they began. Duties begin again under the new policy.
    pub fn follow(&mut self, policy: &Policy) {
        self.dismiss(|worker| worker.duty.is_some() || !policy.enabled);
        self.posts.retain(|post| matches!(post.duty, Duty::Slurm(_)));
        policy.services.iter().for_each(|service| self.post(Duty::Service(service.clone())));
    }

    fn post(&mut self, duty: Duty) {
        if !self.posts.iter().any(|post| post.duty == duty) {
            self.posts.push(Post { duty, due: Instant::now(), idle: None });
        }
    }

    pub fn prolog(&mut self, allocation: Allocation) {
        self.posts.retain(|post| post.duty.slurm_job() != Some(allocation.job));
        self.post(Duty::Slurm(allocation));
    }

    /// The epilog is answered once the job's settings are back, so that the next job finds the node clean.
    pub fn epilog(&mut self, job: u32, socket: UnixStream) {
        self.posts.retain(|post| post.duty.slurm_job() != Some(job));
        self.dismiss(|worker| worker.slurm_job == Some(job));
        self.keep_waiting(job, vec![socket]);
    }

    fn keep_waiting(&mut self, job: u32, epilogs: Vec<UnixStream>) {
        match self.workers.iter_mut().find(|worker| worker.slurm_job == Some(job)) {
            Some(worker) => worker.awaited_by.extend(epilogs),
            None => epilogs.iter().for_each(|epilog| send(epilog, &Answer::Done)),
        }
    }

    /// Reads from the workers whose lines are readable, given in the order of [`Self::lines`].
    pub fn hear(&mut self, readable: &[bool]) {
        for index in (0..readable.len()).rev().filter(|index| readable[*index]) {
            self.workers[index].heard = Instant::now();
            match receive(&self.workers[index].line, Some(Duration::from_secs(1))) {
                Some(news) => self.note(index, news),
                None => self.remove(index),
            }
        }
    }

    fn note(&mut self, index: usize, news: News) {
        let worker = &mut self.workers[index];
        worker.done |= !matches!(news, News::Waiting | News::Status(_));
        match news {
            News::Waiting => {}
            News::Status(mut status) => {
                let before = worker.status.take().map(|before| before.standing).unwrap_or_default();
                self.totals.advance(&before, &mut status.standing);
                worker.status = Some(*status);
            }
            News::Rejected(rejection) => {
                let uid = worker.uid;
                self.reject(uid, &rejection);
            }
            News::Idle(idle) => {
                let Some(place) = self.posts.iter().position(|post| Some(&post.duty) == worker.duty.as_ref())
                else {
                    return;
                };
                self.posts[place].rest(idle);
                if matches!(self.posts[place].idle, Some(Idle::Over(_))) {
                    self.posts.swap_remove(place);
                }
            }
            News::Ended { restored } => {
                self.totals.jobs_ended += 1;
                self.totals.unrestored += u64::from(!restored);
                self.posts
                    .iter_mut()
                    .filter(|post| Some(&post.duty) == worker.duty.as_ref())
                    .for_each(|post| post.idle = None);
            }
        }
    }

    fn remove(&mut self, index: usize) {
        let worker = self.workers.swap_remove(index);
        if !worker.done {
            self.totals.tuners_lost += 1;
            if worker.process.is_alive() {
                signals::send(worker.process.pid, signals::SIGKILL);
            }
            restoring::after(worker.process);
            let own = self.posts.iter_mut().filter(|post| Some(&post.duty) == worker.duty.as_ref());
            own.for_each(|post| post.due = Instant::now() + RETRY);
        }
        if let Some(job) = worker.slurm_job {
            self.keep_waiting(job, worker.awaited_by);
        }
    }

    pub fn kill_all(&mut self) {
        (0..self.workers.len()).rev().for_each(|index| self.remove(index));
    }

    /// Does what is due, and says when to come back.
    pub fn tend(&mut self, policy: &Policy) -> Option<Instant> {
        let now = Instant::now();
        while let Some(index) = self.workers.iter().position(|worker| now >= worker.heard + HUNG) {
            self.remove(index);
        }
        let mut next = None;
        for place in (0..self.posts.len()).filter(|_| policy.enabled) {
            let duty = &self.posts[place].duty;
            let attends = |worker: &Hired| {
                worker.duty.as_ref() == Some(duty)
                    || duty.slurm_job().is_some_and(|job| worker.slurm_job == Some(job))
            };
            if self.workers.iter().any(attends) {
                continue;
            }
            if now >= self.posts[place].due {
                let (uid, commission) = (duty.uid(), Commission::Duty(duty.clone()));
                // Also keeps a duty whose runs end at once from being started without pause.
                self.posts[place].due = now + Duration::from_secs(1);
                // The limits are on users, who must not crowd out the operator's services.
                let room = if self.posts[place].duty.slurm_job().is_some() {
                    self.check_room(policy, uid)
                } else {
                    Ok(())
                };
                match room.and_then(|()| self.hire(policy, commission, &[]).map(drop)) {
                    Ok(()) => continue,
                    Err(rejection) => self.posts[place].rest(Idle::Absent(rejection.cause)),
                }
            }
            next = next.into_iter().chain([self.posts[place].due]).min();
        }
        self.tell_jobs();
        self.workers.iter().map(|worker| worker.heard + HUNG).chain(next).min()
    }

    /// Only a large change is told, or each short job would wake every worker.
    fn tell_jobs(&mut self) {
        let jobs = self.workers.len() as u32;
        if jobs > self.told + self.told / 4 + 4 || jobs + 4 < self.told / 2 {
            self.told = jobs;
            self.lines().for_each(|line| send_with_socket(line, &Instruction::Jobs(jobs), None));
        }
    }
}
