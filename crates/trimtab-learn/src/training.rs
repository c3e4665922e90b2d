//! From a dataset to a ranking of classifiers, the best model, and a report.

use std::fmt;

use serde::Serialize;

use crate::cross_validation::Validation;
use crate::describe::{Evaluation, printable};
use crate::{Algorithm, Dataset, FOLDS, Model, Recipe, TrainError, assign_folds, report};

#[derive(Clone, Debug)]
pub struct Options {
    /// The classifiers to compare. On a tie, the earlier one wins.
    pub algorithms: Vec<Algorithm>,
    /// What they share; its own algorithm is ignored.
    pub recipe: Recipe,
}

impl Default for Options {
    fn default() -> Self {
        Options { algorithms: Algorithm::ALL.to_vec(), recipe: Recipe::new(Algorithm::DecisionTree) }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Ranked {
    pub name: Algorithm,
    pub accuracy: f64,
}

/// A classifier that cannot take this dataset.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub name: Algorithm,
    pub reason: String,
}

/// Prints, and serialises, as the result of the `train` command.
#[derive(Clone, Debug, Serialize)]
pub struct Training {
    /// The most accurate first.
    pub classifiers: Vec<Ranked>,
    pub skipped: Vec<Skipped>,
    pub best: Algorithm,
    /// The accuracy of always naming the commonest class.
    pub majority_accuracy: f64,
    #[serde(flatten)]
    pub evaluation: Evaluation,
    /// The best classifier, fitted to all rows.
    #[serde(skip)]
    pub model: Model,
    #[serde(skip)]
    pub(crate) recipe: Recipe,
}

/// Cross-validates every classifier on the same folds, and fits the best to all rows.
/// `starting` is told of each classifier, and of the best once more.
pub fn train(
    data: &Dataset,
    options: &Options,
    starting: &dyn Fn(Algorithm),
) -> Result<Training, TrainError> {
    assign_folds(data, FOLDS, options.recipe.seed)?;
    let mut counts = vec![0; data.classes.len()];
    data.labels.iter().for_each(|&label| counts[label] += 1);
    if let Some(only) = counts.iter().position(|&count| count == data.rows.len()) {
        let cause =
            format!("every row has the label {:?}, so there is nothing to tell apart", data.classes[only]);
        return Err(TrainError::Data(cause));
    }
    let recipe = |algorithm: Algorithm| Recipe { algorithm, ..options.recipe.clone() };
    let (mut classifiers, mut skipped) = (Vec::new(), Vec::new());
    let mut leader: Option<(Algorithm, Validation)> = None;
    for (at, &name) in options.algorithms.iter().enumerate() {
        if options.algorithms[..at].contains(&name) {
            continue;
        }
        starting(name);
        match Validation::run(data, &recipe(name), FOLDS) {
            Ok(validation) => {
                let accuracy = validation.score.accuracy;
                classifiers.push(Ranked { name, accuracy });
                if leader.as_ref().is_none_or(|(_, best)| accuracy > best.score.accuracy) {
                    leader = Some((name, validation));
                }
            }
            Err(error) => skipped.push(Skipped { name, reason: error.to_string() }),
        }
    }
    classifiers.sort_by(|a, b| b.accuracy.total_cmp(&a.accuracy));
    let Some((best, validation)) = leader else {
        return Err(TrainError::Recipe(
            skipped.pop().map_or("no classifier was chosen".to_owned(), |last| last.reason),
        ));
    };
    starting(best);
    let model = Model::fit_scored(data, &recipe(best), validation)?;
    Ok(Training {
        classifiers,
        skipped,
        best,
        majority_accuracy: counts.into_iter().max().unwrap_or(0) as f64 / data.rows.len() as f64,
        evaluation: Evaluation::of(&model),
        model,
        recipe: recipe(best),
    })
}

impl Training {
    /// A self-contained HTML page. `data` is what was trained on.
    pub fn report(&self, data: &Dataset, title: &str) -> Result<String, TrainError> {
        report::page(self, data, title)
    }
}

impl fmt::Display for Training {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<20}{:>9}", "Classifier", "Accuracy")?;
        for Ranked { name, accuracy } in &self.classifiers {
            writeln!(f, "{name:<20}{:>8.1}%", 100.0 * accuracy)?;
        }
        writeln!(f, "{:<20}{:>8.1}%", "(commonest class)", 100.0 * self.majority_accuracy)?;
        for Skipped { name, reason } in &self.skipped {
            writeln!(f, "Skipped {name}: {}", printable(reason))?;
        }
        write!(f, "\nBest: {}\n{}", self.best, self.evaluation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::blobs;

    #[test]
    fn awkward_tables_give_models_that_load() {
        let constant = Dataset { rows: vec![vec![3.0, 0.0]; 12], ..blobs(12, 2, 2, 1) };
        let mut extreme = blobs(12, 2, 3, 1);
        extreme.rows[..3].clone_from_slice(&[vec![1e100, 1e-300], vec![-1e100, 5e-324], vec![0.0, -0.0]]);
        let lone_class = Dataset { labels: [vec![0; 11], vec![2]].concat(), ..blobs(12, 1, 3, 1) };
        for data in [blobs(2, 3, 2, 1), constant, extreme, lone_class] {
            for &algorithm in Algorithm::ALL {
                let options = Options { algorithms: vec![algorithm], ..Options::default() };
                let training = train(&data, &options, &|_| ()).unwrap();
                let loaded = Model::from_bytes(&training.model.to_bytes().unwrap());
                assert_eq!(loaded.unwrap(), training.model, "{algorithm}");
            }
            assert!(
                !train(&data, &Options::default(), &|_| ())
                    .unwrap()
                    .report(&data, "")
                    .unwrap()
                    .contains("NaN")
            );
        }
    }

    #[test]
    fn a_classifier_that_cannot_take_the_table_is_skipped() {
        let options =
            Options { algorithms: vec![Algorithm::Qda, Algorithm::NaiveBayes], ..Options::default() };
        let training = train(&blobs(24, 300, 12, 1), &options, &|_| ()).unwrap();
        assert_eq!((training.skipped[0].name, training.best), (Algorithm::Qda, Algorithm::NaiveBayes));
    }
}
