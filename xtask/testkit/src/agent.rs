//! An agent with a socket, journals and results of its own, and callers without root.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{run, until};

pub const NOBODY: u32 = 65534;

/// The words that run what follows as a user with no groups.
pub fn as_user(uid: u32) -> [OsString; 4] {
    ["setpriv".into(), format!("--reuid={uid}"), format!("--regid={uid}"), "--clear-groups".into()]
        .map(OsString::from)
}

pub struct Agent {
    folder: tempfile::TempDir,
    only: PathBuf,
    variables: Vec<(OsString, OsString)>,
    /// Words that start it in other namespaces, as their child.
    entry: Vec<OsString>,
    child: Option<Child>,
}

impl Agent {
    /// The policy gets `only`, so that no test reaches the machine's own disk, and a folder for results.
    pub fn new(trimtab: &Path, only: &Path, policy: &str) -> Agent {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let agent =
            Agent { folder, only: only.to_owned(), variables: Vec::new(), entry: Vec::new(), child: None };
        fs::create_dir(agent.path("home")).expect("a folder for callers");
        for (name, mode) in [("", 0o755), ("home", 0o1777)] {
            fs::set_permissions(agent.path(name), Permissions::from_mode(mode)).expect("the folder is ours");
        }
        // The checkout may be closed to other users. `cp` writes the copy, so that no fork here holds it open.
        if fs::hard_link(trimtab, agent.program()).is_err() {
            run(Command::new("cp").arg(trimtab).arg(agent.program())).succeeded();
        }
        agent.write_policy(policy);
        agent
    }

    /// Sets a variable for the agent, and not for its callers.
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Agent {
        self.variables.push((name.into(), value.as_ref().to_owned()));
        self
    }

    pub(crate) fn enter(&mut self, entry: Vec<OsString>) {
        self.entry = entry;
    }

    pub fn started(mut self) -> Agent {
        self.start();
        self
    }

    /// `socket`, `policy.toml`, `journals`, `results`, or `home`, where anyone may write.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A copy of trimtab that any user can run.
    pub fn program(&self) -> PathBuf {
        self.path("trimtab")
    }

    /// `policy` starts on line 3. Metrics are off unless it sets `metrics.listen`, best to port 0.
    pub fn write_policy(&self, policy: &str) {
        let metrics = if policy.contains("metrics.listen") { "" } else { "[metrics]\nlisten = \"off\"\n" };
        let (only, results) = (&self.only, self.path("results"));
        let text = format!("only = [{only:?}]\nresults.folder = {results:?}\n{policy}\n{metrics}");
        fs::write(self.path("policy.toml"), text).expect("the policy can be written");
    }

    pub fn start(&mut self) {
        let starts = || self.log().matches("listening on").count();
        let (before, mut command) = (starts(), Command::new("env"));
        command.args(&self.entry).arg(self.program());
        let log = File::options().create(true).append(true).open(self.path("log")).expect("a log");
        command
            .args(["agent", "--policy"])
            .arg(self.path("policy.toml"))
            .arg("--socket")
            .arg(self.path("socket"));
        command.env("TRIMTAB_RUN_DIR", self.path("journals")).envs(self.variables.iter().cloned());
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().expect("it starts");
        until("the agent listens", || {
            assert!(child.try_wait().is_ok_and(|ended| ended.is_none()), "{}", self.log());
            starts() > before
        });
        self.child = Some(child);
    }

    pub fn pid(&self) -> u32 {
        let child = self.child.as_ref().expect("the agent was started").id();
        let inside = if self.entry.is_empty() { Vec::new() } else { crate::slurm::descendants(child) };
        inside.first().copied().unwrap_or(child)
    }

    /// Sends a signal that ends the agent, and waits for that.
    pub fn end(&mut self, signal: Signal) {
        let pid = self.child.as_ref().and_then(|_| Pid::from_raw(self.pid() as i32));
        if let Some((mut child, pid)) = self.child.take().zip(pid) {
            let _ = kill_process(pid, signal);
            let _ = child.wait();
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        until(&format!("the agent logs {text:?}"), || self.log().contains(text));
    }

    /// trimtab, as `uid`, with this agent.
    pub fn caller(&self, uid: u32) -> Command {
        self.caller_under(&[], uid)
    }

    /// The same, started through a `wrapper` that runs as root.
    pub fn caller_under(&self, wrapper: &[OsString], uid: u32) -> Command {
        // A shell that runs the tests in the background leaves SIGINT ignored.
        let mut command = Command::new("env");
        command.arg("--default-signal").args(wrapper).args(as_user(uid)).arg(self.program());
        command
            .env("TRIMTAB_AGENT", self.path("socket"))
            .env("XDG_STATE_HOME", self.path(&format!("home/{uid}")));
        command.env("TRIMTAB_RUN_DIR", self.path(&format!("home/journals-{uid}")));
        command.env_remove("SUDO_UID").current_dir(self.path("home")).stdin(Stdio::null());
        command
    }

    /// What root sees.
    pub fn status(&self) -> Value {
        let ran = run(self.caller(0).args(["agent", "status", "--json"])).succeeded();
        serde_json::from_str(&ran.stdout).expect("the status is JSON")
    }

    /// The runs that the agent has kept, the oldest first.
    pub fn results(&self) -> Vec<Value> {
        let inside =
            |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut runs: Vec<PathBuf> = inside(self.path("results")).flat_map(inside).collect();
        runs.sort();
        runs.iter()
            .filter_map(|run| serde_json::from_slice(&fs::read(run.join("summary.json")).ok()?).ok())
            .collect()
    }

    /// The journals that are still to be undone.
    pub fn journals(&self) -> usize {
        let entries = fs::read_dir(self.path("journals/runs")).into_iter().flatten().flatten();
        entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).count()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.end(Signal::TERM);
        if std::thread::panicking() {
            eprintln!("The agent's log:\n{}", self.log());
        }
    }
}
