//! The published method's training data (Imes, Hofmeyr and Hoffmann, ICPP 2018): every row of a workload is
//! labelled with the setting at which that workload retires the most instructions per joule.

use serde::Serialize;

use super::{Point, SettingClassifier, Sweep, Workload, compare, describe};
use crate::{Algorithm, Dataset, FOLDS, Model, Recipe, TrainError, assign_folds, parallel};

/// Predictions that are followed from race, to see where a classifier leads.
const STEPS: usize = 20;

#[derive(Debug)]
pub struct Labelled<'a> {
    pub data: Dataset,
    sweep: &'a Sweep,
    /// The knob values of each class.
    settings: Vec<Vec<f64>>,
    /// The workload of each row.
    owners: Vec<&'a Workload>,
}

/// How a classifier does on groups that it was not fitted to.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ranked {
    pub name: Algorithm,
    pub accuracy: f64,
    /// Energy against race when its predictions are followed: the mean over workloads, and the worst.
    pub energy_ratio: f64,
    pub worst_energy_ratio: f64,
}

impl<'a> Labelled<'a> {
    /// Rows that lack a counter are left out. Without `instructions`, the best setting is that of least energy.
    pub fn new(sweep: &'a Sweep) -> Result<Self, TrainError> {
        if sweep.counters.is_empty() || !sweep.has_energy() {
            let lacking = if sweep.has_energy() { "counters" } else { "energy_j" };
            return Err(TrainError::Data(format!("the sweep has no {lacking} to train a classifier on")));
        }
        let best: Vec<(&Workload, &Point)> = sweep
            .workloads
            .iter()
            .filter_map(|workload| Some((workload, most_efficient(workload)?)))
            .collect();
        let mut settings: Vec<Vec<f64>> = best.iter().map(|(_, point)| point.values.clone()).collect();
        settings.sort_by(|left, right| compare(left, right));
        settings.dedup();
        let classes = settings.iter().map(|values| describe(&sweep.knobs, values)).collect();
        let mut data = Dataset { features: sweep.counters.clone(), classes, ..Dataset::default() };
        let mut owners = Vec::new();
        for (workload, best) in best {
            let label = settings.partition_point(|values| compare(values, &best.values).is_lt());
            for row in workload.points.iter().filter_map(|point| point.counters.iter().copied().collect()) {
                data.rows.push(row);
                data.labels.push(label);
                owners.push(workload);
            }
        }
        data.groups = Some(owners.iter().map(|workload| workload.group.clone()).collect());
        data.check()?;
        Ok(Labelled { data, sweep, settings, owners })
    }

    /// The published pipeline: scale, rotate onto the principal components, classify.
    pub fn recipe(&self, algorithm: Algorithm) -> Recipe {
        Recipe { pca: Some(self.data.features.len()), ..Recipe::new(algorithm) }
    }

    /// Ties a model that was fitted to [`Self::data`] to the settings that its classes stand for.
    pub fn classifier(&self, model: Model) -> SettingClassifier {
        SettingClassifier { model, settings: self.settings.clone() }
    }

    /// Cross-validates by group.
    pub fn rank(&self, recipe: &Recipe) -> Result<Ranked, TrainError> {
        let fold_of = assign_folds(&self.data, FOLDS, recipe.seed)?;
        let folds = fold_of.iter().max().map_or(0, |last| last + 1);
        let race = self.sweep.race();
        let outcomes = parallel::map(folds, &|fold| -> Result<(usize, Vec<f64>), TrainError> {
            let (held_out, kept): (Vec<usize>, Vec<usize>) =
                (0..fold_of.len()).partition(|&row| fold_of[row] == fold);
            let model = Model::fit_rows(&self.data, &kept, recipe)?;
            let is_right = |&&row: &&usize| model.predict(&self.data.rows[row]) == self.data.labels[row];
            let mut workloads: Vec<&Workload> = held_out.iter().map(|&row| self.owners[row]).collect();
            workloads.dedup_by_key(|workload| &workload.name);
            let ratios = workloads.iter().filter_map(|workload| self.follow(&model, workload, &race));
            Ok((held_out.iter().filter(is_right).count(), ratios.collect()))
        });
        let (right, ratios): (Vec<usize>, Vec<Vec<f64>>) = outcomes.into_iter().collect::<Result<_, _>>()?;
        let ratios = ratios.concat();
        if ratios.is_empty() {
            let race = describe(&self.sweep.knobs, &race);
            return Err(TrainError::Data(format!(
                "no workload has counters, and an energy at race ({race})"
            )));
        }
        Ok(Ranked {
            name: recipe.algorithm,
            accuracy: right.iter().sum::<usize>() as f64 / fold_of.len() as f64,
            energy_ratio: ratios.iter().sum::<f64>() / ratios.len() as f64,
            worst_energy_ratio: ratios.iter().copied().fold(0.0, f64::max),
        })
    }

    /// Starts at race and spends an equal time at each predicted setting. Gives energy against race.
    fn follow(&self, model: &Model, workload: &Workload, race: &[f64]) -> Option<f64> {
        let mut point = workload.at(race)?;
        let at_race = point.energy_j?;
        let (mut work, mut joules) = (0.0, 0.0);
        for _ in 0..STEPS {
            let row: Vec<f64> = point.counters.iter().map(|rate| rate.unwrap_or(f64::NAN)).collect();
            let predicted = workload.at(&self.settings[model.predict(&row)]);
            point = predicted.filter(|next| next.energy_j.is_some()).unwrap_or(point);
            work += 1.0 / point.time_s;
            joules += point.energy_j? / point.time_s;
        }
        Some(joules / work / at_race)
    }
}

fn most_efficient(workload: &Workload) -> Option<&Point> {
    let metered = || workload.points.iter().filter(|point| point.energy_j.is_some());
    let counted = metered().all(|point| point.instructions.is_some());
    let efficiency =
        |point: &Point| point.instructions.filter(|_| counted).unwrap_or(1.0) / point.energy_j.unwrap_or(1.0);
    metered().max_by(|left, right| efficiency(left).total_cmp(&efficiency(right)))
}
