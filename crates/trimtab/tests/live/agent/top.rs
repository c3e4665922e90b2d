//! `trimtab top`, in a real terminal.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use testkit::{eventually, run, until};
use trimtab_host::Process;
use trimtab_host::job::signals::{self, SIGCONT, SIGHUP, SIGSTOP, SIGTERM};

use super::*;

/// A tmux server of its own, with dash, which never mends the terminal's modes after a program.
struct Terminal {
    socket: PathBuf,
    modes: String,
}

impl Terminal {
    fn new(agent: &Agent) -> Terminal {
        let mut terminal = Terminal { socket: agent.path("tmux"), modes: String::new() };
        let socket = format!("TRIMTAB_AGENT={}", agent.path("socket").display());
        let folder = agent.path("").display().to_string();
        let session = ["new-session", "-d", "-x", "110", "-y", "24", "-c", &folder];
        terminal.tmux(
            &[&session[..], &["env", "--default-signal", &socket, "PS1=ready> ", "dash", "-i"]].concat(),
        );
        terminal.shows("ready>");
        terminal.modes = terminal.modes();
        terminal
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket).env_remove("TMUX");
        command
    }

    fn tmux(&self, words: &[&str]) -> String {
        run(self.command().args(words)).succeeded().stdout.trim_end().to_owned()
    }

    fn ask(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format])
    }

    fn modes(&self) -> String {
        run(Command::new("stty").args(["-g", "-F", &self.ask("#{pane_tty}")])).succeeded().stdout
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    fn enter(&self, line: &str) {
        self.tmux(&["send-keys", line, "Enter"]);
    }

    fn start_top(&self) -> Process {
        self.enter("./trimtab top");
        self.shows("q quits");
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.ask("#{pane_pid}")));
        Process::find(children.unwrap().trim().parse().unwrap()).unwrap()
    }

    #[track_caller]
    fn shows(&self, text: &str) -> String {
        eventually(&format!("the screen has {text:?}"), || {
            Some(self.tmux(&["capture-pane", "-p"])).filter(|screen| screen.contains(text))
        })
    }

    #[track_caller]
    fn is_given_back(&self) {
        until("the terminal is as it was", || {
            self.ask("#{alternate_on} #{cursor_flag}") == "0 1" && self.modes() == self.modes
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The screen:\n{}", run(self.command().args(["capture-pane", "-p"])).stdout);
        }
        run(self.command().arg("kill-server"));
    }
}

fn top_shows_jobs_and_outlives_the_agent() {
    let bed = Bed::new();
    let mut agent = agent_on(&bed, "");
    let terminal = Terminal::new(&agent);
    terminal.start_top();
    terminal.shows("No job is being tuned.");
    let _reader = metrics::gaining_reader(&agent, &bed);
    terminal.shows("reader of nobody");
    let odd = bed.home.path().join("\x1b]2;owned\x07x");
    std::os::unix::fs::symlink("/bin/sh", &odd).unwrap();
    let job = [odd.into(), "-c".into(), "sleep 900".into()];
    let _odd = Started::run(call(&agent, &bed, 4242, "run", "--observe"), &job);
    terminal.shows("2 jobs now");
    terminal.shows("x speed (");
    terminal.shows("for mapped random reads on loop");
    terminal.shows("Trying");
    terminal.press("Down");
    terminal.shows("x of 4242, at the user's call, goal time, observed only");
    assert_ne!(terminal.ask("#{pane_title}"), "owned");

    let once = run(agent.caller(NOBODY).arg("top")).succeeded();
    assert!(once.stdout.contains("nobody  reader") && !once.stdout.contains("owned"), "{once:?}");
    assert!(once.stderr.contains("printed once") && !once.stdout.contains('\x1b'), "{once:?}");
    let json = run(agent.caller(NOBODY).args(["top", "--json"])).succeeded().stdout;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()["jobs"][0]["name"], "reader");

    terminal.tmux(&["resize-window", "-x", "1", "-y", "1"]);
    terminal.tmux(&["resize-window", "-x", "30", "-y", "5"]);
    terminal.shows("\nJOB ");
    terminal.tmux(&["resize-window", "-x", "110", "-y", "24"]);
    terminal.shows("USER");

    agent.end(Signal::TERM);
    terminal.shows("no agent answers at");
    run(agent.caller(NOBODY).arg("top")).refused("no agent answers");
    agent.start();
    terminal.shows("0 jobs now");
    signals::send(agent.pid(), SIGSTOP);
    let quits = std::panic::catch_unwind(|| {
        terminal.shows("The agent has been silent");
        terminal.press("q");
        terminal.is_given_back();
    });
    signals::send(agent.pid(), SIGCONT);
    quits.unwrap();
}

fn top_gives_the_terminal_back_however_it_ends() {
    let bed = Bed::empty(24);
    let agent = Agent::new(TRIMTAB.as_ref(), bed.disk.path(), "");
    let terminal = Terminal::new(&agent);
    let ends_with = |top: Process, status: i32| {
        until("top has ended", || !top.is_alive());
        terminal.is_given_back();
        terminal.enter(&format!("echo {} gave $?", top.pid));
        terminal.shows(&format!("{} gave {status}", top.pid));
    };
    for key in ["q", "C-c"] {
        let top = terminal.start_top();
        terminal.shows("Waiting for an agent.");
        assert_ne!(terminal.modes(), terminal.modes);
        terminal.press(key);
        ends_with(top, 0);
    }
    for signal in [SIGTERM, SIGHUP, libc::SIGQUIT, libc::SIGUSR1] {
        let top = terminal.start_top();
        signals::send(top.pid, signal);
        ends_with(top, 128 + signal);
    }
    let top = terminal.start_top();
    terminal.press("C-z");
    terminal.shows("Stopped");
    terminal.is_given_back();
    terminal.enter("fg");
    terminal.shows("q quits");
    terminal.press("q");
    ends_with(top, 0);

    let top = terminal.start_top();
    drop(terminal);
    until("top ends with its terminal", || !top.is_alive());
}

pub fn trials() -> Vec<Trial> {
    let tests: [(&str, fn()); 2] = [
        ("top_shows_jobs_and_outlives_the_agent", top_shows_jobs_and_outlives_the_agent),
        ("top_gives_the_terminal_back_however_it_ends", top_gives_the_terminal_back_however_it_ends),
    ];
    tests
        .map(|(name, body)| disk_trial(&format!("agent::top::{name}"), &["setpriv", "tmux", "dash"], body))
        .into()
}
