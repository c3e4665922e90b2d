//! The guardian restores what a dead tuner left. It also shares the job's process group, so it can tell the
//! supervisor whether a signal went to the whole group and has reached the job already.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use trimtab_host::Process;
use trimtab_host::job::signals;
use trimtab_host::journal::{Store, recover_run};

use super::line::{readable, receive, send};

/// Slurm and systemd signal a job's processes one by one.
const SIGNAL_SPREAD: Duration = Duration::from_millis(40);
/// How long the tuner may take to end after the supervisor has died.
const TUNER_PATIENCE: Duration = Duration::from_secs(10);

/// A tuner comes with a stream that ends when it dies. The agent looks after its own.
pub fn guard(supervisor: &UnixStream, mut tuner: Option<(Process, &UnixStream)>) {
    loop {
        let [asked, died] = readable([Some(supervisor.as_fd()), tuner.map(|(_, life)| life.as_fd())], None);
        if let Some((tuner, _)) = tuner.take_if(|_| died) {
            recover_run(&Store::of_this_node(), tuner);
        }
        if asked {
            let Some(signal) = receive::<i32>(supervisor, None) else { break };
            send(supervisor, &signals::arrives(signal, SIGNAL_SPREAD));
        }
    }
    if let Some((tuner, life)) = tuner {
        if readable([Some(life.as_fd())], Some(TUNER_PATIENCE)) == [false] && tuner.is_alive() {
            signals::send(tuner.pid, signals::SIGKILL);
        }
        recover_run(&Store::of_this_node(), tuner);
    }
}

/// Asks the guardian whether it got `signal` too.
pub fn saw(guardian: &UnixStream, signal: i32) -> bool {
    // An answer that came too late belongs to an earlier question.
    while readable([Some(guardian.as_fd())], Some(Duration::ZERO)) == [true]
        && receive::<bool>(guardian, None).is_some()
    {}
    send(guardian, &signal);
    receive(guardian, Some(Duration::from_secs(2))).unwrap_or(false)
}
