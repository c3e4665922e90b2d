//! What models make of the recorded rows.

use std::collections::BTreeSet;

use anyhow::Result;
use trimtab_host::storage::Engine;
use trimtab_learn::fixed::{FixedModel, agreement, training_steps};
use trimtab_learn::table::Table;
use trimtab_learn::{Algorithm, Dataset, FOLDS, Model, Recipe, Roles, Scaler, assign_folds, cross_validate};
use trimtab_runtime::raw;
use trimtab_runtime::recording::{FEATURES, MOST_LEAVES};

use super::line;
use crate::bench::stats::median;

const STEPS: usize = 20_000;

pub struct Recorded {
    by_run: Dataset,
    by_disk: Dataset,
    /// By run, with only the features that the live tuner has.
    without_writes: Dataset,
}

/// As `trimtab train` makes them from raw files.
fn recipes() -> [(&'static str, Recipe); 2] {
    [
        ("tree", Recipe { max_leaves: MOST_LEAVES, ..Recipe::new(Algorithm::DecisionTree) }),
        ("network", Recipe::new(Algorithm::Mlp)),
    ]
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

impl Recorded {
    pub fn new(table: Table) -> Result<Self> {
        let grouped = |group: &str, ignored: &[&str]| {
            let ignore = ignored.iter().map(|name| name.to_string()).collect();
            let roles = Roles { label: "workload".into(), group: Some(group.into()), ignore };
            Dataset::from_tables(std::slice::from_ref(&table), &roles)
        };
        let mut not_live = raw::feature_names();
        not_live.retain(|name| !FEATURES.contains(name));
        not_live.push("disk");
        Ok(Recorded {
            by_run: grouped("run", &["disk"])?,
            by_disk: grouped("disk", &["run"])?,
            without_writes: grouped("run", &not_live)?,
        })
    }

    pub fn accuracy(&self) -> Result<String> {
        let count = |data: &Dataset| data.groups.iter().flatten().collect::<BTreeSet<_>>().len();
        let (runs, disks) = (count(&self.by_run), count(&self.by_disk));
        let mut text = line("Recorded rows", format!("{} from {runs} runs", self.by_run.rows.len()), None);
        for (name, recipe) in recipes() {
            let share = cross_validate(&self.by_run, &recipe, FOLDS)?.accuracy;
            text +=
                &line(&format!("10-fold accuracy, {name}"), percent(share), Some((">= 97%", share >= 0.97)));
            let share = cross_validate(&self.by_disk, &recipe, disks)?.accuracy;
            text += &line(&format!("Each of {disks} disk profiles left out, {name}"), percent(share), None);
            let share = cross_validate(&self.without_writes, &recipe, FOLDS)?.accuracy;
            text += &line(&format!("10-fold accuracy without write features, {name}"), percent(share), None);
        }
        let share = cross_validate(&self.by_run, &Recipe::threshold("mean_jump"), FOLDS)?.accuracy;
        Ok(text + &line("10-fold accuracy, one threshold on `mean_jump`", percent(share), None))
    }

    pub fn fixed_point(&self) -> Result<String> {
        let (mut text, rows) = (String::new(), &self.by_run.rows);
        for (name, recipe) in recipes() {
            let model = Model::fit(&self.by_run, &recipe)?;
            let (same, fixed) = (agreement(&model, rows)?, FixedModel::quantise(&model)?);
            let what = format!("Same class in fixed and floating point, {name}");
            text += &line(&what, percent(same), Some((">= 99.5%", same >= 0.995)));
            let bytes = fixed.used_bytes();
            text +=
                &line(&format!("Size, {name}"), format!("{bytes} bytes"), Some(("<= 4 KiB", bytes <= 4096)));
            let mut engine = Engine::new(fixed.words())?;
            let time =
                |row: &Vec<f64>| Ok(engine.time_inference(&fixed.encode(row), 1000)?.as_nanos() as f64);
            let ns = median(&rows.iter().map(time).collect::<Result<Vec<_>>>()?);
            text += &line(
                &format!("Inference in eBPF, {name}"),
                format!("{ns:.0} ns"),
                Some(("<= 2 µs", ns <= 2e3)),
            );
        }
        Ok(text)
    }

    /// On the folds that user-space training meets. The kernel takes every step and makes every prediction.
    pub fn kernel_training(&self) -> Result<String> {
        let (data, recipe) = (&self.by_run, Recipe::new(Algorithm::Mlp));
        let fold_of = assign_folds(data, FOLDS, recipe.seed)?;
        let (mut engine, mut right) = (Engine::new(&[0; 1024])?, 0);
        for fold in 0..FOLDS {
            let (held_out, kept): (Vec<usize>, Vec<usize>) =
                (0..fold_of.len()).partition(|row| fold_of[*row] == fold);
            let training = data.subset(&kept);
            let random =
                FixedModel::untrained(&Scaler::fit(&training.rows), data.classes.len(), recipe.seed)?;
            engine.swap(random.words())?;
            for (row, rate) in training_steps(&training, STEPS, recipe.seed) {
                engine.learn(&random.encode(&training.rows[row]), training.labels[row] as u32, rate)?;
            }
            for row in held_out {
                right += usize::from(
                    engine.predict(&random.encode(&data.rows[row]))? as usize == data.labels[row],
                );
            }
        }
        let (kernel, user) =
            (right as f64 / fold_of.len() as f64, cross_validate(data, &recipe, FOLDS)?.accuracy);
        let found = format!("{}; in user space {}", percent(kernel), percent(user));
        let what = format!("10-fold accuracy after {STEPS} steps in eBPF from random weights");
        Ok(line(&what, found, Some(("within 3 points", kernel >= user - 0.03))))
    }
}
