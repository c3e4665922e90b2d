//! Tests that change their whole process, and so each run in one of their own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};
use testkit::{Need, Trial, trial};
use trimtab_pool::{Graph, Pool, prelude::*};

use crate::elastic::mixed_work;
use crate::support::*;

/// In the child, a folder of the test's own.
const FOLDER: &str = "TRIMTAB_TEST_FOLDER";
const V1_QUOTA: &str = "/sys/fs/cgroup/cpu/cpu.cfs_quota_us";

pub fn trials() -> Vec<Trial> {
    let isolated = |name: &str, needs: &[Need], body: fn(&Path)| {
        let name = format!("pool::linux::{name}");
        trial(&name.clone(), needs, move || match env::var_os(FOLDER) {
            Some(folder) => body(Path::new(&folder)),
            None => run_in_child(&name),
        })
    };
    vec![
        isolated("membarrier_is_refused_from_the_start", &[], membarrier_is_refused_from_the_start),
        isolated("membarrier_is_refused_later", &[], membarrier_is_refused_later),
        isolated("an_idle_pool_never_wakes_and_a_dropped_one_ends", &[], an_idle_pool_never_wakes),
        isolated("a_worker_sleeps_on_its_own_fork", &[], a_worker_sleeps_on_its_own_fork),
        isolated("loops_and_graphs_publish_progress", &[], loops_and_graphs_publish_progress),
        isolated("a_short_progress_file_is_left_alone", &[], a_short_progress_file_is_left_alone),
        on_two_cpus(isolated("the_mask_is_followed", &[], the_mask_is_followed)),
        on_two_cpus(isolated(
            "a_pinned_caller_does_not_pin_the_pool",
            &[],
            a_pinned_caller_does_not_pin_the_pool,
        )),
        on_two_cpus(with_writable_cgroups(isolated(
            "a_real_quota_is_followed",
            &[Need::Root, Need::Device(V1_QUOTA)],
            a_real_quota_is_followed,
        ))),
    ]
}

fn on_two_cpus(test: Trial) -> Trial {
    let enough = thread::available_parallelism().is_ok_and(|cpus| cpus.get() >= 2);
    if enough { test } else { test.with_ignored_flag(true).with_kind("needs two CPUs") }
}

/// A container may mount them read-only even for root.
fn with_writable_cgroups(test: Trial) -> Trial {
    let read_only =
        rustix::fs::access(V1_QUOTA, rustix::fs::Access::WRITE_OK) == Err(rustix::io::Errno::ROFS);
    if read_only { test.with_ignored_flag(true).with_kind("needs writable cgroups") } else { test }
}

fn run_in_child(name: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", name])
        .env(FOLDER, folder.path())
        .env("TRIMTAB_PROGRESS", folder.path().join("counter"));
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// Installs a seccomp filter on every thread of this process.
fn refuse_membarrier() {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_membarrier as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: `program` and its filter are live for the call, and `membarrier` takes only integers.
    unsafe {
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program), 0);
        assert_eq!(libc::syscall(libc::SYS_membarrier, 0, 0, 0), -1);
    }
}

fn membarrier_is_refused_from_the_start(_: &Path) {
    refuse_membarrier();
    let pool = Pool::new(4);
    pool.run(|w| gather(w, 4));
    (0..5).for_each(|seed| mixed_work(&pool, seed));
}

fn membarrier_is_refused_later(_: &Path) {
    let (pool, stolen) = (Pool::new(4), Flag::default());
    mixed_work(&pool, 0);
    refuse_membarrier();
    let keep_forking =
        || eventually("stealing works again", || trimtab_pool::join(|| stolen.is_raised(), || ()).0);
    pool.run(|_| trimtab_pool::join(keep_forking, || stolen.raise()));
    (1..5).for_each(|seed| mixed_work(&pool, seed));
}

/// The state and the counts of context switches of each of the pool's threads.
fn pool_threads() -> Vec<String> {
    let statuses = fs::read_dir("/proc/self/task")
        .unwrap()
        .filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    let summary = |status: String| {
        status.lines().filter(|line| line.contains("State:") || line.contains("ctxt")).collect()
    };
    statuses.filter(|status| status.starts_with("Name:\ttrimtab-")).map(summary).collect()
}

fn wait_until_all_sleep(threads: usize) {
    eventually("no thread stirs for ten polling intervals", || {
        let before = pool_threads();
        thread::sleep(std::time::Duration::from_millis(250));
        before.len() == threads
            && before.iter().all(|thread| thread.contains("sleeping"))
            && pool_threads() == before
    });
}

fn an_idle_pool_never_wakes(_: &Path) {
    let pool = Pool::default();
    mixed_work(&pool, 0);
    wait_until_all_sleep(pool.workers() + 1);
    drop(pool);
    eventually("the threads are gone", || pool_threads().is_empty());
}

fn a_worker_sleeps_on_its_own_fork(_: &Path) {
    let (here, there, called) = (&Pool::new(1), &Pool::new(1), &Flag::default());
    thread::scope(|threads| {
        let (release, released) = std::sync::mpsc::channel::<()>();
        let call = move || there.run(move |_| (called.raise(), released.recv()));
        threads.spawn(move || here.run(|_| trimtab_pool::join(call, || ())));
        called.wait();
        wait_until_all_sleep(2);
        drop(release);
    });
}

fn loops_and_graphs_publish_progress(folder: &Path) {
    fs::write(folder.join("counter"), 5_u64.to_le_bytes()).unwrap();
    let count = || u64::from_le_bytes(fs::read(folder.join("counter")).unwrap().try_into().unwrap());
    let mut expected = 5;
    for length in [0, 1, 10_000] {
        crate::loops::each_schedule(|s| {
            assert!((0..length).into_par_iter().schedule(s).collect::<Vec<u64>>().into_iter().eq(0..length));
            expected += length;
            assert_eq!(count(), expected);
        });
    }
    let mut graph = Graph::new();
    (0..3).for_each(|_| _ = graph.add("task", 1, || ()));
    graph.run().unwrap();
    assert_eq!(count(), expected + 3);

    let slow_item = |_| (thread::sleep(std::time::Duration::from_millis(1)), count()).1;
    let one_block = (0..40).into_par_iter().schedule(trimtab_pool::Schedule::Blocked).map(slow_item);
    let seen: Vec<u64> = Pool::new(1).run(|_| one_block.collect());
    assert!(seen[39] >= expected + 3 + 30, "a long piece reports as it goes: {seen:?}");
}

fn a_short_progress_file_is_left_alone(folder: &Path) {
    fs::write(folder.join("counter"), "abc").unwrap();
    assert_eq!((0..100).into_par_iter().sum::<u32>(), 4950);
    assert_eq!(fs::read(folder.join("counter")).unwrap(), b"abc");
}

/// Calls `limit(true)` and `limit(false)` on an idle pool and on a busy one, which must lose no task.
fn assert_follows(limit: impl Fn(bool) + Sync) {
    let (pool, stop) = (Pool::default(), Flag::default());
    let all = pool.workers();
    let cut_and_restore = || {
        for (cut, workers) in [(true, 1), (false, all)] {
            limit(cut);
            eventually("the pool follows", || pool.workers() == workers);
        }
    };
    cut_and_restore();
    thread::scope(|threads| {
        threads.spawn(|| {
            pool.run(|_| eventually("told to stop", || (mixed_work(&pool, 0), stop.is_raised()).1))
        });
        (0..2).for_each(|_| cut_and_restore());
        stop.raise();
    });
    pool.set_workers(3);
    limit(true);
    assert_eq!(pool.workers(), 3);
    pool.follow_limits();
    assert_eq!(pool.workers(), 1);
}

/// This thread's mask, and one with only its first CPU.
fn all_and_one() -> (CpuSet, CpuSet) {
    let (all, mut one) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    one.set((0..CpuSet::MAX_CPU).find(|&cpu| all.is_set(cpu)).unwrap());
    (all, one)
}

fn a_pinned_caller_does_not_pin_the_pool(_: &Path) {
    let ((all, one), older) = (all_and_one(), Pool::default());
    let size = older.workers();
    wait_until_all_sleep(size + 1);
    let pinned = || {
        sched_setaffinity(None, &one).unwrap();
        let newer = Pool::default();
        assert_eq!((older.workers(), newer.workers()), (size, size));
        for pool in [&older, &newer, &Pool::new(1)] {
            pool.set_workers(size + 2);
            let everyone = std::sync::Barrier::new(size + 2);
            let mask = |_| (everyone.wait(), sched_getaffinity(None).unwrap()).1;
            let each = (0..size + 2).into_par_iter().schedule(trimtab_pool::Schedule::Blocked).map(mask);
            assert!(pool.run(|_| each.collect::<Vec<_>>()).iter().all(|mask| *mask == all));
            pool.follow_limits();
            assert_eq!(pool.workers(), size);
        }
    };
    thread::scope(|threads| _ = threads.spawn(pinned));
}

fn the_mask_is_followed(_: &Path) {
    let (all, one) = all_and_one();
    let main_thread = Pid::from_raw(std::process::id().cast_signed());
    assert_follows(|cut| sched_setaffinity(main_thread, if cut { &one } else { &all }).unwrap());
}

/// A cgroup below this process's own, with the process in it until it is dropped.
struct Cgroup(PathBuf);

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::write(self.0.with_file_name("cgroup.procs"), "0").unwrap();
        fs::remove_dir(&self.0).unwrap();
    }
}

fn a_real_quota_is_followed(_: &Path) {
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap();
    let fields = membership.lines().map(|line| line.splitn(3, ':').collect::<Vec<_>>());
    let own = fields.into_iter().find(|fields| fields[1].split(',').any(|name| name == "cpu")).unwrap()[2];
    let top = Path::new(V1_QUOTA).with_file_name("");
    // A container's mount begins at its own cgroup.
    let parent = Some(top.join(own.trim_start_matches('/'))).filter(|path| path.is_dir()).unwrap_or(top);
    let path = parent.join(format!("trimtab-pool-test-{}", std::process::id()));
    fs::create_dir(&path).unwrap();
    let cgroup = Cgroup(path);
    fs::write(cgroup.0.join("cgroup.procs"), "0").unwrap();
    assert_follows(|cut| {
        fs::write(cgroup.0.join("cpu.cfs_quota_us"), if cut { "90000" } else { "-1" }).unwrap()
    });
}
