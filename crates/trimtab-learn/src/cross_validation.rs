//! Scoring a recipe on rows that it was not fitted to.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::error::{Checked, ensure};
use crate::matrix::draw;
use crate::{Dataset, Model, Recipe, TrainError, parallel};

pub const FOLDS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    /// Every fold has its share of each class.
    Stratified,
    /// A group's rows are held out together.
    ByGroup,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The share of rows that were classified rightly while held out.
    pub accuracy: f64,
    pub rows: usize,
    pub folds: usize,
    pub split: Split,
    /// Counts of rows, as `confusion[actual][predicted]`.
    pub confusion: Vec<Vec<usize>>,
}

impl Score {
    /// The actual class, the predicted class and the count of each kind of mistake, the commonest first.
    pub(crate) fn mistakes(&self) -> Vec<(usize, usize, usize)> {
        let mut mistakes = Vec::new();
        for (actual, row) in self.confusion.iter().enumerate() {
            mistakes.extend(row.iter().enumerate().map(|(predicted, &count)| (actual, predicted, count)));
        }
        mistakes.retain(|&(actual, predicted, count)| actual != predicted && count > 0);
        mistakes.sort_by_key(|&(_, _, count)| Reverse(count));
        mistakes
    }

    pub(crate) fn check(&self, classes: usize) -> Checked {
        let square = self.confusion.len() == classes && self.confusion.iter().all(|row| row.len() == classes);
        let total = self.confusion.iter().flatten().try_fold(0usize, |sum, &count| sum.checked_add(count));
        ensure(
            square && total == Some(self.rows),
            "the confusion matrix does not match the classes and rows",
        )?;
        ensure((0.0..=1.0).contains(&self.accuracy), "the accuracy is not between 0 and 1")
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Score { accuracy, rows, folds, split, .. } = self;
        write!(
            f,
            "{:.1}%, measured on {rows} rows by {folds}-fold cross-validation ({split})",
            100.0 * accuracy
        )
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Split::Stratified => "stratified",
            Split::ByGroup => "by group",
        })
    }
}

/// Each row's fold: by group if the rows have groups, and stratified otherwise. With few rows or
/// groups there are fewer folds; none is empty.
pub fn assign_folds(data: &Dataset, folds: usize, seed: u64) -> Result<Vec<usize>, TrainError> {
    data.check()?;
    let mut rng = Rng::with_seed(seed);
    let folds = folds.clamp(1, data.rows.len());
    let mut fold_of = vec![0; data.rows.len()];
    if let Some(groups) = &data.groups {
        let mut members: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        groups.iter().enumerate().for_each(|(row, group)| members.entry(group).or_default().push(row));
        let mut members: Vec<Vec<usize>> = members.into_values().collect();
        rng.shuffle(&mut members);
        members.sort_by_key(|rows| Reverse(rows.len()));
        // Each group joins the fold with least of its class, so that no fold takes a whole class away.
        let mut counts = vec![vec![0usize; data.classes.len()]; folds];
        let mut sizes = vec![0; folds];
        for rows in members {
            let crowding = |&fold: &usize| (sizes[fold] > 0, counts[fold][data.labels[rows[0]]], sizes[fold]);
            let fold = (0..folds).min_by_key(crowding).unwrap_or_default();
            sizes[fold] += rows.len();
            for row in rows {
                fold_of[row] = fold;
                counts[fold][data.labels[row]] += 1;
            }
        }
    } else {
        let mut order = draw(data.rows.len(), usize::MAX, &mut rng);
        order.sort_by_key(|&row| data.labels[row]);
        order.into_iter().enumerate().for_each(|(turn, row)| fold_of[row] = turn % folds);
    }
    if fold_of.iter().all(|&fold| fold == 0) {
        let unit = if data.groups.is_some() { "groups" } else { "rows" };
        return Err(TrainError::Data(format!("cross-validation needs at least 2 {unit}")));
    }
    Ok(fold_of)
}

/// Holds each fold out in turn. Recipes with the same seed meet the same folds.
pub fn cross_validate(data: &Dataset, recipe: &Recipe, folds: usize) -> Result<Score, TrainError> {
    Ok(Validation::run(data, recipe, folds)?.score)
}

/// A cross-validation with its models, on which importance can be measured without fitting them again.
pub(crate) struct Validation {
    pub score: Score,
    pub folds: Vec<Fold>,
}

pub(crate) struct Fold {
    pub held_out: Vec<usize>,
    pub model: Model,
    predicted: Vec<usize>,
}

impl Validation {
    pub fn run(data: &Dataset, recipe: &Recipe, folds: usize) -> Result<Self, TrainError> {
        let fold_of = assign_folds(data, folds, recipe.seed)?;
        let (rows, count) = (fold_of.len(), fold_of.iter().max().map_or(0, |last| last + 1));
        let folds = parallel::map(count, &|fold| -> Result<Fold, TrainError> {
            let (held_out, kept): (Vec<usize>, Vec<usize>) = (0..rows).partition(|&row| fold_of[row] == fold);
            let model = Model::fit_rows(data, &kept, recipe)?;
            let predicted = held_out.iter().map(|&row| model.predict(&data.rows[row])).collect();
            Ok(Fold { held_out, model, predicted })
        });
        let folds = folds.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut confusion = vec![vec![0; data.classes.len()]; data.classes.len()];
        for (&row, &predicted) in folds.iter().flat_map(|fold| fold.held_out.iter().zip(&fold.predicted)) {
            confusion[data.labels[row]][predicted] += 1;
        }
        let right: usize = confusion.iter().enumerate().map(|(class, row)| row[class]).sum();
        let split = if data.groups.is_some() { Split::ByGroup } else { Split::Stratified };
        Ok(Validation {
            score: Score { accuracy: right as f64 / rows as f64, rows, folds: count, split, confusion },
            folds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Algorithm;
    use crate::samples::blobs;

    #[test]
    fn stratified_folds_share_every_class_evenly() {
        let data = blobs(90, 3, 3, 1);
        let mut counts = [[0; 3]; 10];
        assign_folds(&data, 10, 7)
            .unwrap()
            .iter()
            .zip(&data.labels)
            .for_each(|(&fold, &class)| counts[fold][class] += 1);
        assert_eq!(counts, [[3; 3]; 10]);
    }

    #[test]
    fn groups_keep_near_copies_from_flattering_a_model() {
        let mut rng = Rng::with_seed(3);
        let originals = Dataset { labels: (0..100).map(|_| rng.usize(..2)).collect(), ..blobs(100, 4, 2, 1) };
        let mut data = originals.subset(&(0..500).map(|row| row / 5).collect::<Vec<_>>());
        let recipe = Recipe::new(Algorithm::DecisionTree);
        assert!(cross_validate(&data, &recipe, 10).unwrap().accuracy > 0.95);
        data.groups = Some((0..500).map(|row| (row / 5).to_string()).collect());
        let score = cross_validate(&data, &recipe, 10).unwrap();
        assert!(score.accuracy < 0.7 && score.split == Split::ByGroup, "{score:?}");
    }
}
