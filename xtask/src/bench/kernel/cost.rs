//! What the sensor costs the job, and what each mode costs the tuner.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use trimtab_host::scratch::{Cap, Limits, ScratchDisk, evict, tool};
use trimtab_host::storage::Engine;
use trimtab_host::storage::cost::{Runs, time_sensor};
use trimtab_host::storage::sentry::Sentry;
use trimtab_learn::fixed::layout::WORDS;
use trimtab_runtime::summary::Summary;

use super::line;
use crate::bench::stats::median;

const DATA_MIB: u64 = 400;
/// One whole sleep of the tuner, twice.
const SETTLED: Duration = Duration::from_secs(20);
const WARM_UP: Duration = Duration::from_secs(5);

struct Bed<'a> {
    trimtab: &'a Path,
    disk: ScratchDisk,
    reader: PathBuf,
}

/// A running `trimtab run`. Its job ends by itself.
struct Running {
    child: Child,
    folder: TempDir,
    _limits: Limits,
}

impl Bed<'_> {
    fn start(&self, flags: &[&str], phase: &str) -> Result<Running> {
        evict(self.disk.path())?;
        let (folder, limits) = (tempfile::tempdir()?, Limits::new(64, Some((self.disk.disk(), Cap::CLOUD)))?);
        let child = Command::new(self.trimtab)
            .current_dir(folder.path())
            .env("TRIMTAB_RUN_DIR", folder.path().join("run"))
            .env("TRIMTAB_AGENT", "off")
            .env_remove("SUDO_UID")
            .args(["run", "--quiet", "--observe", "--out", "out", "--only"])
            .arg(self.disk.path())
            .args(flags)
            .arg("--")
            .args(limits.around([&*self.reader, phase.as_ref(), "--".as_ref(), &self.disk.file("data")]))
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Running { child, folder, _limits: limits })
    }
}

impl Running {
    /// The /proc folder of the child that holds eBPF programs.
    fn tuner(&self) -> Result<PathBuf> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.child.id()))?;
        let mut folders = children.split_whitespace().map(|pid| Path::new("/proc").join(pid));
        folders
            .find(|folder| total(folder, "verified_insns:") > 0.0)
            .context("the tuner has loaded no sensor")
    }

    fn finish(mut self) -> Result<Summary> {
        ensure!(self.child.wait()?.success(), "the job failed");
        Ok(serde_json::from_slice(&fs::read(self.folder.path().join("out/summary.json"))?)?)
    }
}

/// A field of fdinfo, summed over a process's descriptors.
fn total(process: &Path, field: &str) -> f64 {
    let entries = fs::read_dir(process.join("fdinfo")).into_iter().flatten().flatten();
    let text: String = entries.filter_map(|entry| fs::read_to_string(entry.path()).ok()).collect();
    text.lines().filter_map(|line| line.strip_prefix(field)?.trim().parse::<f64>().ok()).sum()
}

fn cpu_ms(process: &Path) -> Result<f64> {
    let text = fs::read_to_string(process.join("schedstat"))?;
    Ok(text.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e6)
}

/// A line for all events of a job, and one for each program that has a fair share of them.
fn per_event(bed: &Bed, what: &str, pattern: &str) -> Result<String> {
    let costs = time_sensor(|| {
        evict(bed.disk.path())?;
        let (limits, phase) = (Limits::new(64, None)?, format!("{pattern}:3"));
        let job = limits.around([&*bed.reader, phase.as_ref(), "--".as_ref(), &bed.disk.file("data")]);
        tool(Command::new(&job[0]).args(&job[1..])).map(drop)
    })?;
    let mean_ns = |runs: Runs| runs.time.as_nanos() as f64 / runs.count.max(1) as f64;
    let shown = |own, empty| format!("{:.0} ns; an empty program {:.0} ns", mean_ns(own), mean_ns(empty));
    let add = |sum: Runs, more: Runs| Runs { count: sum.count + more.count, time: sum.time + more.time };
    let own = costs.iter().map(|cost| cost.own).fold(Runs::default(), add);
    let empty = costs.iter().map(|cost| cost.empty).fold(Runs::default(), add);
    ensure!(own.count > 0 && empty.count > 0, "{what} caused no event");
    let target = Some(("<= 100 ns", mean_ns(own) <= 100.0));
    let mut text = line(&format!("Sensor, per event of {what}"), shown(own, empty), target);
    for cost in costs.iter().filter(|cost| cost.own.count * 100 >= own.count) {
        let share = 100.0 * cost.own.count as f64 / own.count as f64;
        text += &line(&format!("- `{}`, {share:.0}% of them", cost.name), shown(cost.own, cost.empty), None);
    }
    Ok(text)
}

/// Milliseconds of CPU a minute, the timer's included, and the share of the run that was slept through.
fn settled(bed: &Bed, place: &str) -> Result<(f64, f64)> {
    let phase = format!("random:{}", (WARM_UP + SETTLED).as_secs() + 1);
    let running = bed.start(&["--infer", place], &phase)?;
    sleep(WARM_UP);
    let used = running.tuner().and_then(|tuner| {
        let before = cpu_ms(&tuner)?;
        sleep(SETTLED);
        Ok(cpu_ms(&tuner)? - before)
    });
    let summary = running.finish()?;
    let rest = summary.learning.kernel.unwrap_or_default();
    ensure!((place == "kernel") == (rest.ticks > 0), "--infer {place} did not take effect: {summary}");
    let per_s = used? / SETTLED.as_secs_f64() + rest.kernel_cpu_s * 1e3 / rest.asleep_s.max(1.0);
    Ok((per_s * 60.0, rest.asleep_s / summary.seconds))
}

/// The median CPU time of `work`, in milliseconds.
fn cpu_of(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut once = || {
        // The kernel brings a running thread's total up to date when it sleeps.
        let now = || {
            sleep(Duration::from_millis(1));
            cpu_ms(Path::new("/proc/thread-self"))
        };
        let before = now()?;
        work()?;
        Ok(now()? - before)
    };
    Ok(median(&(0..5).map(|_| once()).collect::<Result<Vec<_>>>()?))
}

pub fn measure(trimtab: &Path) -> Result<String> {
    let bed =
        Bed { trimtab, disk: ScratchDisk::new(DATA_MIB * 2)?, reader: testkit::c_program("reader", &[]) };
    fs::write(bed.disk.file("data"), vec![1; (DATA_MIB << 20) as usize])?;
    let mut text = String::new();
    for (what, pattern) in [("random faults", "random"), ("a mapped scan", "scan"), ("a read() scan", "read")]
    {
        text += &per_event(&bed, what, pattern)?;
    }
    let ((user, _), (kernel, asleep)) = (settled(&bed, "user")?, settled(&bed, "kernel")?);
    let sentry = cpu_of(|| {
        let mut sentry = Sentry::new(Engine::new(&[0; WORDS])?, &[])?;
        sentry.start(&[], Default::default(), SETTLED)?;
        Ok(sentry.stop().map(drop)?)
    })?;
    let learner = cpu_of(|| Ok(Engine::new(&[0; WORDS])?.learn(&[0; 16], 0, 0).map(drop)?))?;
    for (what, found) in [
        ("CPU of a settled tuner, `--infer user`", format!("{user:.1} ms a minute")),
        (
            "CPU of a settled tuner, `--infer kernel`",
            format!("{kernel:.1} ms a minute; asleep for {:.0}% of the run", asleep * 100.0),
        ),
        (
            "CPU to load `--infer kernel`",
            format!("{sentry:.1} ms, repaid in {:.0} s", 60.0 * sentry / (user - kernel)),
        ),
        ("CPU to load `--learn kernel`", format!("{learner:.1} ms")),
    ] {
        text += &line(what, found, None);
    }
    Ok(text)
}
