//! The MPI tracer: its cost per call, its effect on NetPIPE and HPCC, and the accuracy of its clocks.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use testkit::mpi::{Mpi, SkewedClock, confine};
use trimtab_timeline::mpi::{self, Clock, Recording};

use super::Args;
use super::stats::{median, verdict};

const ROUNDS: u32 = 100_000;
const REPEATS: usize = 25;
const HPCC_EXAMPLE: &str = "/usr/share/doc/hpcc/examples/_hpccinf.txt";
/// The lines of HPCC's summary that depend on its arithmetic and not on its speed or its random seeds.
const HPCC_RESULTS: [&str; 7] = [
    "Success=",
    "HPL_RnormI=",
    "HPL_Xnorm1=",
    "PTRANS_residual=",
    "MPIRandomAccess_Errors=",
    "MPIRandomAccess_LCG_Errors=",
    "MPIFFT_N=",
];

struct Bench<'a> {
    trimtab: PathBuf,
    folder: &'a Path,
    /// Checks that the section works on a busy machine, where spinning ranks would take hours at full size.
    is_trial: bool,
}

/// Whether to run at a size that only shows that a section works.
pub(super) fn is_trial(args: &Args) -> Result<bool> {
    let is_trial = std::env::var_os("TRIMTAB_BENCH_TRIAL").is_some();
    ensure!(args.dry || !is_trial, "a trial's figures are not for the docs; add --dry");
    Ok(is_trial)
}

pub fn measure(args: &Args) -> Result<String> {
    let (folder, is_trial) = (TempDir::new()?, is_trial(args)?);
    let bench = Bench { trimtab: args.trimtab.canonicalize()?, folder: folder.path(), is_trial };
    Ok([bench.cost()?, bench.programs()?, bench.clocks()?].join("\n"))
}

impl Bench<'_> {
    fn out(&self) -> PathBuf {
        self.folder.join("trace")
    }

    /// Runs a job, a rank to a core, and gives its stdout and then its stderr.
    fn run(&self, mpi: Mpi, traced: bool, job: &[&str]) -> Result<[String; 2]> {
        let launcher = mpi.launcher();
        let mut command = Command::new(if traced { self.trimtab.as_os_str() } else { launcher[0].as_ref() });
        if traced {
            if self.out().exists() {
                fs::remove_dir_all(self.out())?;
            }
            command.args(["trace", "record", "--out", "trace", "--", &launcher[0]]);
        }
        confine(&mut command, self.folder).args(&launcher[1..]);
        // Three ranks may not have a core each.
        if !self.is_trial && !job.starts_with(&["-n", "3"]) {
            command.env("OMPI_MCA_mpi_yield_when_idle", "0").env_remove("OMPI_MCA_hwloc_base_binding_policy");
            command.args(["--bind-to", "hwthread"]);
        }
        let output = command.args(job).output().with_context(|| format!("starting {}", launcher[0]))?;
        let text = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        ensure!(output.status.success(), "{job:?}: {}\n{}", output.status, text[1]);
        Ok(text)
    }

    fn pingpong(&self, mpi: Mpi) -> String {
        mpi.compile("pingpong.c", &["-O2"], self.folder).display().to_string()
    }

    fn cost(&self) -> Result<String> {
        let (rounds, repeats) = if self.is_trial { (100, 1) } else { (ROUNDS, REPEATS) };
        let mut table = format!(
            "An 8-byte ping-pong over shared memory, {rounds} rounds, median of {repeats} alternating runs. Each rank \
             makes two calls a round, so the cost of a call is half of what a round gains, in the median pair.\n\n\
             | MPI | Round, untraced | Round, traced | Per call | Bytes per call | Target: 100 ns, 24 bytes |\n\
             |---|---|---|---|---|---|\n"
        );
        for mpi in Mpi::BOTH {
            let job = ["-n", "2", &self.pingpong(mpi), &rounds.to_string()];
            let mut times = [Vec::new(), Vec::new()];
            for traced in [false, true].repeat(repeats) {
                times[usize::from(traced)].push(self.run(mpi, traced, &job)?[0].trim().parse()?);
            }
            // A round triples when the host moves the two virtual CPUs apart, so only neighbours are compared.
            let gains: Vec<f64> =
                times[0].iter().zip(&times[1]).map(|(untraced, traced)| traced - untraced).collect();
            let [untraced, traced] = times.map(|times| median(&times));
            let files = trimtab_mpi::reader::jobs(&self.out())?.concat();
            let sizes = files.iter().map(|file| Ok(fs::metadata(&file.path)?.len())).sum::<Result<u64>>()?;
            let (nanos, bytes) = (median(&gains) / 2.0, sizes as f64 / f64::from(4 * rounds));
            let met = verdict(nanos <= 100.0 && bytes <= 24.0);
            writeln!(
                table,
                "| {} | {untraced:.0} ns | {traced:.0} ns | {nanos:.0} ns | {bytes:.1} | {met} |",
                name(mpi)
            )?;
        }
        Ok(table)
    }

    fn programs(&self) -> Result<String> {
        let mut table = "Each program runs untraced and traced. NetPIPE runs its integrity check, HPCC is compared by \
                         its residuals and error counts, and those of `xtask/mpi` by their checksums.\n\n\
                         | Program | Results | Messages matched | Unmatched | Backward arrows | Target: same, 0, 0 |\n\
                         |---|---|---|---|---|---|\n"
            .to_owned();
        let mut row = |program: &str, results: &dyn Fn(bool) -> Result<Vec<String>>| -> Result<()> {
            let (untraced, traced) = (results(false)?, results(true)?);
            ensure!(!untraced.is_empty(), "{program} printed no results");
            let recording = mpi::read(&self.out())?;
            let (job, backward) = (&recording.jobs[0], backward_arrows(&recording));
            let unmatched = job.unmatched_sends + job.unmatched_receives + job.with_untraced_ranks;
            let met = verdict(untraced == traced && job.matched_messages > 0 && unmatched + backward == 0);
            let same = if untraced == traced { "same" } else { "differ" };
            Ok(writeln!(
                table,
                "| {program} | {same} | {} | {unmatched} | {backward} | {met} |",
                job.matched_messages
            )?)
        };
        for (mpi, program) in [(Mpi::OpenMpi, "NPopenmpi"), (Mpi::Mpich, "NPmpich2")] {
            let (repeats, largest) = if self.is_trial { ("2", "64") } else { ("200", "1048576") };
            row(&format!("NetPIPE, {}", name(mpi)), &|traced| {
                let text =
                    self.run(mpi, traced, &["-n", "2", program, "-i", "-n", repeats, "-u", largest])?;
                Ok(text[1]
                    .lines()
                    .filter(|line| line.contains("Integrity check"))
                    .map(str::to_owned)
                    .collect())
            })?;
        }
        row("HPCC, Open MPI", &|traced| self.hpcc(traced))?;
        for mpi in Mpi::BOTH {
            for (file, ranks) in [("patterns.c", "3"), ("ring.f90", "2"), ("ring_f08.f90", "2")] {
                let program = mpi.compile(file, &["-pthread"], self.folder).display().to_string();
                row(&format!("`{file}`, {}", name(mpi)), &|traced| {
                    Ok(self.run(mpi, traced, &["-n", ranks, &program])?[0]
                        .lines()
                        .map(str::to_owned)
                        .collect())
                })?;
            }
        }
        Ok(table)
    }

    fn hpcc(&self, traced: bool) -> Result<Vec<String>> {
        let example = fs::read_to_string(HPCC_EXAMPLE).context(HPCC_EXAMPLE)?;
        let input = example.lines().map(|line| match line.split_whitespace().nth(1) {
            Some("Ps") => "1 Ps\n".to_owned(),
            Some("Ns") if self.is_trial => "200 Ns\n".to_owned(),
            _ => format!("{line}\n"),
        });
        fs::write(self.folder.join("hpccinf.txt"), input.collect::<String>())?;
        let report = self.folder.join("hpccoutf.txt");
        fs::write(&report, "")?;
        self.run(Mpi::OpenMpi, traced, &["-n", "2", "hpcc"])?;
        let report = fs::read_to_string(report)?;
        let results = report.lines().filter(|line| HPCC_RESULTS.iter().any(|key| line.starts_with(key)));
        let results: Vec<String> = results.map(str::to_owned).collect();
        ensure!(results.len() == HPCC_RESULTS.len(), "HPCC's summary lacks some results: {results:?}");
        Ok(results)
    }

    fn clocks(&self) -> Result<String> {
        let mut table = "One rank's clock is falsified by a known amount during a ping-pong of about a second. The error is \
                         the largest difference from the true time between the two readings.\n\n\
                         | MPI | Shift | Drift | Drift found | Error | Reported bound | Receives moved | Backward arrows | Target: 2 µs, 0 |\n\
                         |---|---|---|---|---|---|---|---|---|\n"
            .to_owned();
        for mpi in Mpi::BOTH {
            let program = self.pingpong(mpi);
            let rank = [program.as_str(), if self.is_trial { "20" } else { "1000" }, "1000"];
            for (shift_ms, drift_ppm) in [(400, 0), (1_000_000, 0), (400, 100)] {
                let skew = SkewedClock { shift_ns: shift_ms * 1_000_000, drift_ppm };
                let prefix = skew.prefix(self.folder);
                let prefix: Vec<&str> = prefix.iter().map(String::as_str).collect();
                self.run(mpi, true, &[&["-n", "1"][..], &rank, &[":", "-n", "1"], &prefix, &rank].concat())?;

                let file =
                    trimtab_mpi::reader::jobs(&self.out())?.concat().pop().context("no rank was traced")?;
                let clock = Clock::of(&file);
                let (found_ppm, _) = clock.drift_ppm().context("the clocks were not read twice")?;
                // Both clocks are straight lines, so they differ most at one end.
                let ends = file.first_trip.iter().chain(&file.last_trip).map(|trip| trip.reference_ns);
                let error = ends
                    .map(|true_ns| clock.to_reference(skew.reads(true_ns)).abs_diff(true_ns as i64))
                    .max();
                let (error_ns, bound_ns) =
                    error.zip(clock.error_bound_ns()).context("the clock has no bound")?;
                let recording = mpi::read(&self.out())?;
                let (moved, backward) = (recording.jobs[0].moved_receives, backward_arrows(&recording));
                writeln!(
                    table,
                    "| {} | {} s | {drift_ppm} ppm | {found_ppm:.2} ppm | {error_ns} ns | {bound_ns} ns | {moved} | {backward} | {} |",
                    name(mpi),
                    shift_ms as f64 / 1e3,
                    verdict(error_ns <= 2000 && backward == 0)
                )?;
            }
        }
        Ok(table)
    }
}

fn backward_arrows(recording: &Recording) -> usize {
    recording.trace.links().iter().flat_map(|track| &track.items).filter(|link| link.end < link.start).count()
}

fn name(mpi: Mpi) -> &'static str {
    match mpi {
        Mpi::OpenMpi => "Open MPI",
        Mpi::Mpich => "MPICH",
    }
}
