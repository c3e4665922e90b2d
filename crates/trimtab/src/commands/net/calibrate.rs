//! `trimtab net calibrate`.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use trimtab_net::model::calibrate::{self, Settings};
use trimtab_net::transport::launch;

use super::placement::PlacementArgs;
use super::predict::parse_size;
use crate::commands::trace::files::save;
use crate::output;

#[derive(clap::Args)]
#[command(
    after_help = "Tasks 0 and 1 are measured. With --tasks 4, tasks 2 and 3 add a competing flow at the end."
)]
pub struct Args {
    /// The file of measurements to write
    #[arg(short, long, value_name = "FILE", default_value = "calibration.csv")]
    out: PathBuf,
    /// The largest message, from 1KiB to 1GiB
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = parse_size)]
    max_size: u64,
    /// About how long to measure; every size is measured at least once
    #[arg(long, value_name = "N", default_value_t = 10)]
    seconds: u16,
    #[command(flatten)]
    placement: PlacementArgs,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Written {
    file: String,
    measurements: usize,
}

impl fmt::Display for Written {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "Wrote {} measurements to {}. `trimtab net fit` makes a model of them.",
            self.measurements, self.file
        )
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    ensure!((1 << 10..=1 << 30).contains(&args.max_size), "--max-size must be from 1KiB to 1GiB");
    let settings = Settings { max_bytes: args.max_size, duration: Duration::from_secs(args.seconds.into()) };
    let Some(tasks) =
        launch(&args.placement.placement(), |transport| calibrate::measure(transport, settings))?
    else {
        return Ok(ExitCode::SUCCESS);
    };
    let measurements = tasks.concat();
    save(&args.out, |out| calibrate::write(&measurements, out))?;
    output::result(
        &Written { file: args.out.display().to_string(), measurements: measurements.len() },
        args.json,
    )
}
