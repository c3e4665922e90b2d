//! 250 seeded kills, at random moments, of the agent, its worker, both, the client or the job.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rustix::process::Signal;
use testkit::{eventually, until};
use trimtab_host::job::signals::{self, SIGKILL, SIGSTOP, SIGTERM};
use trimtab_host::{Process, Target, Tree};

use super::*;

const SEEDS: u64 = 4;
const KILLS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Agent,
    Worker,
    AgentAndWorker,
    Client,
    Job,
}

/// Kills around the call itself, with a frequency limit that is set before the job starts.
fn kill_at_the_start() {
    let (bed, mut random) = (Bed::empty(24), fastrand::Rng::with_seed(SEEDS));
    let (machine, mut agent, _) = frugal_node(&bed, "cpu.knobs = [\"freq_mhz\"]");
    let before = machine.settings();
    for round in 0..KILLS {
        let job = ["sh", "-c", "sleep 0.2; exit 7"].map(OsString::from);
        let mut started = Started::run(call(&agent, &bed, NOBODY, "run", FRUGAL), &job);
        std::thread::sleep(Duration::from_micros(random.u64(..80_000)));
        let victim = [Victim::Agent, Victim::Worker, Victim::Client][random.usize(..3)];
        let mut workers =
            Tree::new(Target::Process(Process::find(agent.pid()).unwrap())).processes().to_vec();
        workers.retain(|process| process.pid != agent.pid());
        match victim {
            Victim::Agent => {
                // A caller that finds no agent at all has no meter, and refuses the goal itself.
                until("the caller has found the agent", || {
                    started.has("tt-guardian") || started.child.try_wait().unwrap().is_some()
                });
                agent.end(Signal::KILL);
                agent.start();
            }
            Victim::Client => started.signal(SIGKILL),
            _ => workers.iter().for_each(|worker| signals::send(worker.pid, SIGKILL)),
        }
        let status = eventually("the client ends", || started.child.try_wait().unwrap());
        assert!(victim == Victim::Client || status.code() == Some(7), "round {round}, {victim:?}: {status}");
        let mut family = Tree::new(Target::Process(Process::find(agent.pid()).unwrap()));
        until("all is restored", || {
            family.processes().len() == 1 && agent.journals() == 0 && machine.settings() == before
        });
    }
}

fn kill_at_random(seed: u64) {
    let (bed, mut random) = (Bed::new(), fastrand::Rng::with_seed(seed));
    let mut agent = agent_on(&bed, "readahead.device_scope = true");
    // The job's open file is the test's too, so that its value can be seen when the job is dead.
    let file = File::open(bed.data()).unwrap();
    let settings = || (value(Process::current().unwrap(), file.as_raw_fd() as u32), bed.disk_value());
    for round in 0..KILLS {
        let victim = [Victim::Agent, Victim::Worker, Victim::AgentAndWorker, Victim::Client, Victim::Job]
            [random.usize(..5)];
        let mut command = run_command(&agent, &bed, "--scope device --no-memory");
        command.stdin(file.try_clone().unwrap());
        let mut started = Started::run(command, &reader(&bed, "random:900", "-".as_ref()));
        let job = started.process("reader");
        // Two kills in three come after the first change, and the rest around it.
        if random.usize(..3) > 0 {
            until("a setting changes", || settings() != (DEFAULT, DEFAULT));
        }
        std::thread::sleep(Duration::from_millis(random.u64(..500)));
        let mut workers =
            Tree::new(Target::Process(Process::find(agent.pid()).unwrap())).processes().to_vec();
        workers.retain(|process| process.pid != agent.pid());
        let signal_workers = |signal| workers.iter().for_each(|worker| signals::send(worker.pid, signal));
        match victim {
            Victim::Agent => agent.end(Signal::KILL),
            Victim::Worker => signal_workers(SIGKILL),
            Victim::AgentAndWorker => {
                signal_workers(SIGSTOP);
                signals::send(agent.pid(), SIGSTOP);
                signal_workers(SIGKILL);
                agent.end(Signal::KILL);
                until("they are dead", || !workers.iter().any(|worker| worker.is_alive()));
                agent.start();
            }
            Victim::Client => started.signal(SIGKILL),
            Victim::Job => signals::send(job.pid, SIGKILL),
        }
        let what = format!("seed {seed}, round {round}, {victim:?}");
        until(&format!("all is restored: {what}"), || {
            !workers.iter().any(|worker| worker.is_alive()) && agent.journals() == 0
        });
        assert_eq!(settings(), (DEFAULT, DEFAULT), "{what}");
        if victim != Victim::Job {
            assert!(job.is_alive(), "{what}");
            signals::send(job.pid, SIGTERM);
        }
        let status = eventually("the client ends", || started.child.try_wait().unwrap());
        let killed = [Victim::Client, Victim::Job].contains(&victim);
        assert_eq!(status.signal(), Some(if killed { SIGKILL } else { SIGTERM }), "{what}");
        until("the job ends", || !job.is_alive());
        if victim == Victim::Agent {
            agent.start();
        }
        // Whoever restored has ended, and so cannot be taken for the next round's worker.
        let mut family = Tree::new(Target::Process(Process::find(agent.pid()).unwrap()));
        until("the agent is alone", || family.processes().len() == 1);
    }
}

pub fn trials() -> Vec<Trial> {
    let trial = |seed| {
        disk_trial(&format!("agent::killing::seed_{seed}"), &["setpriv"], move || kill_at_random(seed))
    };
    (0..SEEDS).map(trial).chain(named("killing", &[("at_the_start", kill_at_the_start)])).collect()
}
