//! `trimtab net predict`.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use trimtab_net::model::units::{size, time};
use trimtab_net::model::{Model, Operation, Prediction};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A model from `trimtab net fit`
    model: PathBuf,
    /// What to predict
    #[arg(long, default_value = "pingpong", ignore_case = true)]
    op: Op,
    /// Sizes in bytes, or with a unit, such as 64KiB or 1MB
    #[arg(value_name = "SIZE", required = true, value_parser = parse_size)]
    sizes: Vec<u64>,
    /// Print the predictions as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Op {
    /// A blocking send, until it returns
    Send,
    /// Starting a send that does not block
    Isend,
    /// A receive of a message that was sent well before
    Recv,
    /// A whole round trip
    Pingpong,
}

/// K, M and G alone are powers of 1024, as in coNCePTuaL.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit: u32 = match &text[number.len()..] {
        "" | "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        _ => return Err("expected a size such as 512, 64KiB or 1MB".into()),
    };
    let bytes = number.trim().parse().map(|number: f64| number * f64::from(unit)).ok();
    let whole =
        bytes.filter(|bytes| (0.0..=2f64.powi(50)).contains(bytes) && (bytes - bytes.round()).abs() < 1e-6);
    whole
        .map(|bytes| bytes.round() as u64)
        .ok_or_else(|| "expected a whole number of bytes up to 2^50".into())
}

#[derive(Serialize)]
struct Predictions {
    op: Operation,
    predictions: Vec<Prediction>,
}

impl fmt::Display for Predictions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "Estimated time of {}\n{:>12} {:>10} {:>10}", self.op, "Bytes", "Median", "p99")?;
        (self.predictions.iter()).try_for_each(|it| {
            writeln!(out, "{:>12} {:>10} {:>10}", it.bytes, time(it.median_s), time(it.p99_s))
        })
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let model = Model::load(&args.model)?;
    let op = match args.op {
        Op::Send => Operation::Send,
        Op::Isend => Operation::Isend,
        Op::Recv => Operation::Recv,
        Op::Pingpong => Operation::Pingpong,
    };
    let predictions = args.sizes.iter().map(|&bytes| model.predict(op, bytes)).collect::<Result<_, _>>()?;
    if let Some(measured) = model.quality.get(&op)
        && args
            .sizes
            .iter()
            .any(|&bytes| bytes / 2 > measured.most_bytes || 2 * bytes.max(8) < measured.least_bytes)
    {
        let (least, most) = (size(measured.least_bytes), size(measured.most_bytes));
        output::note(format_args!(
            "warning: {op} was measured from {least} to {most}; other sizes are extrapolated"
        ));
    }
    output::result(&Predictions { op, predictions }, args.json)
}
