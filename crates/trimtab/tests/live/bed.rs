//! A capped scratch disk, and jobs on it whose open files the tests can look into.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Need, Trial, c_program, eventually, trial, until};
use trimtab_host::job::signals::{self, SIGKILL, SIGTERM};
use trimtab_host::scratch::{Cap, Limits, ScratchDisk, evict};
use trimtab_host::storage::inspect_open;
use trimtab_host::{Process, Target, Tree};

pub const DEFAULT: u32 = 128;
pub const TRIMTAB: &str = env!("CARGO_BIN_EXE_trimtab");
/// The reader's descriptor for its first file.
pub const FIRST: u32 = 3;
/// Longer than any trial lasts.
const STEADY: Duration = Duration::from_millis(2500);

pub const DISK_NEEDS: [Need; 3] =
    [Need::Root, Need::Device("/dev/loop-control"), Need::Device("/sys/kernel/btf/vmlinux")];

pub fn disk_trial(name: &str, programs: &[&'static str], body: impl FnOnce() + Send + 'static) -> Trial {
    trial(
        name,
        &DISK_NEEDS.into_iter().chain(programs.iter().map(|name| Need::Program(name))).collect::<Vec<_>>(),
        body,
    )
}

pub fn write_data(path: &Path, mebibytes: usize) {
    let (mut file, block) = (File::create(path).unwrap(), vec![7; 1 << 20]);
    (0..mebibytes).for_each(|_| file.write_all(&block).unwrap());
    evict(path).unwrap();
}

pub struct Bed {
    pub limits: Limits,
    pub disk: ScratchDisk,
    pub home: TempDir,
}

impl Bed {
    pub fn empty(memory_mib: u64) -> Bed {
        let disk = ScratchDisk::new(1024).unwrap();
        let home = tempfile::tempdir().unwrap();
        for folder in [disk.path(), home.path()] {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o777)).unwrap();
        }
        Bed { limits: Limits::new(memory_mib, Some((disk.disk(), Cap::CLOUD))).unwrap(), disk, home }
    }

    pub fn new() -> Bed {
        let bed = Bed::empty(24);
        write_data(&bed.data(), 160);
        bed
    }

    pub fn data(&self) -> PathBuf {
        self.disk.file("data")
    }

    /// A copy that any user can run. `cp` writes it, so that no fork here holds it open for writing.
    pub fn shared_copy(&self, program: &Path) -> PathBuf {
        let copy = self.home.path().join(program.file_name().unwrap());
        testkit::run(Command::new("cp").arg(program).arg(&copy)).succeeded();
        copy
    }

    /// testkit's reader on the data file, inside the cgroup.
    pub fn reader(&self, words: &str) -> Vec<OsString> {
        self.reader_of(words, &[self.data()])
    }

    pub fn reader_of(&self, words: &str, files: &[PathBuf]) -> Vec<OsString> {
        let words = words.split_whitespace().chain(["--"]).map(OsString::from);
        self.limits.around(
            [c_program("reader", &[]).into()]
                .into_iter()
                .chain(words)
                .chain(files.iter().map(OsString::from)),
        )
    }

    pub fn command(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        // A shell that runs the tests in the background leaves SIGINT ignored.
        let mut command = Command::new("env");
        command.arg("--default-signal");
        command
            .args(words)
            .env("XDG_STATE_HOME", self.home.path())
            .env("TRIMTAB_RUN_DIR", self.home.path().join("journals"));
        command
            .env("TRIMTAB_AGENT", "off")
            .env_remove("SUDO_UID")
            .current_dir(self.home.path())
            .stdin(Stdio::null());
        command
    }

    /// `trimtab SUBCOMMAND --only` this disk.
    pub fn trimtab(&self, subcommand: &str, flags: &str) -> Command {
        let mut command = self.command([TRIMTAB, subcommand, "--only"]);
        command.arg(self.disk.path()).args(flags.split_whitespace());
        command
    }

    pub fn run(&self, flags: &str, job: &[OsString]) -> Started {
        Started::run(self.trimtab("run", flags), job)
    }

    pub fn start(&self, words: &[OsString]) -> Started {
        Started::new(&mut self.command(words), tempfile::tempdir().unwrap())
    }

    pub fn attach(&self, flags: &str) -> Started {
        let out = tempfile::tempdir().unwrap();
        Started::new(self.trimtab("attach", flags).arg("--out").arg(out.path()), out)
    }

    pub fn disk_value(&self) -> u32 {
        self.disk.disk().readahead().unwrap().0
    }

    /// The mean size in KiB of the next reads that reach the disk, by the block layer's own count.
    pub fn read_size(&self) -> u64 {
        let path = format!("/sys/class/block/{}/stat", self.disk.disk());
        let count = || {
            let fields: Vec<u64> = fs::read_to_string(&path)
                .unwrap()
                .split_whitespace()
                .map(|field| field.parse().unwrap())
                .collect();
            (fields[0], fields[2] / 2)
        };
        let (reads, kib) = count();
        eventually("the disk is read", || {
            Some(count()).filter(|now| now.0 >= reads + 40).map(|now| (now.1 - kib) / (now.0 - reads))
        })
    }
}

/// A process tree that is killed, by its ids, when the test ends.
pub struct Started {
    pub child: Child,
    tree: Tree,
    pub out: TempDir,
}

impl Started {
    pub fn new(command: &mut Command, out: TempDir) -> Started {
        fs::set_permissions(out.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let log = File::create(out.path().join("stderr")).unwrap();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Started { tree: Tree::new(Target::Process(Process::find(child.id()).unwrap())), child, out }
    }

    /// Completes a `trimtab run` command.
    pub fn run(mut command: Command, job: &[OsString]) -> Started {
        let out = tempfile::tempdir().unwrap();
        Started::new(command.arg("--out").arg(out.path()).arg("--").args(job), out)
    }

    /// The tree's processes of that name, oldest first, once there are `count` of them.
    pub fn all(&mut self, name: &str, count: usize) -> Vec<Process> {
        eventually(&format!("{name} runs"), || Some(self.named(name)).filter(|found| found.len() >= count))
    }

    pub fn has(&mut self, name: &str) -> bool {
        !self.named(name).is_empty()
    }

    fn named(&mut self, name: &str) -> Vec<Process> {
        let named = |process: &Process| {
            fs::read_to_string(process.path("comm")).is_ok_and(|comm| comm.trim() == name)
        };
        self.tree.processes().iter().copied().filter(named).collect()
    }

    pub fn process(&mut self, name: &str) -> Process {
        self.all(name, 1)[0]
    }

    /// The reader, once it has opened its file.
    pub fn reader(&mut self) -> Process {
        let reader = self.process("reader");
        until("the reader has started its thread", || reader.numbered("task").unwrap().len() > 1);
        reader
    }

    pub fn signal(&self, signal: i32) {
        signals::send(self.child.id(), signal);
    }

    /// Waits until the tuner has looked at the job for a good many intervals.
    pub fn let_tuner_look(&mut self) {
        let tuner = self.process("trimtab-tuner");
        let sleeps = || {
            let status = fs::read_to_string(tuner.path("status")).unwrap();
            status
                .lines()
                .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse::<u64>().ok())
                .unwrap()
        };
        // A tuner that loads eBPF is busy for long, so only rounds that find it asleep count.
        let is_asleep = || fs::read_to_string(tuner.path("stat")).unwrap().contains(") S ");
        for _ in 0..12 {
            until("the tuner is asleep", is_asleep);
            let before = sleeps();
            std::thread::sleep(Duration::from_millis(350));
            until("the tuner sleeps again", || sleeps() > before);
        }
    }

    /// Ends the run with SIGTERM.
    pub fn stop(&mut self) -> Ended {
        self.signal(SIGTERM);
        self.wait()
    }

    pub fn wait(&mut self) -> Ended {
        eventually("trimtab ends", || self.child.try_wait().unwrap());
        let text = |name| fs::read_to_string(self.out.path().join(name)).unwrap_or_default();
        let stderr = text("stderr");
        Ended { summary: serde_json::from_str(&text("summary.json")).expect(&stderr), stderr }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let mut processes = self.tree.processes().to_vec();
        // trimtab's own go last and gently, so that they clean up.
        let is_own =
            |process: &Process| fs::read_link(process.path("exe")).is_ok_and(|exe| exe.ends_with("trimtab"));
        processes.sort_by_key(is_own);
        processes
            .iter()
            .for_each(|process| signals::send(process.pid, if is_own(process) { SIGTERM } else { SIGKILL }));
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Ended {
    pub summary: Value,
    pub stderr: String,
}

impl Ended {
    pub fn streams(&self) -> &[Value] {
        self.summary["readahead"]["streams"].as_array().unwrap()
    }

    #[track_caller]
    pub fn stream(&self, pattern: &str) -> &Value {
        self.streams()
            .iter()
            .find(|stream| stream["pattern"] == pattern)
            .unwrap_or_else(|| panic!("no {pattern} stream in {self:#?}"))
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn tried_nothing(&self) -> &Self {
        assert!(self.streams().iter().all(|stream| stream["trials"] == 0), "{self:#?}");
        self
    }
}

/// An open file's readahead in KiB, from the kernel.
pub fn value(process: Process, fd: u32) -> u32 {
    inspect_open(process, fd).unwrap().0.0
}

/// Waits until the value has met `wanted` for longer than a trial lasts.
#[track_caller]
pub fn settles(what: &str, mut wanted: impl FnMut() -> bool) {
    let mut since = Instant::now();
    until(what, || {
        if !wanted() {
            since = Instant::now();
        }
        since.elapsed() > STEADY
    });
}

#[track_caller]
pub fn settles_low(process: Process, fd: u32) {
    settles("the value stays under the default", || value(process, fd) < DEFAULT);
}

#[track_caller]
pub fn is_lowered(process: Process, fd: u32) {
    until("a lower value is tried", || value(process, fd) < DEFAULT);
}
