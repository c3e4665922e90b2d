//! `trimtab train` on the recordings of `run --record`.

use anyhow::Result;
use trimtab_learn::table::Table;
use trimtab_learn::{Algorithm, Dataset, Options};
use trimtab_runtime::recording;

use crate::output;

/// Labels each workload with its measured best value, and compares the tree with the network.
pub fn prepare(tables: &[Table]) -> Result<(Dataset, Options)> {
    let cases = recording::cases(tables)?;
    for case in cases.iter().filter(|case| !case.is_sensitive()) {
        let name = trimtab_learn::printable(&case.workload);
        output::note(format_args!("left out {name}: no recorded value serves it clearly worse than another"));
    }
    let mut options =
        Options { algorithms: vec![Algorithm::DecisionTree, Algorithm::Mlp], ..Options::default() };
    options.recipe.max_leaves = recording::MOST_LEAVES;
    Ok((recording::dataset(&cases)?, options))
}
