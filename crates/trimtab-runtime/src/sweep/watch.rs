//! Running one workload at a time, so that neither it nor a setting outlives the sweep.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use trimtab_host::cpu::CpuSet;
use trimtab_host::job::signals::{self, ENDING, SIGCHLD, SIGTSTP, Signals};
use trimtab_host::job::{self, User};
use trimtab_host::journal::{Store, recover_run};
use trimtab_host::{At, Process, Result};

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
const STDERR_SHOWN: u64 = 2000;

pub struct Watch {
    signals: Signals,
    /// Carries the process group that is running, or 0, to the guardian.
    guardian: UnixStream,
    user: Option<User>,
}

pub enum Ended {
    Exited {
        status: ExitStatus,
        stderr: String,
    },
    /// The sweep was asked to end by this signal.
    Interrupted(i32),
    GivenUp,
}

impl Watch {
    /// Forks, so the process must not have started a thread.
    pub fn start(store: &Store, user: Option<User>) -> Result<Watch> {
        let heeded = ENDING.into_iter().filter(|signal| !signals::is_ignored(*signal));
        // Ctrl-Z is ignored: the workload would run on, and the pause would count as its time.
        let signals = Signals::catch(&heeded.chain([SIGCHLD, SIGTSTP]).collect::<Vec<_>>())?;
        let sweep = Process::current()?;
        let guardian = job::fork(|line| guard(line, store, sweep))?.line;
        Ok(Watch { signals, guardian, user })
    }

    /// Runs `command` on `cpus`. `go_on` is asked a few times a second.
    pub fn run(
        &mut self,
        command: &mut Command,
        cpus: &CpuSet,
        mut go_on: impl FnMut() -> bool,
    ) -> Result<Ended> {
        let stderr = File::from(memfd_create("stderr", MemfdFlags::CLOEXEC).during("memfd_create")?);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(stderr.try_clone().during("dup")?)
            .process_group(0);
        // The child inherits the mask, so it has it from its first instruction.
        let own = CpuSet::of_thread(0).during("sched_getaffinity")?;
        cpus.confine(0).during("sched_setaffinity")?;
        let launched = job::launch(command, self.user.as_ref(), self.signals.inherited);
        own.confine(0).during("sched_setaffinity")?;
        let mut child = launched.at(command.get_program())?;
        self.tell_guardian(child.id());
        let ended = self.wait(&mut child, &stderr, &mut go_on);
        // Whatever it left running would disturb the next run.
        end_group(child.id());
        child.wait().during("waitpid")?;
        self.tell_guardian(0);
        ended
    }

    fn wait(&self, child: &mut Child, stderr: &File, go_on: &mut impl FnMut() -> bool) -> Result<Ended> {
        loop {
            // A poll that a signal cuts short only brings the next look forward.
            let _ = poll(&mut [PollFd::new(&self.signals, PollFlags::IN)], Some(&TICK));
            let mut received = std::iter::from_fn(|| self.signals.take());
            if let Some(ending) = received.find(|received| ENDING.contains(&received.signal)) {
                return Ok(Ended::Interrupted(ending.signal));
            }
            if let Some(status) = child.try_wait().during("waitpid")? {
                return Ok(Ended::Exited { status, stderr: tail(stderr) });
            }
            if !go_on() {
                return Ok(Ended::GivenUp);
            }
        }
    }

    fn tell_guardian(&mut self, group: u32) {
        // Without the guardian the sweep still cleans up after itself, and `trimtab restore` after a crash.
        let _ = self.guardian.write_all(&group.to_le_bytes());
    }
}

/// Waits for the sweep to end, however it does.
fn guard(mut line: UnixStream, store: &Store, sweep: Process) {
    // A session and a name of its own keep it out of what kills the sweep. It does its job without them too.
    let _ = (rustix::process::setsid(), job::retitle(c"tt-guardian"), job::silence());
    let (mut group, mut message) = (0, [0; 4]);
    while line.read_exact(&mut message).is_ok() {
        group = u32::from_le_bytes(message);
    }
    end_group(group);
    for problem in recover_run(store, sweep).problems {
        let _ = writeln!(std::io::stderr(), "trimtab: {problem}");
    }
}

fn end_group(leader: u32) {
    if let Some(group) = i32::try_from(leader).ok().and_then(Pid::from_raw) {
        // Most often nobody is left in it.
        let _ = kill_process_group(group, Signal::KILL);
    }
}

fn tail(file: &File) -> String {
    let length = file.metadata().map_or(0, |found| found.len());
    let mut bytes = vec![0; length.min(STDERR_SHOWN) as usize];
    let read = file.read_at(&mut bytes, length.saturating_sub(STDERR_SHOWN)).unwrap_or(0);
    String::from_utf8_lossy(&bytes[..read]).trim_end().to_owned()
}
