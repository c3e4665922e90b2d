//! The benchmark language: its ping-pong over MPI against the same loop in C, and the original's programs.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use testkit::language::{Case, SELF_CHECKS, SOURCE, Sends, examples_planned, self_checks};
use testkit::mpi::{Mpi, confine};

use super::Args;
use super::stats::{median, verdict};

/// Bytes, and the rounds that take about a tenth of a second.
const SIZES: [(u32, u32); 4] = [(8, 100_000), (1 << 10, 50_000), (32 << 10, 10_000), (1 << 20, 400)];
const REPEATS: usize = 25;
const PROGRAM: &str = r#"
    rounds is "Rounds" and comes from "--rounds" or "-r" with default 1.
    size is "Bytes" and comes from "--size" or "-s" with default 8.
    For rounds repetitions plus rounds/10 + 1 warmup repetitions {
      task 0 sends a size byte page aligned message to task 1 then
      task 1 sends a size byte page aligned message to task 0
    } then task 0 outputs elapsed_usecs/rounds."#;

pub fn measure(args: &Args) -> Result<String> {
    // Checks that the section works on a busy machine, where spinning ranks would take hours at full size.
    let is_trial = std::env::var_os("TRIMTAB_BENCH_TRIAL").is_some();
    ensure!(args.dry || !is_trial, "a trial's figures are not for the docs; add --dry");
    let (folder, trimtab) = (TempDir::new()?, args.trimtab.canonicalize()?);
    std::fs::write(folder.path().join("pingpong.ncptl"), PROGRAM)?;
    let mut table = "| MPI | Bytes | C (µs) | `net run` (µs) | Difference | Within 5% |\n".to_owned();
    table.push_str("|---|--:|--:|--:|--:|---|\n");
    let (sizes, repeats) = if is_trial { (&[(8, 2)][..], 1) } else { (&SIZES[..], REPEATS) };
    for mpi in Mpi::BOTH {
        let in_c = mpi.compile("sized_pingpong.c", &["-O2"], folder.path());
        for &(bytes, rounds) in sizes {
            let time =
                |program: &Path, words: String| round_trip(mpi, folder.path(), is_trial, program, &words);
            let (mut theirs, mut ours) = (Vec::new(), Vec::new());
            for ours_now in (0..repeats).flat_map(|pair| [pair % 2 == 0, pair % 2 == 1]) {
                match ours_now {
                    true => ours
                        .push(time(&trimtab, format!("net run pingpong.ncptl -- -r {rounds} -s {bytes}"))?),
                    false => theirs.push(time(&in_c, format!("{rounds} {bytes}"))?),
                }
            }
            // A round trip triples when the host moves the two virtual CPUs apart, so only neighbours are compared.
            let mut percents: Vec<f64> =
                ours.iter().zip(&theirs).map(|(ours, theirs)| (ours / theirs - 1.0) * 100.0).collect();
            percents.sort_by(f64::total_cmp);
            let (percent, low, high) = (median(&percents), percents[repeats / 4], percents[repeats * 3 / 4]);
            let (name, theirs, ours) = (mpi.suffix(), median(&theirs), median(&ours));
            let verdict = verdict(percent.abs() <= 5.0);
            writeln!(
                table,
                "| {name} | {bytes} | {theirs:.3} | {ours:.3} | {percent:+.1}% ({low:+.0} to {high:+.0}) | {verdict} |"
            )?;
        }
    }
    Ok(format!(
        "{table}\nMeasured round trips in shared memory, a rank to a core: medians of {repeats} pairs in alternating order. The difference is the median of the pairs', with their quartiles.\n\n{}",
        conformance(&trimtab)?
    ))
}

fn conformance(trimtab: &Path) -> Result<String> {
    if std::env::var_os(SOURCE).is_none() {
        return Ok(format!("The original's programs were not compared, since `{SOURCE}` was not set.\n"));
    }
    let mut table = "| The original's | Measured | Target: all |\n|---|--:|---|\n".to_owned();
    let mut row = |work: &str, found: usize, all: usize| {
        writeln!(table, "| {work} | {found} of {all} | {} |", verdict(found == all))
    };
    let examples = examples_planned(trimtab);
    row("Examples that plan", examples.iter().filter(|(_, plans)| *plans).count(), examples.len())?;
    for (tasks, checks) in SELF_CHECKS {
        row(&format!("Self-checks that pass at {tasks} tasks"), self_checks(trimtab, tasks).0, checks)?;
    }
    let cases: Vec<_> = Case::all().into_iter().map(|case| (case.planned(trimtab), case)).collect();
    let counts =
        |sends: &Sends| sends.iter().map(|&[from, to, count, _]| [from, to, count]).collect::<Vec<_>>();
    let equal_counts = cases.iter().filter(|(ours, case)| counts(ours) == counts(&case.sends)).count();
    let (equal, others): (Vec<_>, Vec<_>) = cases.iter().partition(|(ours, case)| *ours == case.sends);
    row("Recorded cases with equal message counts", equal_counts, cases.len())?;
    row("Recorded cases with equal bytes too", equal.len(), cases.len())?;
    let explained = others.iter().filter(|(ours, case)| *ours == case.true_sends()).count();
    Ok(format!(
        "{table}\nIn {explained} of the {} cases whose bytes differ, the original's interpreter keeps a loop's first \
         message size throughout, and `net plan` gives the sizes that the program states.\n",
        others.len()
    ))
}

/// The microseconds that a program prints.
fn round_trip(mpi: Mpi, folder: &Path, is_trial: bool, program: &Path, words: &str) -> Result<f64> {
    let launcher = mpi.launcher();
    let mut command = Command::new(&launcher[0]);
    confine(&mut command, folder).args(&launcher[1..]);
    if !is_trial {
        command.env("OMPI_MCA_mpi_yield_when_idle", "0").env_remove("OMPI_MCA_hwloc_base_binding_policy");
        command.args(["--bind-to", "hwthread"]);
    }
    let output = command.args(["-n", "2"]).arg(program).args(words.split(' ')).output()?;
    ensure!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines()
        .rev()
        .find_map(|line| line.trim().parse().ok())
        .with_context(|| format!("no time in {text:?}"))
}
