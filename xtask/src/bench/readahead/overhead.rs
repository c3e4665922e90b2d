//! What trimtab itself costs, and how fast it reacts and restores.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use trimtab_host::job::signals::{self, SIGKILL, SIGTERM};
use trimtab_host::{Process, Target, Tree};
use trimtab_runtime::summary::Action;

use super::RANDOM;
use crate::bed::workload::{READRANDOM, Workload};
use crate::bed::{Arm, Bed, DEFAULT, Profile, each_case};
use crate::bench::Args;
use crate::bench::stats::{median, verdict};

const SETTLE: Duration = Duration::from_secs(7);
const WATCH: Duration = Duration::from_secs(10);
const CHANGE_AT_S: f64 = 6.0;
const CHANGING: Workload = Workload::Reader("a scan, then random reads", "scan:6 random:7");

/// trimtab's three processes.
fn own_processes(supervisor: u32) -> Result<Vec<Process>> {
    let mut tree = Tree::new(Target::Process(Process::find(supervisor)?));
    let program = |process: &Process| std::fs::read_link(process.path("exe")).ok();
    let own = program(&Process::find(supervisor)?);
    Ok(tree.processes().iter().copied().filter(|process| program(process) == own).collect())
}

/// Sums the number after `key` in a file of each process.
pub fn total(processes: &[Process], file: &str, key: &str) -> Result<f64> {
    let one = |process: &Process| {
        let text = std::fs::read_to_string(process.path(file))?;
        text.lines()
            .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok())
            .context("no such figure")
    };
    processes.iter().map(one).sum()
}

struct Cost {
    percent_of_core: f64,
    rss_mib: f64,
    pss_mib: f64,
}

/// With `idle_processes` more in the job's tree.
fn settled_cost(trimtab: &Path, bed: &Bed, workload: Workload, idle_processes: usize) -> Result<Cost> {
    let seconds = (SETTLE + WATCH).as_secs_f64() + 2.0;
    let mut run = bed.prepare(workload, seconds, &Arm::tuned(trimtab, DEFAULT, &[]))?;
    let words: Vec<_> = run.command.get_args().map(ToOwned::to_owned).collect();
    let job = words.iter().position(|word| word == "--").context("no job")? + 1;
    let script =
        format!("ulimit -n 20000; for _ in $(seq {idle_processes}); do sleep {seconds} & done; \"$@\"; wait");
    let mut command = Command::new(trimtab);
    command.args(&words[..job]).args(["bash", "-c", &script, "bash"]).args(&words[job..]);
    run.command = command;
    let mut child = run
        .command
        .env("XDG_STATE_HOME", run.state.path())
        .env_remove("SUDO_UID")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    std::thread::sleep(SETTLE);
    let own = own_processes(child.id())?;
    let before = total(&own, "schedstat", "")?;
    std::thread::sleep(WATCH);
    let percent_of_core = (total(&own, "schedstat", "")? - before) / WATCH.as_nanos() as f64 * 100.0;
    let mib = |key| anyhow::Ok(total(&own, "smaps_rollup", key)? / 1024.0);
    let cost = Cost { percent_of_core, rss_mib: mib("Rss:")?, pss_mib: mib("Pss:")? };
    ensure!(child.wait()?.success(), "{} failed", workload.name());
    eprintln!("  {}: {:.2}% of a core{}", workload.name(), cost.percent_of_core, crate::bed::story(&run));
    Ok(cost)
}

fn added_ms(trimtab: &Path) -> Result<f64> {
    let state = tempfile::tempdir()?;
    let time = |command: &mut Command| {
        let started = Instant::now();
        ensure!(
            command.env("XDG_STATE_HOME", state.path()).env_remove("SUDO_UID").status()?.success(),
            "true failed"
        );
        Ok(started.elapsed().as_secs_f64() * 1e3)
    };
    let pair = |_| {
        Ok(time(Command::new(trimtab).args(["run", "--quiet", "--only", "/proc", "--", "true"]))?
            - time(&mut Command::new("true"))?)
    };
    Ok(median(&(0..21).map(pair).collect::<Result<Vec<_>>>()?))
}

/// Seconds from the change of pattern to the first move, and to settling.
fn reaction(trimtab: &Path, bed: &Bed) -> Result<(f64, f64)> {
    let mut run = bed.prepare(CHANGING, 0.0, &Arm::tuned(trimtab, DEFAULT, &[]))?;
    run.command.output()?;
    let decisions = trimtab_runtime::folder::read(&run.state.path().join("run"))?.decisions;
    eprintln!("  a change of pattern{}", crate::bed::story(&run));
    let first = |action| {
        decisions
            .iter()
            .find(|made| made.subject.contains("random") && made.action == action)
            .map(|made| made.time_s - CHANGE_AT_S)
    };
    Ok((first(Action::Try).unwrap_or(f64::INFINITY), first(Action::Settle).unwrap_or(f64::INFINITY)))
}

/// Seconds from `kill -9` of the supervisor and the tuner until the journal is gone, and with it every change.
fn restoring(trimtab: &Path, bed: &Bed) -> Result<f64> {
    let mut run = bed.prepare(RANDOM, 30.0, &Arm::tuned(trimtab, DEFAULT, &["--scope", "device"]))?;
    let store = run.state.path().join("journals");
    let mut child =
        run.command.env("TRIMTAB_RUN_DIR", &store).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::sleep(SETTLE);
    let everyone = Tree::new(Target::Process(Process::find(child.id())?)).processes().to_vec();
    let is_guardian = |process: &Process| process.command().is_ok_and(|words| words[0] == "tt-guardian");
    let victims: Vec<Process> =
        own_processes(child.id())?.into_iter().filter(|process| !is_guardian(process)).collect();
    let changed = bed.disk.disk().readahead()? != DEFAULT;
    let killed = Instant::now();
    victims.iter().rev().for_each(|process| signals::send(process.pid, SIGKILL));
    while std::fs::read_dir(store.join("runs"))?.count() > 0 && killed.elapsed() < WATCH {
        std::thread::sleep(Duration::from_millis(2));
    }
    let seconds = killed.elapsed().as_secs_f64();
    everyone
        .iter()
        .filter(|process| process.is_alive())
        .for_each(|process| signals::send(process.pid, SIGTERM));
    child.wait()?;
    ensure!(changed && bed.disk.disk().readahead()? == DEFAULT, "the disk was not changed and then restored");
    Ok(seconds)
}

fn line(what: &str, figure: String, target: &str, met: bool) -> String {
    format!("| {what} | {figure} | {target} | {} |\n", verdict(met))
}

pub fn run(args: &Args) -> Result<String> {
    let trimtab = &args.trimtab.canonicalize()?;
    let added = added_ms(trimtab)?;
    let scaling = |what: &'static str, small: (Workload, usize), large: (Workload, usize)| {
        move |bed: &Bed| {
            let (small, large) = (
                settled_cost(trimtab, bed, small.0, small.1)?,
                settled_cost(trimtab, bed, large.0, large.1)?,
            );
            let figure =
                format!("{:.2}%, then {:.2}% of a core", small.percent_of_core, large.percent_of_core);
            Ok(line(what, figure, "at most 10x", large.percent_of_core <= 10.0 * small.percent_of_core))
        }
    };
    let files = scaling(
        "1,000, then 10,000 open files",
        (Workload::Reader("1,000 files", "idle-files=1000 random:%"), 0),
        (Workload::Reader("10,000 files", "idle-files=10000 random:%"), 0),
    );
    let processes = scaling("100, then 1,000 processes", (RANDOM, 100), (RANDOM, 1000));
    let settled = |bed: &Bed| {
        let cost = settled_cost(trimtab, bed, READRANDOM, 0)?;
        let memory = format!("{:.1} MiB (PSS); {:.1} MiB summing each one's RSS", cost.pss_mib, cost.rss_mib);
        Ok(line(
            "CPU when settled on db_bench readrandom",
            format!("{:.2}% of a core", cost.percent_of_core),
            "< 0.2%",
            cost.percent_of_core < 0.2,
        ) + &line("memory of its three processes", memory, "< 20 MiB", cost.pss_mib < 20.0))
    };
    let timing = |bed: &Bed| {
        let runs = (0..3).map(|_| reaction(trimtab, bed)).collect::<Result<Vec<_>>>()?;
        let (first, settled) =
            runs.iter().fold((0.0_f64, 0.0_f64), |worst, run| (worst.0.max(run.0), worst.1.max(run.1)));
        Ok(line(
            "first move after a change of pattern, worst of 3",
            format!("{first:.2} s"),
            "1 s",
            first <= 1.0,
        ) + &line("settled after it, worst of 3", format!("{settled:.2} s"), "4 s", settled <= 4.0))
    };
    let restored = |bed: &Bed| {
        restoring(trimtab, bed).map(|seconds| {
            line(
                "restored after `kill -9` of supervisor and tuner",
                format!("{seconds:.2} s"),
                "2 s",
                seconds <= 2.0,
            )
        })
    };
    type Case<'a> = &'a (dyn Fn(&Bed) -> Result<String> + Sync);
    let cases: [Case; 5] = [&settled, &files, &processes, &timing, &restored];
    let rows = each_case(Profile::Capped, &cases, |bed, case| case(bed))?;
    let startup = line("added to `true`, median of 21", format!("{added:.0} ms"), "< 100 ms", added < 100.0);
    Ok(format!("| What | Measured | Target | |\n|---|---|---|---|\n{startup}{}", rows.concat()))
}
