//! Lets a job's traced ranks find each other without sending a message.
//!
//! A collective would hang, and a message could reach the program, if any rank were untraced. So ranks meet
//! in the trace's folder. Each creates its file. Once all files are there, or patience has run out, a rank
//! proposes those it sees by making a hard link, which succeeds for exactly one proposal. Every rank then
//! obeys that one. A rank on the roster has created its file, so it is sure to come and read the roster too.

use std::ffi::OsString;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, thread};

use crate::hash;
use crate::shared::format::{JOB_PREFIX, RANK_PREFIX, TRACE_SUFFIX};
use crate::sys::now_ns;

const ROSTER: &str = "roster";
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_PER_RANK: Duration = Duration::from_millis(2);
const LONGEST_NAP: Duration = Duration::from_millis(50);

/// A folder whose name all ranks of this job, and no others, arrive at.
pub fn job_folder(folder: &Path, world_size: u32) -> PathBuf {
    let alone = (world_size == 1).then(|| (std::process::id(), now_ns()));
    folder.join(format!("{JOB_PREFIX}{:016x}", hash::of((launch_name(), world_size, alone))))
}

pub fn trace_file(job: &Path, rank: u32) -> PathBuf {
    job.join(format!("{RANK_PREFIX}{rank}{TRACE_SUFFIX}"))
}

fn launch_name() -> Option<OsString> {
    let slurm_step = || {
        let (job, step) = (env::var("SLURM_JOB_ID").ok()?, env::var("SLURM_STEP_ID").ok()?);
        Some(format!("{job}.{step}").into())
    };
    let pmix_job = env::var_os("PMIX_NAMESPACE");
    pmix_job.or_else(|| env::var_os("PMI_KVSNAME")).or_else(hydra_port).or_else(slurm_step)
}

/// MPICH's launcher puts no name in the environment, but gives all its proxies the port it listens on.
fn hydra_port() -> Option<OsString> {
    let parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(parent_id()), parent).find_map(|pid| {
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let address = command.split('\0').skip_while(|&word| word != "--control-port").nth(1)?;
        Some(address.rsplit(':').next()?.into())
    })
}

/// The ranks that will measure their clocks together, in order.
pub fn agree(job: &Path, rank: u32, world_size: u32) -> io::Result<Vec<u32>> {
    let patience = PATIENCE + PATIENCE_PER_RANK * world_size;
    // Naps are counted rather than the clock read, so a stopped or starved job loses no patience.
    let (mut slept, mut nap) = (Duration::ZERO, Duration::from_micros(200));
    loop {
        let mut outcome = read(job);
        // Until patience ends only rank 0 lists the folder, to spare a shared file system.
        if outcome.is_err() && (rank == 0 || slept > patience) {
            let present = present(job).unwrap_or_default();
            if present.len() == world_size as usize || slept > patience {
                let proposed = propose(job, rank, &present);
                outcome = read(job).or_else(|unread| proposed.and(Err(unread)));
            }
        }
        if outcome.is_ok() || slept > 3 * patience {
            return outcome;
        }
        thread::sleep(nap);
        slept += nap;
        nap = (nap * 2).min(LONGEST_NAP);
    }
}

fn present(job: &Path) -> io::Result<Vec<u32>> {
    let rank_of = |entry: io::Result<fs::DirEntry>| {
        entry.ok()?.file_name().to_str()?.strip_prefix(RANK_PREFIX)?.strip_suffix(TRACE_SUFFIX)?.parse().ok()
    };
    let mut ranks: Vec<u32> = fs::read_dir(job)?.filter_map(rank_of).collect();
    ranks.sort_unstable();
    Ok(ranks)
}

fn propose(job: &Path, rank: u32, ranks: &[u32]) -> io::Result<()> {
    let draft = job.join(format!("{ROSTER}.{rank}"));
    let lines: String = ranks.iter().map(|rank| format!("{rank}\n")).collect();
    let linked = fs::write(&draft, lines).and_then(|()| fs::hard_link(&draft, job.join(ROSTER)));
    linked.and(fs::remove_file(&draft))
}

fn read(job: &Path) -> io::Result<Vec<u32>> {
    fs::read_to_string(job.join(ROSTER))?.lines().map(|line| line.parse().map_err(io::Error::other)).collect()
}
