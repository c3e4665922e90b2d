//! `trimtab trace record`

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{fs, io};

use anyhow::{Result, bail};
use trimtab_mpi::{launch, position, supervise};
use trimtab_timeline::mpi;

use crate::output;

const SMALLEST_LIMIT: u64 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the trace. Ranks on other hosts must be able to reach it by the same path.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The most that a job's ranks write together, such as 500M or 2G [default: 256M for each rank].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// The launcher and its arguments or, inside a launcher, the program.
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    // Inside a launcher, the traces already there may be those of this job's other ranks.
    let is_a_rank = position::is_a_rank(&args.command);
    if !is_a_rank && mpi::is_recording(&args.out) {
        bail!("{} already holds a trace; remove it or choose another folder", args.out.display());
    }
    let preload = launch::for_tracing(&args.out, args.max_size, &args.command)?;
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(preload.variables);
    let status = if is_a_rank {
        Err(command.exec())
    } else {
        // A library left behind harms nothing.
        let status = supervise::run(&mut command);
        let _ = fs::remove_file(&preload.library);
        status
    };
    let code = match status {
        Ok(status) => {
            report(&args.out);
            status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
        }
        Err(error) => {
            output::note(format_args!("cannot run {}: {error}", args.command[0].display()));
            if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
        }
    };
    Ok(ExitCode::from(code as u8))
}

/// Says what was recorded. The exit status is the job's, so trouble here is only a warning.
fn report(folder: &Path) {
    match mpi::overview(folder) {
        Ok(jobs) if jobs.is_empty() => output::note(
            "warning: no MPI rank was traced. The program must call MPI_Init from a shared Open MPI or MPICH \
             library, and its ranks must be able to reach the folder",
        ),
        Ok(jobs) => {
            for job in jobs {
                output::note(&job);
                job.warnings().iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
            }
            output::note(format_args!("See it with: trimtab trace view {}", folder.display()));
        }
        Err(error) => output::note(format_args!("warning: {:#}", anyhow::Error::from(error))),
    }
}

/// Reads `65536`, `64K`, `1.5 GiB` and the like, in powers of 1024.
fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_uppercase();
    let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(&unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == unit);
    match number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024_f64.powi(power as i32))
    {
        Some(bytes) if bytes >= SMALLEST_LIMIT as f64 => Ok(bytes as u64),
        Some(_) => Err("the smallest limit is 4K".to_owned()),
        None => Err("expected a size such as 500M or 2G".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [("65536", 1 << 16), ("64k", 1 << 16), ("2MB", 2 << 20), ("1.5 GiB", 3 << 29)] {
            assert_eq!(size(text), Ok(bytes));
        }
        assert!(["", "-1M", "0", "1X", "M", "1e9", "inf"].iter().all(|text| size(text).is_err()));
    }
}
