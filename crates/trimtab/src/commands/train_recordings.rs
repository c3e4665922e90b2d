//! `trimtab train` on the recordings of `run --record` and `run --raw`.

use std::path::PathBuf;

use anyhow::Result;
use trimtab_learn::table::Table;
use trimtab_learn::{Algorithm, Dataset, Options};
use trimtab_runtime::{raw, recording};

use crate::output;

/// Labels each workload with its measured best value, and compares the tree with the network.
pub fn prepare(tables: &[Table]) -> Result<(Dataset, Options)> {
    let cases = recording::cases(tables)?;
    for case in cases.iter().filter(|case| !case.is_sensitive()) {
        let name = trimtab_learn::printable(&case.workload);
        output::note(format_args!("left out {name}: no recorded value serves it clearly worse than another"));
    }
    Ok((recording::dataset(&cases)?, kernel_models()))
}

/// Labels each second of each file with the file's workload.
pub fn prepare_raw(files: &[PathBuf], ignore: &[String]) -> Result<(Dataset, Options)> {
    let runs = files.iter().map(|path| raw::Run::read(path)).collect::<Result<Vec<_>, _>>()?;
    for (path, run) in files.iter().map(|path| path.display()).zip(&runs) {
        if !run.is_complete {
            output::note(format_args!("{path} was cut short; using its whole seconds"));
        }
        if run.dropped > 0 {
            output::note(format_args!("{path} lacks {} dropped events; left out those seconds", run.dropped));
        }
        if run.rows.is_empty() {
            output::note(format_args!("left out {path}: it has no whole second of events after the first"));
        }
    }
    Ok((raw::dataset(&runs, ignore)?, kernel_models()))
}

fn kernel_models() -> Options {
    let mut options =
        Options { algorithms: vec![Algorithm::DecisionTree, Algorithm::Mlp], ..Options::default() };
    options.recipe.max_leaves = recording::MOST_LEAVES;
    options
}
