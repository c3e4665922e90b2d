//! A model in words: how it scored, what matters to it, and a tree's rules.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::classifiers::Classifier;
use crate::classifiers::tree::Node;
use crate::fixed::FixedModel;
use crate::{Algorithm, Influence, Model, ModelError, Score, envelope};

/// With more classes, the confusion matrix is too wide for a terminal.
const MATRIX_CLASSES: usize = 12;
const LISTED_MISTAKES: usize = 10;

/// How a model scored.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    pub features: Vec<String>,
    pub classes: Vec<String>,
    #[serde(flatten)]
    pub score: Option<Score>,
    /// The most important first.
    pub importance: Vec<Influence>,
}

impl Evaluation {
    pub fn of(model: &Model) -> Self {
        let mut importance = model.influence().to_vec();
        importance.sort_by(|a, b| b.importance.total_cmp(&a.importance));
        let (features, classes) = (model.features().to_vec(), model.classes().to_vec());
        Evaluation { features, classes, score: model.score().cloned(), importance }
    }

    fn confusion(&self, score: &Score, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.classes.iter().map(|name| printable(name)).collect();
        if names.len() > MATRIX_CLASSES {
            writeln!(f, "\nCommonest mistakes")?;
            return score.mistakes().iter().take(LISTED_MISTAKES).try_for_each(
                |&(actual, predicted, count)| {
                    writeln!(f, "{count:>7}  {} taken for {}", names[actual], names[predicted])
                },
            );
        }
        let (left, cell) = (widest(&names, "") + 3, score.rows.to_string().len() + 2);
        write!(f, "\nConfusion (rows: actual, columns: predicted)\n{:left$}", "")?;
        (1..=names.len()).try_for_each(|number| write!(f, "{number:>cell$}"))?;
        for (number, (name, row)) in (1..).zip(names.iter().zip(&score.confusion)) {
            write!(f, "\n{:left$}", format!("{number:>2} {name}"))?;
            row.iter().try_for_each(|count| write!(f, "{count:>cell$}"))?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.score {
            Some(score) => {
                writeln!(f, "Accuracy: {score}")?;
                self.confusion(score, f)?;
            }
            None => writeln!(f, "Accuracy: not measured\nClasses: {}", printable(&self.classes.join(", ")))?,
        }
        if self.importance.is_empty() {
            return writeln!(f, "Features: {}", printable(&self.features.join(", ")));
        }
        let names: Vec<String> =
            self.importance.iter().map(|influence| printable(&influence.feature)).collect();
        let left = widest(&names, "Feature");
        writeln!(f, "\n{:left$}  Permutation importance  Pearson correlation", "Feature")?;
        names.iter().zip(&self.importance).try_for_each(
            |(name, Influence { importance, correlation, class, .. })| {
                writeln!(
                    f,
                    "{name:left$}  {:>15.1} points  {correlation:+.2} with {}",
                    100.0 * importance,
                    printable(class)
                )
            },
        )
    }
}

/// What `model inspect` shows.
#[derive(Debug, Serialize)]
pub struct Inspection {
    pub kind: String,
    pub bytes: usize,
    #[serde(flatten)]
    pub classifier: Option<Description>,
}

#[derive(Debug, Serialize)]
pub struct Description {
    pub classifier: Algorithm,
    /// The features that reach PCA or the classifier, if not all do.
    pub selected: Option<Vec<String>>,
    pub principal_components: Option<usize>,
    /// The size in fixed point, if the model can run in the kernel.
    pub kernel_bytes: Option<usize>,
    #[serde(skip)]
    why_not_in_kernel: String,
    #[serde(flatten)]
    pub evaluation: Evaluation,
    /// A tree, as one rule per leaf.
    pub rules: Vec<String>,
}

impl Inspection {
    /// Describes a model of any kind, with the classifier that it is or that it holds under that name.
    pub fn of(bytes: &[u8]) -> Result<Self, ModelError> {
        #[derive(Deserialize)]
        struct Holder {
            classifier: Option<Model>,
        }
        let kind = envelope::kind_of(bytes)?;
        let model = if kind == Model::KIND {
            Some(Model::from_bytes(bytes)?)
        } else {
            envelope::open::<Holder>(kind, bytes)?.classifier
        };
        Ok(Inspection {
            kind: kind.to_owned(),
            bytes: bytes.len(),
            classifier: model.as_ref().map(Description::of),
        })
    }
}

impl Description {
    pub fn of(model: &Model) -> Self {
        let (transform, fixed) = (&model.0.transform, FixedModel::quantise(model));
        let names =
            |selection: &Vec<usize>| selection.iter().map(|&at| model.features()[at].clone()).collect();
        Description {
            classifier: model.algorithm(),
            selected: transform.selection.as_ref().map(names),
            principal_components: transform.pca.as_ref().map(|axes| axes.height()),
            kernel_bytes: fixed.as_ref().ok().map(FixedModel::used_bytes),
            why_not_in_kernel: fixed.err().map(|error| error.to_string()).unwrap_or_default(),
            evaluation: Evaluation::of(model),
            rules: rules(model),
        }
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Kind: {}\nSize: {} bytes", self.kind, self.bytes)?;
        self.classifier.iter().try_for_each(|description| description.fmt(f))
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Classifier: {}", self.classifier)?;
        self.selected
            .iter()
            .try_for_each(|names| writeln!(f, "Selected: {}", printable(&names.join(", "))))?;
        self.principal_components
            .iter()
            .try_for_each(|count| writeln!(f, "Principal components: {count}"))?;
        match self.kernel_bytes {
            Some(bytes) => writeln!(f, "In the kernel: {bytes} bytes")?,
            None => writeln!(f, "In the kernel: no, as {}", self.why_not_in_kernel)?,
        }
        self.evaluation.fmt(f)?;
        if !self.rules.is_empty() {
            writeln!(f, "\nRules")?;
        }
        self.rules.iter().try_for_each(|rule| writeln!(f, "{}", printable(rule)))
    }
}

/// The range of one input on the way to a leaf: above the first bound, and up to the second.
type Limits = (usize, [Option<f64>; 2]);

/// Thresholds are in the features' own units, and only a feature's tightest bounds are kept.
fn rules(model: &Model) -> Vec<String> {
    let Classifier::Tree(tree) = &model.0.classifier else { return Vec::new() };
    let condition = |&(input, bounds): &Limits| {
        let feature = model.0.transform.feature_of(input);
        let name = feature.map_or_else(|| format!("PC{}", input + 1), |at| clipped(&model.features()[at]));
        let value = |z: f64| significant(feature.map_or(z, |at| model.scaler().restore(at, z)), 8);
        match bounds.map(|bound| bound.map(value)) {
            [Some(low), Some(high)] => format!("{low} < {name} <= {high}"),
            [Some(low), None] => format!("{name} > {low}"),
            [None, high] => format!("{name} <= {}", high.unwrap_or_default()),
        }
    };
    let (mut rules, mut pending) = (Vec::new(), vec![(0, Vec::<Limits>::new())]);
    while let Some((node, limits)) = pending.pop() {
        match tree.0[node] {
            Node::Leaf(class) if limits.is_empty() => {
                rules.push(format!("always {}", clipped(&model.classes()[class])))
            }
            Node::Leaf(class) => {
                let conditions: Vec<String> = limits.iter().map(condition).collect();
                rules.push(format!(
                    "if {} then {}",
                    conditions.join(" and "),
                    clipped(&model.classes()[class])
                ));
            }
            Node::Split(input, threshold, left) => {
                pending.extend([(left + 1, 0), (left, 1)].map(|(child, side)| {
                    let mut limits = limits.clone();
                    let at = limits.iter().position(|limit| limit.0 == input).unwrap_or_else(|| {
                        limits.push((input, [None; 2]));
                        limits.len() - 1
                    });
                    limits[at].1[side] = Some(threshold);
                    (child, limits)
                }))
            }
        }
    }
    rules
}

/// A number to so many significant digits, with an exponent only where that is shorter.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// A name that is repeated in many places, cut short.
pub(crate) fn clipped(name: &str) -> String {
    name.chars().take(80).collect()
}

/// Users' text without the control characters that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn widest(names: &[String], heading: &str) -> usize {
    names.iter().map(|name| name.chars().count().min(80)).fold(heading.len(), usize::max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::blobs;
    use crate::{Dataset, Recipe};

    #[test]
    fn rules_are_in_the_features_own_units() {
        let rows = [10.0, 20.0, 30.0, 40.0].map(|value| vec![value]).to_vec();
        let data = Dataset { rows, labels: vec![0, 1, 1, 0], ..blobs(4, 1, 2, 1) };
        let model = Model::fit(&data, &Recipe::new(Algorithm::DecisionTree)).unwrap();
        assert_eq!(rules(&model), ["if f0 <= 15 then c0", "if 15 < f0 <= 35 then c1", "if f0 > 35 then c0"]);
    }

    #[test]
    fn a_classifier_inside_another_kind_is_described() {
        let model = Model::fit(&blobs(20, 2, 2, 1), &Recipe::threshold("f0")).unwrap();
        let bytes = envelope::seal("sweep", &serde_json::json!({ "knobs": 2, "classifier": model })).unwrap();
        assert_eq!(Inspection::of(&bytes).unwrap().classifier.unwrap().rules.len(), 2);
    }
}
