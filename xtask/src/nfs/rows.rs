//! The recorded sweep. A case's label is the rsize under which it was measured to work fastest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use trimtab_learn::table::Table;
use trimtab_learn::{Algorithm, Dataset, Model, Recipe};
use trimtab_runtime::nfs::FEATURES;

/// Among sizes with this share of the best speed, the largest wins: it is the kernel's default, and costs
/// the server least.
const TIE: f64 = 0.9;
const LEAVES: usize = 8;

pub struct Run {
    pub workload: String,
    pub network: String,
    pub rsize_kib: u32,
    pub features: Vec<f64>,
    /// The speed of its case at each rsize, as a share of the best.
    pub shares: BTreeMap<u32, f64>,
}

impl Run {
    fn label(&self) -> u32 {
        self.shares.iter().rev().find(|(_, share)| **share >= TIE).map_or(self.rsize_kib, |(kib, _)| *kib)
    }
}

pub fn path() -> PathBuf {
    super::models().join("rsize.csv")
}

pub fn read() -> Result<Vec<Run>> {
    let table = Table::read(path())?;
    let mut cases = BTreeMap::<_, Vec<(u32, f64, Vec<f64>)>>::new();
    for row in table.rows() {
        let text = |name: &str| anyhow::Ok(row.text(table.require(name)?)?.to_owned());
        let number = |name: &str| anyhow::Ok(row.number(table.require(name)?)?);
        let features = FEATURES.into_iter().map(number).collect::<Result<_>>()?;
        let case = cases.entry((text("workload")?, text("network")?, text("readahead_kib")?)).or_default();
        case.push((number("rsize_kib")? as u32, number("work_per_s")?, features));
    }
    let mut runs = Vec::new();
    for ((workload, network, _), case) in cases {
        let best = case.iter().map(|(_, speed, _)| *speed).fold(f64::MIN_POSITIVE, f64::max);
        let shares: BTreeMap<u32, f64> = case.iter().map(|(kib, speed, _)| (*kib, speed / best)).collect();
        runs.extend(case.into_iter().map(|(rsize_kib, _, features)| Run {
            workload: workload.clone(),
            network: network.clone(),
            rsize_kib,
            features,
            shares: shares.clone(),
        }));
    }
    Ok(runs)
}

/// A tree on the first `features` features of the runs that `wanted` accepts.
pub fn train(runs: &[Run], features: usize, wanted: impl Fn(&Run) -> bool) -> Result<Model> {
    let runs: Vec<&Run> = runs.iter().filter(|run| wanted(run)).collect();
    let sizes: Vec<u32> = runs.iter().map(|run| run.label()).collect::<BTreeSet<_>>().into_iter().collect();
    let data = Dataset {
        features: FEATURES[..features].iter().map(|name| (*name).to_owned()).collect(),
        classes: sizes.iter().map(u32::to_string).collect(),
        rows: runs.iter().map(|run| run.features[..features].to_vec()).collect(),
        labels: runs.iter().map(|run| sizes.partition_point(|kib| *kib < run.label())).collect(),
        groups: Some(runs.iter().map(|run| run.workload.clone()).collect()),
    };
    Ok(Model::train(&data, &Recipe { max_leaves: LEAVES, ..Recipe::new(Algorithm::DecisionTree) })?)
}
