//! The agent's own process. It waits for nobody: a caller's bytes are gathered as they come, and all work on a
//! job happens in a worker.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use trimtab_host::At;
use trimtab_host::job::signals::{self, SIGCHLD, SIGHUP, Signals};
use trimtab_host::job::{self, Change, Peer};

use super::exchange::Exchange;
use super::log;
use super::metrics::Endpoint;
use super::policy::Policy;
use super::protocol::{Answer, Call, Ground, LARGEST_CALL, Rejection, Request};
use super::restoring::{self, Patrol};
use super::roster::Roster;
use super::status::Status;
use crate::supervise::line::{HEADER, frame, length_in, readable_among, wait};
use crate::{Error, Result};

/// With more unfinished exchanges than this, a user's oldest is dropped.
const MOST_EXCHANGES_PER_USER: usize = 256;
/// Taken in one round, so that a flood of callers never keeps the workers from being heard.
const MOST_NEW_CALLERS: usize = 64;

struct Caller {
    uid: u32,
    exchange: Exchange<UnixStream>,
}

struct Agent {
    policy_file: PathBuf,
    policy: Policy,
    roster: Roster,
    callers: Vec<Caller>,
    metrics: Endpoint,
    patrol: Patrol,
}

/// Serves until a signal ends it, and leaves no setting behind.
pub fn serve(policy_file: &Path, socket: &Path) -> Result<()> {
    if !trimtab_host::is_root() {
        return Err(Error::refused(
            "the agent needs root; start it with `sudo systemctl start trimtab-agent`",
        ));
    }
    let signals = Signals::catch(&[&signals::ENDING[..], &[SIGCHLD]].concat())?;
    let policy = Policy::load(policy_file)?;
    let limit = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit });
    let (listener, _sole_agent) = listen(socket)?;
    restoring::at_start();
    let mut agent = Agent {
        policy_file: policy_file.to_owned(),
        policy,
        roster: Roster::default(),
        callers: Vec::new(),
        metrics: Endpoint::new(),
        patrol: Patrol::new(),
    };
    agent.roster.follow(&agent.policy);
    agent.metrics.follow(&agent.policy.metrics);
    log(format_args!("listening on {}", socket.display()));
    tell_systemd("READY=1");
    while agent.serve_a_round(&listener, &signals) {}
    drop(listener);
    let _ = fs::remove_file(socket);
    agent.stop();
    Ok(())
}

/// The lock shows that a socket which is there already is a dead agent's.
fn listen(socket: &Path) -> Result<(UnixListener, File)> {
    let folder = socket.parent().unwrap_or(Path::new("/"));
    DirBuilder::new().recursive(true).mode(0o755).create(folder).at(folder)?;
    let lock_path = socket.with_added_extension("lock");
    let lock = File::create(&lock_path).at(&lock_path)?;
    lock.set_permissions(Permissions::from_mode(0o600)).at(&lock_path)?;
    if lock.try_lock().is_err() {
        return Err(Error::Refused(format!("another agent serves {}", socket.display())));
    }
    if socket.symlink_metadata().is_ok_and(|found| found.file_type().is_socket()) {
        fs::remove_file(socket).at(socket)?;
    }
    let listener = UnixListener::bind(socket).at(socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o666)).at(socket)?;
    listener.set_nonblocking(true).at(socket)?;
    Ok((listener, lock))
}

fn tell_systemd(state: &str) {
    if let Some((place, socket)) = std::env::var_os("NOTIFY_SOCKET").zip(UnixDatagram::unbound().ok()) {
        let _ = socket.send_to(state.as_bytes(), place);
    }
}

impl Agent {
    /// `false` once a signal has asked the agent to end.
    fn serve_a_round(&mut self, listener: &UnixListener, signals: &Signals) -> bool {
        self.patrol.go_round();
        let deadlines = self.callers.iter().map(|caller| caller.exchange.deadline).chain([self.patrol.due]);
        let due = deadlines.chain(self.roster.tend(&self.policy)).chain(self.metrics.due()).min();
        let mut sources = vec![PollFd::new(listener, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
        sources.extend(self.callers.iter().map(|caller| caller.exchange.interest()));
        let first_scraper = sources.len();
        sources.extend(self.metrics.interests());
        let first_worker = sources.len();
        sources.extend(self.roster.lines().map(|line| PollFd::new(line, PollFlags::IN)));
        let ready = wait(&mut sources, due.map(|due| due.saturating_duration_since(Instant::now())));

        self.roster.hear(&ready[first_worker..]);
        // Before any reload, which changes what the endpoint waits on.
        self.metrics.serve(&ready[first_scraper..first_worker], &self.policy, &self.roster);
        for (caller, ready) in std::mem::take(&mut self.callers).into_iter().zip(&ready[2..]) {
            if *ready || Instant::now() >= caller.exchange.deadline {
                self.attend(caller);
            } else {
                self.callers.push(caller);
            }
        }
        if ready[0] {
            self.accept(listener);
        }
        while let Some(got) = signals.take() {
            match got.signal {
                SIGCHLD => self.reap(),
                SIGHUP => drop(self.reload()),
                _ => return false,
            }
        }
        true
    }

    fn reap(&mut self) {
        while let Some((_, change)) = job::next_change() {
            self.roster.totals.unrestored +=
                u64::from(matches!(change, Change::Ended(status) if restoring::failed(status)));
        }
    }

    fn accept(&mut self, listener: &UnixListener) {
        for _ in 0..MOST_NEW_CALLERS {
            let socket = match listener.accept() {
                Ok((socket, _)) => socket,
                Err(cause) if cause.kind() == std::io::ErrorKind::WouldBlock => return,
                // Out of descriptors, the listener would stay readable and this process would spin.
                Err(_) => return std::thread::sleep(Duration::from_millis(50)),
            };
            let Some(uid) = socket.set_nonblocking(true).ok().and_then(|()| Peer::uid(&socket).ok()) else {
                continue;
            };
            let own: Vec<usize> =
                (0..self.callers.len()).filter(|index| self.callers[*index].uid == uid).collect();
            if own.len() >= MOST_EXCHANGES_PER_USER {
                self.callers.remove(own[0]);
            }
            self.attend(Caller { uid, exchange: Exchange::new(socket) });
        }
    }

    /// Takes an exchange as far as it goes without waiting, and keeps it if there is more to come.
    fn attend(&mut self, mut caller: Caller) {
        if !caller.exchange.is_answering() {
            let answer = match read_call(&mut caller.exchange) {
                Reading::More => return self.callers.push(caller),
                Reading::Nothing => return,
                Reading::Call(call) => call.and_then(|request| self.fulfil(&caller, request)),
            };
            let answer = answer.unwrap_or_else(|rejection| {
                self.roster.reject(caller.uid, &rejection);
                Some(rejection.answer())
            });
            let Some(answer) = answer else { return };
            caller.exchange.answer(frame(&answer));
        }
        if caller.exchange.send() && Instant::now() < caller.exchange.deadline {
            self.callers.push(caller);
        }
    }

    /// `None` if the roster has taken the socket, and answers.
    fn fulfil(&mut self, caller: &Caller, request: Request) -> Result<Option<Answer>, Rejection> {
        let socket = &caller.exchange.socket;
        match request {
            Request::Tune(tune) => {
                let peer = Peer::of(socket).map_err(|error| Ground::Declined.because(error))?;
                self.roster.call(&self.policy, peer, tune, socket).map(|()| None)
            }
            Request::Status => Ok(Some(Answer::Status(Box::new(self.status(caller.uid))))),
            _ if caller.uid != 0 => Err(Ground::NotOwner.because("only root may ask that of the agent")),
            Request::Reload => Ok(Some(self.reload().map_or_else(Answer::Refused, |()| Answer::Done))),
            Request::Prolog(allocation) => {
                self.roster.prolog(allocation);
                Ok(Some(Answer::Done))
            }
            Request::Epilog { job } => {
                self.roster.epilog(job, socket.try_clone().map_err(|cause| Ground::Declined.because(cause))?);
                Ok(None)
            }
        }
    }

    fn status(&self, uid: u32) -> Status {
        let mut jobs: Vec<_> = self.roster.jobs().filter(|job| uid == 0 || job.uid == uid).cloned().collect();
        jobs.sort_by_key(|job| (job.started_unix_s, job.id));
        Status {
            node: crate::node_name(),
            enabled: self.policy.enabled,
            jobs,
            totals: self.roster.totals.clone(),
            metrics: self.metrics.address(),
            metrics_error: self.metrics.error(),
        }
    }

    fn reload(&mut self) -> Result<(), String> {
        match self.policy.read_again(&self.policy_file) {
            Ok(policy) => {
                self.policy = policy;
                self.roster.follow(&self.policy);
                self.metrics.follow(&self.policy.metrics);
                log(format_args!("{} is in force", self.policy_file.display()));
                Ok(())
            }
            Err(error) => {
                self.roster.totals.policy_errors += 1;
                let cause = format!("{error}; the running policy stays in force");
                log(&cause);
                Err(cause)
            }
        }
    }

    fn stop(mut self) {
        self.callers.clear();
        drop(self.metrics);
        self.roster.dismiss_all();
        let deadline = Instant::now() + restoring::PATIENCE;
        while !self.roster.is_empty() && Instant::now() < deadline {
            let lines: Vec<_> = self.roster.lines().map(AsFd::as_fd).collect();
            let ready = readable_among(&lines, Some(deadline.saturating_duration_since(Instant::now())));
            self.roster.hear(&ready);
        }
        self.roster.kill_all();
        // Those that restore after a dead worker are children too.
        while job::has_children() && Instant::now() < deadline + restoring::PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
        log("stopped");
    }
}

enum Reading {
    More,
    /// The caller only looked whether an agent is there.
    Nothing,
    Call(Result<Request, Rejection>),
}

/// Reads no further than the call's end, since what follows is for the worker.
fn read_call(exchange: &mut Exchange<UnixStream>) -> Reading {
    let mut is_open = exchange.receive(HEADER);
    if let Some(length) = length_in(exchange.received()) {
        if length > LARGEST_CALL {
            let cause = format!("the request has {length} bytes, and the limit is {LARGEST_CALL}");
            return Reading::Call(Err(Ground::Oversized.because(cause)));
        }
        is_open = exchange.receive(HEADER + length);
        if let Some(json) = exchange.received().get(HEADER..HEADER + length) {
            return Reading::Call(Call::read(json));
        }
    }
    match exchange.received() {
        _ if is_open && Instant::now() < exchange.deadline => Reading::More,
        [] => Reading::Nothing,
        _ => Reading::Call(Err(Ground::Malformed.because("the request is malformed: it stops short"))),
    }
}
