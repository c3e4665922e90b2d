//! Tables, classifiers, fixed point and model files. Internal to trimtab.
//!
//! A [`table::Table`] becomes a [`Dataset`], a [`Recipe`] turns that into a [`Model`], and the
//! [`envelope`] stores it. All randomness is seeded, so the same input gives the same bytes.
#![forbid(unsafe_code)]

pub mod classifiers;
mod cross_validation;
mod dataset;
mod describe;
pub mod envelope;
mod error;
mod files;
pub mod fixed;
#[cfg(test)]
mod fuzz;
mod importance;
mod linalg;
mod matrix;
mod model;
mod parallel;
mod recipe;
mod report;
#[cfg(test)]
mod samples;
pub mod signing;
pub mod sweep;
pub mod table;
mod training;
mod transform;

pub use cross_validation::{FOLDS, Score, Split, assign_folds, cross_validate};
pub use dataset::{Dataset, MAX_CLASSES, MAX_FEATURES, Roles};
pub use describe::{Description, Evaluation, Inspection, printable};
pub use error::{ModelError, TrainError};
pub use files::write_atomically;
pub use importance::Influence;
pub use model::Model;
pub use recipe::{Activation, Algorithm, Recipe};
pub use training::{Options, Ranked, Skipped, Training, train};
pub use transform::Scaler;
