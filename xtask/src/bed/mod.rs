//! A scratch disk with data on it, and cold runs of a workload against it.

pub mod workload;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use testkit::agent::{NOBODY, as_user};
use trimtab_host::scratch::{Cap, Limits, ScratchDisk, evict};
use trimtab_host::storage::KiB;
use workload::Workload;

const DISK_MIB: u64 = 6144;
const MEMORY_MIB: u64 = 160;
pub const DEFAULT: KiB = KiB(128);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Capped,
    Uncapped,
}

impl Profile {
    pub fn name(self) -> &'static str {
        if self == Profile::Capped { "capped" } else { "uncapped" }
    }
}

/// One side of a comparison.
#[derive(Clone, Debug)]
pub struct Arm {
    /// The disk's readahead when the job starts.
    pub readahead: KiB,
    /// What goes before the job's command: nothing, or trimtab with its flags.
    pub trimtab: Vec<OsString>,
    /// Run trimtab and the job as `nobody`.
    pub unprivileged: bool,
    /// The socket of an agent to use.
    pub agent: Option<PathBuf>,
}

impl Arm {
    pub fn fixed(readahead: KiB) -> Arm {
        Arm { readahead, trimtab: Vec::new(), unprivileged: false, agent: None }
    }

    pub fn tuned(trimtab: &Path, readahead: KiB, flags: &[&str]) -> Arm {
        let words = [trimtab.into(), "run".into(), "--quiet".into()]
            .into_iter()
            .chain(flags.iter().map(OsString::from));
        Arm { readahead, trimtab: words.collect(), unprivileged: false, agent: None }
    }
}

pub struct Bed {
    pub disk: ScratchDisk,
    pub profile: Profile,
}

/// A run that is ready to start.
pub struct Prepared {
    pub command: Command,
    /// Holds the run's folder, at `run`.
    pub state: tempfile::TempDir,
    pub limits: Limits,
}

impl Bed {
    pub fn new(profile: Profile) -> Result<Bed> {
        let disk = ScratchDisk::new(DISK_MIB)?;
        std::fs::set_permissions(disk.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777))?;
        Ok(Bed { disk, profile })
    }

    pub fn prepare(&self, workload: Workload, seconds: f64, arm: &Arm) -> Result<Prepared> {
        let job = workload.command(self, seconds)?;
        self.disk.set_readahead(arm.readahead)?;
        evict(self.disk.path())?;
        workload.warm(self)?;
        let limits = Limits::new(
            MEMORY_MIB,
            (self.profile == Profile::Capped).then_some((self.disk.disk(), Cap::CLOUD)),
        )?;
        let state = tempfile::tempdir()?;
        std::fs::set_permissions(state.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777))?;
        let mut tuner = arm.trimtab.clone();
        if !tuner.is_empty() {
            tuner.extend([
                "--only".into(),
                self.disk.path().into(),
                "--out".into(),
                state.path().join("run").into(),
                "--".into(),
            ]);
        }
        let words = if arm.unprivileged {
            limits.around([&as_user(NOBODY)[..], &tuner, &job].concat())
        } else {
            [tuner, limits.around(job)].concat()
        };
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .env("XDG_STATE_HOME", state.path())
            .env("TRIMTAB_AGENT", arm.agent.as_deref().unwrap_or("off".as_ref()))
            .env_remove("SUDO_UID")
            .current_dir(state.path());
        Ok(Prepared { command, state, limits })
    }

    /// Operations per second, as the workload itself reports them.
    pub fn rate(&self, workload: Workload, seconds: f64, arm: &Arm) -> Result<f64> {
        let mut run = self.prepare(workload, seconds, arm)?;
        let output = run.command.output()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success(),
            "{}: {stdout}{}",
            workload.name(),
            String::from_utf8_lossy(&output.stderr)
        );
        let rate = workload::parse_rate(&stdout).with_context(|| format!("no rate in {stdout}"))?;
        let side = if arm.trimtab.is_empty() { "fixed" } else { "tuned" };
        eprintln!(
            "  {} {} {side} from {}: {rate:.0}/s{}",
            self.profile.name(),
            workload.name(),
            arm.readahead,
            story(&run)
        );
        Ok(rate)
    }
}

/// The values that a run kept, for the log.
pub fn story(run: &Prepared) -> String {
    let summary = trimtab_runtime::folder::read(&run.state.path().join("run")).unwrap_or_default();
    let told = summary.decisions.iter().map(|made| format!("\n      {:.1} {}", made.time_s, made.text));
    let kept = summary
        .readahead
        .iter()
        .flat_map(|all| &all.streams)
        .map(|stream| format!(", kept {}", stream.kept_kib));
    kept.chain(told.filter(|_| std::env::var_os("BENCH_DECISIONS").is_some())).collect()
}

/// Does each case on a bed. Capped disks hardly load the machine, so several run at once, each under its own caps.
pub fn each_case<C: Sync, T: Send>(
    profile: Profile,
    cases: &[C],
    work: impl Fn(&Bed, &C) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let lanes = if profile == Profile::Capped { cases.len().min(6) } else { 1 };
    let (queue, done) = (Mutex::new(cases.iter().enumerate()), Mutex::new(Vec::new()));
    let lane = || {
        let bed = Bed::new(profile)?;
        while let Some((index, case)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            let result = work(&bed, case)?;
            done.lock().map(|mut done| done.push((index, result))).ok().context("a lane panicked")?;
        }
        anyhow::Ok(())
    };
    std::thread::scope(|scope| {
        let lanes: Vec<_> = (0..lanes).map(|_| scope.spawn(lane)).collect();
        lanes.into_iter().try_for_each(|lane| lane.join().ok().context("a lane panicked")?)
    })?;
    let mut done = done.into_inner().ok().context("a lane panicked")?;
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
