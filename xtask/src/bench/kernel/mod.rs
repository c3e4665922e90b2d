//! The model in the kernel: its exactness, accuracy and cost.

mod accuracy;
mod cost;
mod record;

use anyhow::Result;
use trimtab_learn::table::Table;
use trimtab_runtime::parity;

use super::Args;
use super::stats::verdict;

const INPUTS: usize = 100_000;
/// Delete it to record afresh.
const ROWS: &str = "xtask/data/db_bench.csv";

/// One line of the table. A figure without a target has no verdict.
fn line(what: &str, found: String, target: Option<(&str, bool)>) -> String {
    let (target, verdict) = target.map_or(("", ""), |(target, met)| (target, verdict(met)));
    format!("| {what} | {found} | {target} | {verdict} |\n")
}

pub fn measure(args: &Args) -> Result<String> {
    let path = testkit::repository().join(ROWS);
    if !path.exists() {
        std::fs::write(&path, record::record(&args.trimtab)?)?;
    }
    let recorded = accuracy::Recorded::new(Table::read(&path)?)?;
    let mut text = "| Figure | Measured | Target | Verdict |\n|---|---|---|---|\n".to_owned();
    for (what, parity) in
        [("inference", parity::inference(INPUTS, 2)?), ("SGD", parity::learning(INPUTS, 2)?)]
    {
        let found = format!("{} of {INPUTS} inputs differ", parity.differing);
        text += &line(&format!("eBPF against Rust, {what}"), found, Some(("none", parity.differing == 0)));
    }
    text += &recorded.accuracy()?;
    text += &recorded.fixed_point()?;
    text += &recorded.kernel_training()?;
    text += &cost::measure(&args.trimtab.canonicalize()?)?;
    Ok(text)
}
