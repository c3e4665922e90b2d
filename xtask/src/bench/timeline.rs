//! `trace dump` against `pj_dump`, and the viewer on a large trace in Chromium.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::Args;
use super::stats::{median, verdict};

const SMALL: usize = 2_000_000;
const LARGE: usize = 20_000_000;
const RANKS: usize = 16;
const RUNS: usize = 3;

pub fn measure(args: &Args) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let (small, large) = (folder.path().join("small.paje"), folder.path().join("large.paje"));
    let scale = if super::tracer::is_trial(args)? { 100 } else { 1 };
    write_trace(&small, SMALL / scale)?;
    write_trace(&large, LARGE / scale)?;

    let original = cost(Path::new("pj_dump"), &[], &small)?;
    let (mut ours, mut ours_large) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        ours.push(cost(&args.trimtab, &["trace", "dump"], &small)?);
        ours_large.push(cost(&args.trimtab, &["trace", "dump"], &large)?);
    }
    let (ours, ours_large) = (Cost::median(&ours), Cost::median(&ours_large));
    let (speedup, growth) = (original.seconds / ours.seconds, ours_large.seconds / ours.seconds);
    let (opening, zooms) = viewer(&args.trimtab, &large)?;
    let slowest = zooms.iter().copied().fold(0.0, f64::max);

    let rows = [
        (
            "dump 2 million events",
            format!("{:.2} s; `pj_dump` {:.1} s: {speedup:.1}x", ours.seconds, original.seconds),
            "10x or more",
            speedup >= 10.0,
        ),
        (
            "its peak memory",
            format!("{:.0} MiB; `pj_dump` {:.0} MiB", ours.mebibytes, original.mebibytes),
            "less",
            ours.mebibytes < original.mebibytes,
        ),
        (
            "dump 20 million events",
            format!("{:.2} s in {:.0} MiB: {growth:.1}x as long", ours_large.seconds, ours_large.mebibytes),
            "11x or less",
            growth <= 11.0,
        ),
        ("open 20 million events", format!("{opening:.1} s"), "under 10 s", opening < 10.0),
        (
            "zoom",
            format!("median {:.0} ms; slowest of {}, {slowest:.0} ms", median(&zooms), zooms.len()),
            "under 200 ms",
            slowest < 200.0,
        ),
    ];
    let rows = rows.map(|(work, measured, target, met)| {
        format!("| {work} | {measured} | {target} | {} |\n", verdict(met))
    });
    Ok(format!("| Work | Measured | Target | Verdict |\n|---|---|---|---|\n{}", rows.concat()))
}

/// A ring of ranks that compute, send and receive. Each line with a time is one event.
fn write_trace(path: &Path, events: usize) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let definitions = [
        ("DefineContainerType", "Type Name"),
        ("DefineStateType", "Type Name"),
        ("DefineLinkType", "Type StartContainerType EndContainerType Name"),
        ("CreateContainer", "Time Type Container Name"),
        ("PushState", "Time Container Type Value"),
        ("PopState", "Time Container Type"),
        ("StartLink", "Time Container Type StartContainer Value Key Size"),
        ("EndLink", "Time Container Type EndContainer Value Key"),
    ];
    for (number, (event, fields)) in definitions.iter().enumerate() {
        writeln!(out, "%EventDef Paje{event} {number}")?;
        for field in fields.split(' ') {
            writeln!(out, "% {field} {}", if field == "Time" { "date" } else { "string" })?;
        }
        writeln!(out, "%EndEventDef")?;
    }
    writeln!(out, "0 0 PROCESS\n1 PROCESS STATE\n2 0 PROCESS PROCESS LINK")?;
    (0..RANKS).try_for_each(|rank| writeln!(out, "3 0 PROCESS 0 rank{rank}"))?;

    let mut random = fastrand::Rng::with_seed(1);
    let mut round_start = 0;
    for round in 0..events / (8 * RANKS) {
        let sent: Vec<u64> = (0..RANKS)
            .map(|rank| round_start + 40_000 + random.u64(..20_000 + 2_000 * rank as u64))
            .collect();
        let mut lines: Vec<(u64, u8, String)> = Vec::new();
        for (rank, &send) in sent.iter().enumerate() {
            let sender = (rank + RANKS - 1) % RANKS;
            let arrival = sent[sender].max(send) + 9_000;
            let states = [
                ("compute", round_start, send),
                ("MPI_Send", send, send + 4_000),
                ("MPI_Recv", send + 4_500, arrival),
            ];
            for (value, start, end) in states {
                lines.push((start, 4, format!("rank{rank} STATE {value}")));
                lines.push((end, 5, format!("rank{rank} STATE")));
            }
            lines.push((send, 6, format!("0 LINK rank{rank} PTP {rank}_{round} 4096")));
            lines.push((arrival, 7, format!("0 LINK rank{rank} PTP {sender}_{round}")));
        }
        lines.sort_by_key(|line| line.0);
        for (nanos, event, rest) in lines {
            writeln!(out, "{event} {}.{:09} {rest}", nanos / 1_000_000_000, nanos % 1_000_000_000)?;
            round_start = nanos + 500;
        }
    }
    // Otherwise the write-back would run beside the measurements.
    Ok(out.into_inner()?.sync_all()?)
}

struct Cost {
    seconds: f64,
    mebibytes: f64,
}

impl Cost {
    fn median(runs: &[Cost]) -> Cost {
        let of = |part: fn(&Cost) -> f64| median(&runs.iter().map(part).collect::<Vec<_>>());
        Cost { seconds: of(|run| run.seconds), mebibytes: of(|run| run.mebibytes) }
    }
}

fn cost(program: &Path, args: &[&str], trace: &Path) -> Result<Cost> {
    let peak = trace.with_extension("kib");
    let mut timed = Command::new("time");
    timed.args(["-f", "%M", "-o"]).arg(&peak).arg(program).args(args).arg(trace).stdout(Stdio::null());
    let start = Instant::now();
    let status = timed.status().context("cannot start GNU time")?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(status.success(), "{} failed", program.display());
    Ok(Cost { seconds, mebibytes: fs::read_to_string(peak)?.trim().parse::<f64>()? / 1024.0 })
}

struct Stopped(Child);

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn lines_of(child: &mut Child) -> Result<impl Iterator<Item = String> + use<>> {
    Ok(BufReader::new(child.stdout.take().context("no output")?).lines().map_while(Result::ok))
}

/// The seconds from the command to the first picture in a running browser, and the milliseconds of each zoom.
fn viewer(trimtab: &Path, trace: &Path) -> Result<(f64, Vec<f64>)> {
    let script = testkit::repository().join("crates/trimtab-timeline/browser/time.mjs");
    let mut browser =
        Stopped(Command::new("node").arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    let mut said = lines_of(&mut browser.0)?;
    ensure!(said.next().as_deref() == Some("ready"), "Chromium did not start");

    let start = Instant::now();
    let mut server = Stopped(
        Command::new(trimtab).args(["trace", "view", "--serve"]).arg(trace).stdout(Stdio::piped()).spawn()?,
    );
    let url = lines_of(&mut server.0)?.next().context("the viewer printed no address")?;
    writeln!(browser.0.stdin.take().context("no input")?, "{url}")?;
    ensure!(said.next().as_deref() == Some("drawn"), "the viewer did not draw");
    let opening = start.elapsed().as_secs_f64();

    let zooms = said.map(|line| line.parse()).collect::<Result<_, _>>()?;
    ensure!(browser.0.wait()?.success(), "the viewer failed in Chromium");
    Ok((opening, zooms))
}
