//! What the model is worth: against one threshold on workloads left out, and in the whole loop.

use anyhow::Result;
use trimtab_learn::table::Table;
use trimtab_learn::{Algorithm, Model, Recipe};
use trimtab_runtime::recording::{self, Case, FEATURES};

use super::{CAPPED_S, PAIRS, paired, tuned};
use crate::bed::workload::{MAPPED_RECORDS, READRANDOM, READREVERSE, Workload};
use crate::bed::{Arm, DEFAULT, Profile, each_case};
use crate::bench::Args;

/// Trains without each workload in turn, and gives the mean share of the best rate at the values proposed for it.
fn held_out(cases: &[Case], recipe: &Recipe) -> Result<(f64, f64)> {
    let mut means = Vec::new();
    for case in cases {
        let mut data = recording::dataset(cases.iter().filter(|other| other.workload != case.workload))?;
        let jump = FEATURES
            .iter()
            .position(|name| *name == "mean_jump")
            .filter(|_| recipe.algorithm == Algorithm::Threshold);
        let view = |row: &Vec<f64>| jump.map_or_else(|| row.clone(), |jump| vec![row[jump]]);
        data.rows = data.rows.iter().map(view).collect();
        data.features = jump.map_or(data.features.clone(), |jump| vec![FEATURES[jump].to_owned()]);
        let model = Model::fit(&data, recipe)?;
        let share =
            |row| model.classes()[model.predict(&view(row))].parse().map_or(0.0, |kib| case.share(kib));
        means.push(case.rows.iter().map(share).sum::<f64>() / case.rows.len() as f64);
    }
    Ok((means.iter().sum::<f64>() / means.len() as f64, means.into_iter().fold(1.0, f64::min)))
}

pub fn offline(_: &Args) -> Result<String> {
    let cases = recording::cases(&[Table::read(crate::train::recordings())?])?;
    let mut text =
        "| First guess from | Mean share of the best rate | Worst case |\n|---|--:|--:|\n".to_owned();
    for (name, algorithm) in [
        ("decision tree", Algorithm::DecisionTree),
        ("three-layer network", Algorithm::Mlp),
        ("one threshold on the mean jump", Algorithm::Threshold),
    ] {
        let (mean, worst) =
            held_out(&cases, &Recipe { max_leaves: recording::MOST_LEAVES, ..Recipe::new(algorithm) })?;
        text += &format!("| {name} | {mean:.2} | {worst:.2} |\n");
    }
    let untuned = || cases.iter().map(|case| case.share(DEFAULT.0));
    text += &format!(
        "| none: always 128 KiB | {:.2} | {:.2} |\n",
        untuned().sum::<f64>() / cases.len() as f64,
        untuned().fold(1.0, f64::min)
    );
    Ok(format!(
        "{text}\nReplayed from the {} recorded cases, with each workload left out of training in turn.",
        cases.len()
    ))
}

pub fn in_the_loop(args: &Args) -> Result<String> {
    let cases = [(READRANDOM, "yes"), (READREVERSE, "yes"), (Workload::Lmdb, "no"), (MAPPED_RECORDS, "no")];
    let rows = each_case(Profile::Capped, &cases, |bed, &(workload, seen)| {
        let without = Arm::tuned(&args.trimtab.canonicalize()?, DEFAULT, &["--model", "none"]);
        let measured = paired(bed, workload, CAPPED_S, PAIRS, [&without, &tuned(args, DEFAULT)?])?;
        Ok(format!(
            "| {} | {seen} | {:.0} | {:.0} | {} |\n",
            workload.name(),
            measured.baseline,
            measured.tuned,
            measured.ratio
        ))
    })?;
    let header =
        "| Work | In training | Without the model, ops/s | With it | Ratio |\n|---|---|--:|--:|---|\n";
    Ok(format!("{header}{}\nMeasured: capped disk, {PAIRS} pairs of {CAPPED_S} s.", rows.concat()))
}
