//! What a user gains through the agent, and what the agent costs.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testkit::agent::{Agent, NOBODY};
use trimtab_host::job::signals::{self, SIGTERM};
use trimtab_host::scratch::{Limits, evict};
use trimtab_host::{Process, Target, Tree};

use super::Args;
use super::readahead::overhead::total;
use super::readahead::{CAPPED_S, PAIRS, paired};
use super::stats::verdict;
use crate::bed::workload::{READRANDOM, Workload};
use crate::bed::{Arm, Bed, DEFAULT, Profile};

const AT_ONCE: usize = 100;
/// For all of them, and less than the file that they read.
const SHARED_MEMORY_MIB: u64 = 400;
const IN_TURN: usize = 10_000;
/// Jobs before the first reading, in which the allocator finds its size.
const WARM_UP: usize = 500;
const WATCH: Duration = Duration::from_secs(20);

fn gain(trimtab: &Path, bed: &Bed, agent: &Agent) -> Result<String> {
    let as_user = Arm {
        unprivileged: true,
        agent: Some(agent.path("socket")),
        ..Arm::tuned(&agent.program(), DEFAULT, &[])
    };
    let measured = paired(bed, READRANDOM, CAPPED_S, PAIRS, [&Arm::tuned(trimtab, DEFAULT, &[]), &as_user])?;
    let untuned = bed.rate(READRANDOM, CAPPED_S, &Arm::fixed(DEFAULT))?;
    Ok(format!(
        "| db_bench readrandom as a user, against root's run | {}: {:.0} and {:.0} ops/s; untuned {untuned:.0} | 0.95x | {} |",
        measured.ratio,
        measured.tuned,
        measured.baseline,
        verdict(measured.ratio.ratio >= 0.95)
    ))
}

/// The agent's, its workers' and the callers' own processes together, once `settle` has passed.
fn cost_at_once(
    bed: &Bed,
    agent: &Agent,
    name: &str,
    job: impl Fn(usize) -> Result<Vec<OsString>>,
    settle: Duration,
) -> Result<String> {
    let jobs = (0..AT_ONCE).map(job).collect::<Result<Vec<_>>>()?;
    evict(bed.disk.path())?;
    let limits = Limits::new(SHARED_MEMORY_MIB, None)?;
    let start = |job| {
        let mut command = agent.caller_under(&limits.around([""; 0]), NOBODY);
        command.args(["run", "--only"]).arg(bed.disk.path()).arg("--").args(job);
        Ok(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?)
    };
    let callers = jobs.iter().map(start).collect::<Result<Vec<Child>>>()?;
    std::thread::sleep(settle);
    let measure = || {
        ensure!(agent.status()["jobs"].as_array().map(Vec::len) == Some(AT_ONCE), "not every job is tuned");
        let agents = Tree::new(Target::Process(Process::find(agent.pid())?)).processes().to_vec();
        let mut own = agents.clone();
        own.extend(callers.iter().filter_map(|caller| Process::find(caller.id()).ok()));
        let before = total(&own, "schedstat", "")?;
        std::thread::sleep(WATCH);
        let percent = (total(&own, "schedstat", "")? - before) / WATCH.as_nanos() as f64 * 100.0;
        let status = agent.status();
        let sensed = status["jobs"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|job| job["streams"][0].is_object())
            .count();
        let mib = total(&agents, "smaps_rollup", "Pss:")? / 1024.0;
        Ok(format!(
            "| {AT_ONCE} {name} jobs at once | {percent:.2}% of a core; {mib:.0} MiB (PSS); {sensed} seen reading | < 2% | {} |",
            verdict(percent < 2.0)
        ))
    };
    let row = measure();
    callers.iter().for_each(|caller| signals::send(caller.id(), SIGTERM));
    callers.into_iter().try_for_each(|mut caller| caller.wait().map(drop))?;
    row
}

fn growth(bed: &Bed, agent: &Agent) -> Result<String> {
    let process = Process::find(agent.pid())?;
    let after = |jobs: usize| {
        for _ in 0..jobs {
            let mut command = agent.caller(NOBODY);
            command
                .args(["run", "--quiet", "--out", "short", "--only"])
                .arg(bed.disk.path())
                .args(["--", "true"]);
            let ran = command.output()?;
            ensure!(
                ran.status.success() && ran.stderr.is_empty(),
                "{}",
                String::from_utf8_lossy(&ran.stderr)
            );
        }
        std::thread::sleep(Duration::from_millis(200));
        Ok((total(&[process], "status", "RssAnon:")?, process.numbered("fd")?.len()))
    };
    let (before, started) = (after(WARM_UP)?, Instant::now());
    let now = after(IN_TURN)?;
    Ok(format!(
        "| 10,000 short jobs in turn | private memory {} to {} KiB, descriptors {} to {}; {:.0} ms a job | no growth | {} |",
        before.0,
        now.0,
        before.1,
        now.1,
        started.elapsed().as_secs_f64() * 1e3 / IN_TURN as f64,
        verdict(now.0 <= before.0 && now.1 <= before.1)
    ))
}

pub fn measure(args: &Args) -> Result<String> {
    let (trimtab, bed) = (args.trimtab.canonicalize()?, Bed::new(Profile::Capped)?);
    let agent = Agent::new(&trimtab, bed.disk.path(), "").started();
    let reading = |number: usize| {
        let mut words = Workload::Reader("slow random reads", "rate=5 random:%").command(&bed, 900.0)?;
        words.insert(1, format!("seed={number}").into());
        Ok(words)
    };
    let rows = [
        gain(&trimtab, &bed, &agent)?,
        cost_at_once(
            &bed,
            &agent,
            "idle",
            |_| Ok(vec!["sleep".into(), "900".into()]),
            Duration::from_secs(10),
        )?,
        cost_at_once(&bed, &agent, "reading", reading, Duration::from_secs(75))?,
        growth(&bed, &agent)?,
    ];
    Ok(format!(
        "| What | Measured | Target | |\n|---|---|---|---|\n{}\n\nMeasured: capped disk, {PAIRS} pairs of {CAPPED_S} s. \
         Costs are those of the agent, its workers and the callers, over {} s, after 10 s for idle jobs and 75 s for reading ones, which each read a file at random a few times a second.",
        rows.join("\n"),
        WATCH.as_secs()
    ))
}
