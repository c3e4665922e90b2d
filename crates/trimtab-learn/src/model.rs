//! A trained classifier with everything needed to use it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::classifiers::Classifier;
use crate::cross_validation::Validation;
use crate::error::{Checked, ensure};
use crate::matrix::Samples;
use crate::transform::{self, Transform};
use crate::{
    Algorithm, Dataset, FOLDS, Influence, MAX_CLASSES, MAX_FEATURES, ModelError, Recipe, Scaler, Score,
    TrainError, envelope, importance,
};

/// Deserialising validates every index and dimension, also inside another payload, so `predict`
/// cannot panic or loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Parts")]
pub struct Model(pub(crate) Parts);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parts {
    pub algorithm: Algorithm,
    pub features: Vec<String>,
    pub classes: Vec<String>,
    pub transform: Transform,
    pub classifier: Classifier,
    pub score: Option<Score>,
    /// One per feature, or none.
    pub influence: Vec<Influence>,
}

impl TryFrom<Parts> for Model {
    type Error = &'static str;

    fn try_from(parts: Parts) -> Result<Self, Self::Error> {
        parts.check().map(|()| Model(parts))
    }
}

impl Parts {
    fn check(&self) -> Checked {
        let (features, classes) = (self.features.len(), self.classes.len());
        ensure((1..=MAX_FEATURES).contains(&features), "it has no features, or too many")?;
        ensure((1..=MAX_CLASSES).contains(&classes), "it has no classes, or too many")?;
        ensure([0, features].contains(&self.influence.len()), "the importances do not match the features")?;
        self.score.as_ref().map_or(Ok(()), |score| score.check(classes))?;
        self.transform.check(features)?;
        self.classifier.check(self.transform.output_width(), classes)
    }
}

impl Model {
    /// This payload's kind in the [`envelope`].
    pub const KIND: &str = "classifier";

    /// Fits to all rows, and records no score.
    pub fn fit(data: &Dataset, recipe: &Recipe) -> Result<Model, TrainError> {
        data.check()?;
        Model::fit_rows(data, &(0..data.rows.len()).collect::<Vec<_>>(), recipe)
    }

    /// Fits to all rows, and records the cross-validated score and each feature's influence.
    pub fn train(data: &Dataset, recipe: &Recipe) -> Result<Model, TrainError> {
        Model::fit_scored(data, recipe, Validation::run(data, recipe, FOLDS)?)
    }

    pub(crate) fn fit_scored(
        data: &Dataset,
        recipe: &Recipe,
        validation: Validation,
    ) -> Result<Model, TrainError> {
        let Model(parts) = Model::fit(data, recipe)?;
        let influence = importance::measure(data, &validation.folds, recipe.seed);
        Ok(Model(Parts { score: Some(validation.score), influence, ..parts }))
    }

    /// Fits to some rows of a checked dataset. The transform sees no others, so nothing leaks into a fold.
    pub(crate) fn fit_rows(data: &Dataset, indices: &[usize], recipe: &Recipe) -> Result<Model, TrainError> {
        let rows: Vec<&[f64]> = indices.iter().map(|&row| data.rows[row].as_slice()).collect();
        let mut transform = Transform { scaler: Scaler::fit(&rows), selection: None, pca: None };
        let labels = indices.iter().map(|&row| data.labels[row]).collect();
        let mut samples = Samples { rows: transform.apply_all(&rows), labels, classes: data.classes.len() };
        if let Some(name) = &recipe.only_feature {
            let feature = data.features.iter().position(|feature| feature.eq_ignore_ascii_case(name));
            let feature =
                feature.ok_or_else(|| TrainError::Recipe(format!("there is no feature {name:?}")))?;
            transform.selection = Some(vec![feature]);
        } else if let Some(count) = recipe.select {
            transform.selection = Some(transform::select(&samples, at_most(count, &samples, "features")?));
        }
        if transform.selection.is_some() {
            samples.rows = transform.apply_all(&rows);
        }
        if let Some(count) = recipe.pca {
            let count = at_most(count, &samples, "principal components")?;
            transform.pca = Some(transform::principal_axes(&samples.rows, count));
            samples.rows = transform.apply_all(&rows);
        }
        Ok(Model(Parts {
            algorithm: recipe.algorithm,
            features: data.features.clone(),
            classes: data.classes.clone(),
            transform,
            classifier: Classifier::fit(&samples, recipe)?,
            score: None,
            influence: Vec::new(),
        }))
    }

    /// The position in [`Model::classes`] for one value per feature, in the order of [`Model::features`].
    /// A value that is absent or NaN counts as that feature's mean in training.
    pub fn predict(&self, row: &[f64]) -> usize {
        self.0.classifier.predict(&self.0.transform.apply(row), self.0.classes.len())
    }

    /// The share of rows that the model gets right. `data` has the model's features and classes.
    pub fn accuracy_on(&self, data: &Dataset) -> f64 {
        let right =
            data.rows.iter().zip(&data.labels).filter(|(row, label)| self.predict(row) == **label).count();
        right as f64 / data.rows.len().max(1) as f64
    }

    /// Where each of the model's features stands in `available`, or which are missing from it.
    pub fn check_features(&self, available: &[impl AsRef<str>]) -> Result<Vec<usize>, ModelError> {
        let find =
            |name: &String| available.iter().position(|other| other.as_ref().eq_ignore_ascii_case(name));
        self.features().iter().map(find).collect::<Option<_>>().ok_or_else(|| ModelError::MissingFeatures {
            missing: self.features().iter().filter(|name| find(name).is_none()).cloned().collect(),
            available: available.iter().map(|name| name.as_ref().to_owned()).collect(),
        })
    }

    pub fn algorithm(&self) -> Algorithm {
        self.0.algorithm
    }

    pub fn features(&self) -> &[String] {
        &self.0.features
    }

    pub fn classes(&self) -> &[String] {
        &self.0.classes
    }

    pub fn scaler(&self) -> &Scaler {
        &self.0.transform.scaler
    }

    pub fn score(&self) -> Option<&Score> {
        self.0.score.as_ref()
    }

    /// One per feature, or none if the model was not scored.
    pub fn influence(&self) -> &[Influence] {
        &self.0.influence
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, ModelError> {
        envelope::seal(Model::KIND, self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Model, ModelError> {
        envelope::open(Model::KIND, bytes)
    }

    /// Reads a model without asking who signed it.
    pub fn load(path: impl AsRef<Path>) -> Result<Model, ModelError> {
        let path = path.as_ref();
        Model::from_bytes(&envelope::read(path)?).map_err(|error| error.in_file(path))
    }

    /// Replaces the file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), ModelError> {
        envelope::write(path.as_ref(), &self.to_bytes()?)
    }
}

fn at_most(count: usize, samples: &Samples, what: &str) -> Result<usize, TrainError> {
    match samples.width() {
        width if (1..=width).contains(&count) => Ok(count),
        width => Err(TrainError::Recipe(format!("cannot keep {count} {what}; choose from 1 to {width}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::blobs;

    #[test]
    fn every_classifier_learns_and_is_the_same_after_loading() {
        let (data, unseen) = (blobs(150, 5, 3, 1), blobs(300, 5, 3, 2));
        for &algorithm in Algorithm::ALL {
            for (select, pca) in [(None, None), (Some(4), Some(3))] {
                let model = Model::fit(&data, &Recipe { select, pca, ..Recipe::new(algorithm) }).unwrap();
                assert!(model.accuracy_on(&unseen) > 0.85, "{algorithm}: {}", model.accuracy_on(&unseen));
                assert_eq!(Model::from_bytes(&model.to_bytes().unwrap()).unwrap(), model, "{algorithm}");
            }
        }
    }

    #[test]
    fn features_are_found_by_name_and_missing_ones_are_listed() {
        let model = Model::fit(&blobs(30, 2, 2, 1), &Recipe::threshold("f1")).unwrap();
        assert_eq!(model.check_features(&["x", "f1", "f0"]).unwrap(), [2, 1]);
        assert!(model.check_features(&["f0"]).unwrap_err().to_string().contains("not available: f1"));
    }
}
