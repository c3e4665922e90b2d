//! Calling the agent.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use trimtab_host::job::Peer;
use trimtab_host::storage::Mounts;
use trimtab_host::{At, Target};

use super::protocol::{Answer, Call, Closed, Request, SOCKET, Task, Terms, Tune, VERSION};
use super::status::Status;
use crate::memory::Memory;
use crate::plan::{Plan, Scope};
use crate::summary::Exit;
use crate::supervise::line::{readable, receive, send};
use crate::supervise::{Order, Report, Tuning, Warn};
use crate::{Error, Result, stall};

/// Names the agent's socket, or is `off`.
pub const VARIABLE: &str = "TRIMTAB_AGENT";
/// An agent that is silent for this long holds up no job, prolog or epilog any further.
const PATIENCE: Duration = Duration::from_secs(15);
const REPORT_PATIENCE: Duration = Duration::from_secs(60);
/// Of a command, for the report. The rest must leave room in the call.
const MOST_COMMAND_BYTES: usize = 6 << 10;
/// A worker that is just ending drops a task that comes to join it.
const ATTEMPTS: usize = 3;

fn named_socket() -> Option<PathBuf> {
    std::env::var_os(VARIABLE).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// `None` if the agent is turned off for this process.
pub fn socket() -> Option<PathBuf> {
    Some(named_socket().unwrap_or_else(|| SOCKET.into())).filter(|socket| socket != Path::new("off"))
}

/// The socket of an agent that would tune for this process. Root needs none, unless one is named or srun has
/// started several tasks, which are to share a controller.
pub(crate) fn offered(warn: Warn) -> Option<PathBuf> {
    let wanted = !trimtab_host::is_root() || named_socket().is_some() || slurm_has_several("STEP_NUM_TASKS");
    let socket = socket().filter(|socket| wanted && (named_socket().is_some() || socket.exists()))?;
    connect(&socket)
        .inspect_err(|error| warn(&format!("this run has only your own rights: {error}")))
        .ok()?;
    Some(socket)
}

/// Whether the variable `SLURM_{what}` counts more than one.
pub(crate) fn slurm_has_several(what: &str) -> bool {
    let count = std::env::var(format!("SLURM_{what}")).ok().and_then(|text| text.parse::<u32>().ok());
    count.is_some_and(|count| count > 1)
}

fn connect(path: &Path) -> Result<UnixStream> {
    let open = || -> std::io::Result<UnixStream> {
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let socket = UnixStream::from(socket);
        // This bounds the wait for room in the agent's queue too.
        socket.set_write_timeout(Some(PATIENCE))?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
        Ok(socket)
    };
    let absent = |cause| {
        Error::Refused(format!(
            "no agent answers at {} ({cause}); see `systemctl status trimtab-agent`",
            path.display()
        ))
    };
    let socket = open().map_err(absent)?;
    if Peer::uid(&socket)? != 0 {
        return Err(Error::Refused(format!(
            "{} is not served by root, so it is not the agent",
            path.display()
        )));
    }
    Ok(socket)
}

/// For every request but `Tune`. A refusal is an error.
pub fn ask(request: Request) -> Result<Answer> {
    let line = connect(&socket().ok_or_else(|| Error::Refused(format!("{VARIABLE} is off")))?)?;
    send(&line, &Call { version: VERSION, request });
    match receive(&line, Some(PATIENCE)) {
        Some(Answer::Refused(cause) | Answer::Declined(cause)) => Err(Error::Refused(cause)),
        answer => answer.ok_or_else(|| Error::refused("the agent gave no answer")),
    }
}

pub fn status() -> Result<Status> {
    match ask(Request::Status)? {
        Answer::Status(status) => Ok(*status),
        _ => Err(Error::refused("the agent gave no status")),
    }
}

/// The supervisor's hold on a job's worker in the agent.
pub(crate) struct Client {
    socket: PathBuf,
    plan: Plan,
    command: Vec<OsString>,
    counter: Option<PathBuf>,
    /// `None` while the job is not tuned.
    line: Option<UnixStream>,
    /// What the worker left if it ended before the job did.
    closed: Option<Box<Closed>>,
    warn: Warn,
}

impl Client {
    pub fn new(
        socket: &Path,
        plan: &Plan,
        command: &[OsString],
        counter: Option<PathBuf>,
        warn: Warn,
    ) -> Client {
        let (socket, plan, command) = (socket.to_owned(), plan.clone(), command.to_vec());
        Client { socket, plan, command, counter, line: None, closed: None, warn }
    }

    fn terms(&self) -> Result<Terms> {
        let (plan, cpu, readahead) = (&self.plan, &self.plan.cpu, &self.plan.readahead);
        let devices = || {
            let mounts = Mounts::own()?;
            plan.only.iter().map(|path| Ok(mounts.holding(path)?.device)).collect()
        };
        let model = |path: &PathBuf| match path == Path::new("none") {
            true => Ok(path.clone().into()),
            false => Ok(std::path::absolute(path).at(path)?.into()),
        };
        Ok(Terms {
            observe: plan.observe,
            only: if plan.only.is_empty() { Vec::new() } else { stall::guarded(devices)? },
            no_io: readahead.off,
            device_scope: readahead.scope == Scope::Device,
            at_launch: readahead.at_launch,
            remembered: readahead.remembered,
            launch_on: readahead.launch_on.clone(),
            infer: readahead.learning.infer,
            models: plan.model_files.iter().map(model).collect::<Result<_>>()?,
            cpu: cpu.tune,
            goal: cpu.goal,
            policy: Some(cpu.policy.to_string()),
            max_slowdown: cpu.max_slowdown.filter(|_| cpu.slowdown_is_given),
            base_watts: cpu.base_watts,
            power_model: cpu.power_model.map(|model| model.to_string()),
            among_tasks: plan.among_tasks,
            among_nodes: plan.among_nodes,
        })
    }

    fn call(&self, target: Target) -> Result<Call> {
        let memory = Memory::of(&self.plan, &self.command).map(|memory| memory.recall()).transpose();
        let memory =
            memory.inspect_err(|error| (self.warn)(&format!("the memory of this job is not used: {error}")));
        let mut room = MOST_COMMAND_BYTES;
        let fit = |word: String| {
            let end = word.floor_char_boundary(room.checked_sub(1)?);
            room -= end + 1;
            Some(if end < word.len() { format!("{}…", &word[..end]) } else { word })
        };
        let tune = Tune {
            target,
            command: self.plan.shown_command(&self.command).into_iter().map_while(fit).collect(),
            terms: self.terms()?,
            task: Task {
                counter: self.counter.clone().map(Into::into),
                mpi_folder: self.plan.mpi_folder.clone().map(Into::into),
            },
            memory: memory.ok().flatten(),
        };
        Ok(Call { version: VERSION, request: Request::Tune(Box::new(tune)) })
    }

    fn ring(&self, call: &Call) -> Result<(UnixStream, Answer)> {
        for _ in 0..ATTEMPTS {
            let line = connect(&self.socket)?;
            send(&line, call);
            if readable([Some(line.as_fd())], Some(PATIENCE)) == [false] {
                break;
            }
            if let Some(answer) = receive(&line, Some(PATIENCE)) {
                return Ok((line, answer));
            }
        }
        Err(Error::refused("the agent gave no answer"))
    }
}

impl Tuning for Client {
    fn begin(&mut self, target: Target) -> Result<()> {
        let cause = match self.call(target).and_then(|call| self.ring(&call)) {
            Ok((line, Answer::Accepted { warnings })) => {
                warnings.iter().for_each(|warning| (self.warn)(warning));
                self.line = Some(line);
                return self.plan.check_models();
            }
            Ok((_, Answer::Refused(cause))) => {
                return Err(Error::Refused(format!("the agent refused: {cause}")));
            }
            Ok((_, Answer::Declined(cause))) => cause,
            Ok(_) => "the agent's answer makes no sense".into(),
            Err(error) => error.to_string(),
        };
        self.plan.check_models()?;
        (self.warn)(&format!("the job runs untuned: {cause}"));
        Ok(())
    }

    fn stand_down(&self) {
        self.line.as_ref().inspect(|line| send(line, &Order::StandDown));
    }

    fn life(&self) -> Option<BorrowedFd<'_>> {
        self.line.as_ref().map(AsFd::as_fd)
    }

    fn lose(&mut self) {
        let cause = match self.line.take().and_then(|line| receive(&line, Some(REPORT_PATIENCE))) {
            Some(Answer::Closed(closed)) => {
                self.closed = Some(closed);
                "the agent has restored the job's settings and stopped tuning it"
            }
            Some(_) => return,
            None => {
                "the agent's tuner died, so the job is not tuned from here on; the agent restores its settings"
            }
        };
        (self.warn)(cause);
    }

    fn finish(mut self: Box<Self>, exit: Option<Exit>) -> Option<Report> {
        if let Some(line) = self.line.take() {
            send(&line, &Order::Finish(exit));
            match receive(&line, Some(REPORT_PATIENCE)) {
                Some(Answer::Closed(closed)) => self.closed = Some(closed),
                Some(_) => {}
                None => (self.warn)("the agent gave no report; it restores the job's settings"),
            }
        }
        let Closed { mut files, learned } = *self.closed?;
        // A worker that ended before the job did not see its end.
        files.summary.exit = files.summary.exit.or(exit);
        let stored =
            Memory::of(&self.plan, &self.command).zip(learned).map(|(memory, job)| memory.replace(job));
        if let Some(Err(error)) = stored {
            files.summary.notes.push(format!("What was learned is not remembered: {error}."));
        }
        Some(Report::keep(&self.plan, files, jiff::Timestamp::now()))
    }
}
