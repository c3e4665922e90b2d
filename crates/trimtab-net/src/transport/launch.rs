//! Starts the tasks of a run.
//!
//! Over TCP the first process only supervises. It talks to each task through the task's standard input and
//! output, which reach into other network namespaces, and passes on whatever else the task prints.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use trimtab_mpi::library::{Launcher, World};

use super::tcp::{Secret, Tcp};
use super::{Error, Transport, ending};
use crate::language::schedule::step::INTERNAL_TAG;
use crate::op::Task;

/// Tells a process which task it is.
const TASK_VARIABLE: &str = "TRIMTAB_NET_TASK";
/// Opens the lines of a task's output that are for the supervisor.
const MARK: &str = "\u{1}trimtab ";
/// Each task holds a socket for every other, and the usual limit is 1,024 files.
const MAX_TCP_TASKS: u32 = 256;
/// How long the other tasks get to save their logs after one has failed.
const GRACE: Duration = Duration::from_secs(10);
/// Under MPI nothing tells when they have, so this time always passes.
const MPI_GRACE: Duration = Duration::from_secs(2);

/// Where the tasks run and how they reach each other.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The number of tasks. The default is the MPI launcher's count, or else 2.
    pub tasks: Option<u32>,
    /// The addresses that tasks listen on, dealt out in turn. The default is loopback.
    pub addresses: Vec<IpAddr>,
    /// Commands that tasks are started under, such as `ip netns exec left`, dealt out in turn.
    pub prefixes: Vec<String>,
    /// Leaves Nagle's algorithm on.
    pub nagle: bool,
    pub mpi_library: Option<PathBuf>,
}

impl Placement {
    pub fn task_count(&self) -> u32 {
        self.tasks.or(Launcher::detect().map(|launcher| launcher.ranks)).unwrap_or(2)
    }

    /// Whether this process is the one to print what all would print alike.
    pub fn is_first_process() -> bool {
        let is_later_rank = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"]
            .iter()
            .find_map(|variable| env::var(variable).ok())
            .is_some_and(|rank| rank != "0");
        !is_later_rank && env::var_os(TASK_VARIABLE).is_none()
    }
}

#[derive(Serialize, Deserialize)]
enum Report<T> {
    Listening(SocketAddr),
    Finished(T),
    Failed(String),
}

/// Runs `body` in every task, and gives all their results to one process; any other gets `None`.
///
/// Over TCP each task is this program started again with the same arguments, so the way to this call must
/// have no side effects. Under an MPI launcher this process is one of the tasks already.
pub fn launch<T: Serialize + DeserializeOwned>(
    placement: &Placement,
    body: impl FnOnce(&mut dyn Transport) -> Result<T, Error>,
) -> Result<Option<Vec<T>>, Error> {
    if let Some(task) = env::var(TASK_VARIABLE).ok().and_then(|number| number.parse().ok()) {
        let outcome = join(task, placement).and_then(|(mut tcp, dismissal)| {
            report(&Report::Finished(body(&mut tcp)?))?;
            // Closing a socket could lose what others have yet to read.
            let _ = dismissal.join();
            Ok(())
        });
        if let Err(error) = outcome {
            let _ = report(&Report::<T>::Failed(error.to_string()));
        }
        process::exit(1);
    }
    match Launcher::detect() {
        None if placement.mpi_library.is_none() => supervise(placement).map(Some),
        launcher => under_mpi(placement, launcher, body),
    }
}

fn dealt<T>(choices: &[T], task: Task) -> Option<&T> {
    choices.get((task as usize).checked_rem(choices.len())?)
}

fn report<T: Serialize>(report: &Report<T>) -> Result<(), Error> {
    let write = || writeln!(io::stdout(), "{MARK}{}", serde_json::to_string(report)?);
    write().map_err(Error::io("cannot report to the first process"))
}

/// Connects a task to the others. The thread ends the process when the supervisor is done, or gone.
fn join(task: Task, placement: &Placement) -> Result<(Tcp, thread::JoinHandle<()>), Error> {
    let host = dealt(&placement.addresses, task).copied().unwrap_or(Ipv4Addr::LOCALHOST.into());
    let listen = || TcpListener::bind((host, 0)).and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = listen().map_err(Error::io(format!("task {task} cannot listen on {host}")))?;
    report(&Report::<()>::Listening(address))?;
    let connect = || {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        let (addresses, secret): (Vec<SocketAddr>, Secret) = serde_json::from_str(&line)?;
        let dismissal = thread::Builder::new().spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            ending::do_last_act();
            process::exit(0)
        })?;
        Ok((Tcp::join(task, listener, &addresses, secret, placement.nagle)?, dismissal))
    };
    connect().map_err(Error::io(format!("task {task} cannot connect to the others")))
}

/// The tasks' processes, which do not outlive it.
struct Children(Vec<Child>);

impl Drop for Children {
    fn drop(&mut self) {
        for child in &mut self.0 {
            drop(child.stdin.take());
            let _ = child.kill();
        }
        self.0.iter_mut().for_each(|child| drop(child.wait()));
    }
}

enum Event {
    /// A line that a task printed, or `None` at the end of its output.
    Output(usize, Option<String>),
    /// The supervisor has been told to end.
    Signal,
}

fn start(task: Task, placement: &Placement, events: SyncSender<Event>) -> io::Result<Child> {
    let program = env::current_exe()?;
    let mut command = Command::new(&program);
    if let Some(prefix) = dealt(&placement.prefixes, task) {
        command = Command::new("sh");
        // A prefix such as sudo clears the environment.
        command.args([
            "-c",
            &format!("exec {prefix} \"$@\""),
            "sh",
            "env",
            &format!("{TASK_VARIABLE}={task}"),
        ]);
        command.arg(&program);
    }
    command.args(env::args_os().skip(1)).env(TASK_VARIABLE, task.to_string());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let output = child.stdout.take().map(BufReader::new);
    thread::Builder::new().spawn(move || {
        let printed = output.into_iter().flat_map(|output| output.split(b'\n').map_while(Result::ok));
        let printed = printed.map(|line| Some(String::from_utf8_lossy(&line).into_owned()));
        let _ = printed.chain([None]).try_for_each(|line| events.send(Event::Output(task as usize, line)));
    })?;
    Ok(child)
}

fn supervise<T: DeserializeOwned>(placement: &Placement) -> Result<Vec<T>, Error> {
    let tasks = placement.task_count();
    if !(1..=MAX_TCP_TASKS).contains(&tasks) {
        return Err(Error::Placement(format!("TCP takes 1 to {MAX_TCP_TASKS} tasks; use mpirun for more")));
    }
    let (sender, events) = mpsc::sync_channel(1024);
    let mut children = Children(Vec::new());
    for task in 0..tasks {
        let child = start(task, placement, sender.clone());
        children.0.push(child.map_err(Error::io(format!("cannot start task {task}")))?);
    }
    // The main thread sees the tasks out and then ends the process, unless it is stuck.
    let wind_up = move || sender.send(Event::Signal).into_iter().for_each(|()| thread::sleep(GRACE));
    ending::set_last_act(wind_up).map_err(Error::io("cannot watch for signals"))?;
    let results = collect(&mut children.0, &events);
    drop((children, events));
    ending::yield_to_signal();
    results
}

fn collect<T: DeserializeOwned>(children: &mut [Child], events: &Receiver<Event>) -> Result<Vec<T>, Error> {
    let mut addresses = vec![None; children.len()];
    let mut results: Vec<Option<T>> = children.iter().map(|_| None).collect();
    let (mut has_ended, mut failures) = (vec![false; children.len()], Vec::new());
    let mut deadline: Option<Instant> = None;
    while has_ended.contains(&false) {
        let patience = deadline.map_or(Some(Duration::MAX), |it| it.checked_duration_since(Instant::now()));
        let (task, line) = match patience.and_then(|patience| events.recv_timeout(patience).ok()) {
            Some(Event::Output(task, line)) => (task, line),
            Some(Event::Signal) => {
                children.iter_mut().for_each(|child| drop(child.stdin.take()));
                continue;
            }
            None => break,
        };
        let report = match line.as_ref().map(|line| (line, line.strip_prefix(MARK))) {
            Some((line, None)) => {
                writeln!(io::stdout(), "{line}").map_err(Error::io("cannot print"))?;
                continue;
            }
            Some((_, Some(json))) => serde_json::from_str(json).unwrap_or_else(|error| {
                Report::Failed(format!("cannot read the result of task {task}: {error}"))
            }),
            None if has_ended[task] => continue,
            None => {
                let status = children[task].wait().map_err(Error::io("cannot wait for a task"))?;
                Report::Failed(format!("task {task} ended early ({status})"))
            }
        };
        has_ended[task] = !matches!(report, Report::Listening(_));
        match report {
            Report::Listening(address) => {
                addresses[task] = Some(address);
                if !addresses.contains(&None) {
                    introduce(children, &addresses).map_err(Error::io("cannot introduce the tasks"))?;
                }
            }
            Report::Finished(result) => results[task] = Some(result),
            Report::Failed(failure) => {
                let grace = if addresses.contains(&None) { Duration::ZERO } else { GRACE };
                deadline.get_or_insert(Instant::now() + grace);
                if !failures.contains(&failure) {
                    failures.push(failure);
                }
            }
        }
    }
    results.into_iter().collect::<Option<_>>().ok_or_else(|| Error::Failed(failures.join("\n")))
}

fn introduce(children: &mut [Child], addresses: &[Option<SocketAddr>]) -> io::Result<()> {
    let mut secret = Secret::default();
    getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
    let line = serde_json::to_string(&(addresses, secret))?;
    // A task that has died meanwhile is reported when its output ends.
    children.iter_mut().flat_map(|child| &mut child.stdin).for_each(|input| drop(writeln!(input, "{line}")));
    Ok(())
}

fn under_mpi<T: Serialize + DeserializeOwned>(
    placement: &Placement,
    launcher: Option<Launcher>,
    body: impl FnOnce(&mut dyn Transport) -> Result<T, Error>,
) -> Result<Option<Vec<T>>, Error> {
    if placement.nagle || !placement.addresses.is_empty() || !placement.prefixes.is_empty() {
        return Err(Error::Placement(
            "--address, --prefix and --nagle are for TCP, and this run uses MPI".into(),
        ));
    }
    let mut world = World::init(placement.mpi_library.as_deref(), launcher)?;
    let ranks = world.ranks;
    let outcome = match (launcher, placement.tasks) {
        (Some(launcher), _) if launcher.ranks != ranks => Err(Error::Placement(format!(
            "{} does not belong to this launcher; name the library that does with --mpi-lib",
            world.version
        ))),
        (_, Some(tasks)) if tasks != ranks => Err(Error::Placement(format!(
            "--tasks is {tasks}, but MPI has {ranks}; start it with mpirun -n {tasks}"
        ))),
        _ => body(&mut world).and_then(|result| gather(&mut world, result)),
    };
    match outcome {
        Ok(results) => Ok(world.finalize().map(|()| results)?),
        Err(error) => {
            // The other ranks would wait for this one for ever.
            let _ = io::stderr().write_all(format!("trimtab: {error}\n").as_bytes());
            thread::sleep(MPI_GRACE);
            world.abort()
        }
    }
}

fn gather<T: Serialize + DeserializeOwned>(world: &mut World, result: T) -> Result<Option<Vec<T>>, Error> {
    let garbled =
        |error: serde_json::Error| Error::Failed(format!("cannot pass on a task's result: {error}"));
    if world.rank != 0 {
        let json = serde_json::to_vec(&result).map_err(garbled)?;
        world.send(0, INTERNAL_TAG, &(json.len() as u64).to_le_bytes())?;
        world.send(0, INTERNAL_TAG, &json)?;
        return Ok(None);
    }
    let mut results = vec![result];
    for rank in 1..world.ranks {
        let mut length = [0; 8];
        world.recv(rank, INTERNAL_TAG, &mut length)?;
        let mut json = vec![0; u64::from_le_bytes(length) as usize];
        world.recv(rank, INTERNAL_TAG, &mut json)?;
        results.push(serde_json::from_slice(&json).map_err(garbled)?);
    }
    Ok(Some(results))
}
