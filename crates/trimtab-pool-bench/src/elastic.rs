//! What the default pool costs while idle, and how soon it follows its affinity mask.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use trimtab_pool::{Pool, Worker, prelude::*};

fn cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// Counts from the moment that the work ends, so the last search for work is included.
pub fn idle() -> Result<()> {
    std::hint::black_box((0..10_000_000_u64).into_par_iter().map(crate::kernels::mix).reduce(|| 0, u64::max));
    let (start, before) = (Instant::now(), cpu_time()?);
    sleep(Duration::from_secs(3));
    println!(r#"{{"share_of_a_core": {}}}"#, (cpu_time()? - before).div_duration_f64(start.elapsed()));
    Ok(())
}

/// How many workers the kernel says are running or wish to.
fn runnable_workers() -> Result<usize> {
    let mut runnable = 0;
    for task in fs::read_dir("/proc/self/task")? {
        let stat = fs::read_to_string(task?.path().join("stat"))?;
        let name_and_state = stat.split_once("(trimtab-").and_then(|(_, rest)| rest.split_once(") "));
        let runs = |(index, state): (&str, &str)| index.parse::<u32>().is_ok() && state.starts_with('R');
        runnable += usize::from(name_and_state.is_some_and(runs));
    }
    Ok(runnable)
}

/// Sets every thread's mask, and returns how long it takes until as many workers run as it has CPUs.
fn time_to_follow(pool: &Pool, mask: &CpuSet) -> Result<Duration> {
    let start = Instant::now();
    for task in fs::read_dir("/proc/self/task")? {
        let id = task?.file_name().to_string_lossy().parse()?;
        sched_setaffinity(Pid::from_raw(id), mask)?;
    }
    let cpus = mask.count() as usize;
    while pool.workers() != cpus || runnable_workers()? != cpus {
        ensure!(start.elapsed() < Duration::from_secs(10), "the pool did not follow a mask of {cpus}");
        sleep(Duration::from_millis(1));
    }
    Ok(start.elapsed())
}

fn visit(worker: &Worker, tasks: &[AtomicU8]) {
    if let [task] = tasks {
        task.fetch_add(1, Relaxed);
    } else {
        let (left, right) = tasks.split_at(tasks.len() / 2);
        worker.join(|w| visit(w, left), |w| visit(w, right));
    }
}

pub fn follow() -> Result<()> {
    let allowed = sched_getaffinity(None)?;
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let mut one = CpuSet::new();
    one.set(cpus.next().context("there is no CPU")?);
    let mut two = one;
    two.set(cpus.next().context("this needs two CPUs")?);
    sched_setaffinity(None, &two)?;

    let (pool, stop) = (Pool::default(), AtomicBool::new(false));
    let tasks: Vec<AtomicU8> = (0..1 << 22).map(|_| AtomicU8::new(0)).collect();
    let load = |worker: &Worker| {
        let (mut run, mut wrong) = (0, 0);
        while !stop.load(Relaxed) {
            visit(worker, &tasks);
            wrong += tasks.par_iter().map(|task| usize::from(task.swap(0, Relaxed) != 1)).sum::<usize>();
            run += tasks.len();
        }
        (run, wrong)
    };
    let (slowest, (run, wrong)) = thread::scope(|scope| {
        let load = scope.spawn(|| pool.run(load));
        let slowest = (0..10).try_fold([Duration::ZERO; 2], |[cut, restored], round| {
            // Uneven pauses, so that the changes fall at different points of the pool's polling.
            let pause = Duration::from_millis(50 + 7 * round);
            sleep(pause);
            let cut = cut.max(time_to_follow(&pool, &one)?);
            sleep(pause);
            anyhow::Ok([cut, restored.max(time_to_follow(&pool, &two)?)])
        });
        stop.store(true, Relaxed);
        (slowest, load.join().expect("the load does not panic"))
    });
    let [cut, restored] = slowest?.map(|time| time.as_secs_f64());
    println!(r#"{{"cut_seconds": {cut}, "restored_seconds": {restored}, "tasks": {run}, "wrong": {wrong}}}"#);
    Ok(())
}
