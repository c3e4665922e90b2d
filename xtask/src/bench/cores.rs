//! Live core tuning on a job whose best core count changes every ten seconds.

use std::fs::OpenOptions;
use std::hint::black_box;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Args;
use super::stats::{median, verdict};

const THREADS: usize = 4;
const PHASES: [&str; 2] = ["lock contention", "parallel work"];
const TARGET: f64 = 0.8;

#[derive(clap::Args)]
pub struct Job {
    phases: usize,
    seconds_each: f64,
}

/// The job: prints each phase's units of work per second.
pub fn job(job: &Job) -> Result<()> {
    let counter = std::env::var_os("TRIMTAB_PROGRESS").map(|path| OpenOptions::new().write(true).open(path));
    let counter = counter.transpose()?;
    let (phase, done, lock) = (AtomicUsize::new(0), AtomicU64::new(0), Mutex::new(0_u64));
    let work = || {
        while phase.load(Relaxed) < job.phases {
            if phase.load(Relaxed) % 2 == 0 {
                (0..2_000).for_each(|_| *lock.lock().unwrap_or_else(PoisonError::into_inner) += 1);
            } else {
                black_box((0..20_000).fold(1.0_f64, |value, _| black_box(value) * 0.999 + 1.0));
            }
            done.fetch_add(1, Relaxed);
        }
    };
    let report = || -> Result<()> {
        for current in 0..job.phases {
            phase.store(current, Relaxed);
            let (start, before) = (Instant::now(), done.load(Relaxed));
            while start.elapsed().as_secs_f64() < job.seconds_each {
                thread::sleep(Duration::from_millis(5));
                counter
                    .iter()
                    .try_for_each(|file| file.write_all_at(&done.load(Relaxed).to_le_bytes(), 0))?;
            }
            writeln!(
                io::stdout(),
                "{}",
                (done.load(Relaxed) - before) as f64 / start.elapsed().as_secs_f64()
            )?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        (0..THREADS).for_each(|_| drop(scope.spawn(work)));
        let reported = report();
        phase.store(job.phases, Relaxed);
        reported
    })
}

fn rates(wrapper: &mut Command, phases: usize, seconds_each: &str) -> Result<Vec<f64>> {
    wrapper.arg(std::env::current_exe()?).args(["phased-job", &phases.to_string(), seconds_each]);
    let ran = testkit::run(wrapper);
    ensure!(ran.status.success(), "the job failed: {}", ran.stderr);
    ran.stdout.lines().map(|line| line.parse().context("the job printed no rate")).collect()
}

pub fn measure(args: &Args) -> Result<String> {
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let cpus: Vec<usize> =
        (0..rustix::thread::CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).take(2).collect();
    let [first, second] = cpus[..] else { anyhow::bail!("this needs two CPUs") };
    let on = |list: &str| {
        let mut command = Command::new("taskset");
        command.args(["-c", list]);
        command
    };
    let both = format!("{first},{second}");
    let fixed = [rates(&mut on(&first.to_string()), 6, "1")?, rates(&mut on(&both), 6, "1")?];
    let out = tempfile::tempdir()?;
    let mut tuned = on(&both);
    tuned
        .arg(&args.trimtab)
        .args(["run", "--tune", "cpu", "--only", "/proc", "--out"])
        .arg(out.path().join("run"))
        .arg("--");
    let tuned = rates(&mut tuned, 4, "10")?;

    let mut table = format!(
        "Measured live: {THREADS} threads on two CPUs under `trimtab run --tune cpu`, in phases of 10 s, with no \
         model. Rates are units of work a second. Each fixed rate is the median of three 1 s runs.\n\n\
         | Phase | On 1 CPU | On 2 CPUs | Tuned | Tuned / better | Target: 80% |\n|---|--:|--:|--:|--:|---|\n"
    );
    for (index, rate) in tuned.iter().enumerate() {
        let of_kind =
            |rates: &Vec<f64>| median(&rates.iter().skip(index % 2).step_by(2).copied().collect::<Vec<_>>());
        let [one, two] = fixed.each_ref().map(of_kind);
        let share = rate / one.max(two);
        table += &format!(
            "| {}, {} | {one:.0} | {two:.0} | {rate:.0} | {:.0}% | {} |\n",
            index + 1,
            PHASES[index % 2],
            share * 100.0,
            verdict(share >= TARGET)
        );
    }
    Ok(table)
}
