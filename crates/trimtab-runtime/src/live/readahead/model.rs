//! The model that proposes the first value. Its classes are sizes in KiB.

use std::sync::{Arc, LazyLock};

use trimtab_host::storage::KiB;
use trimtab_learn::Model;

use super::features::{Features, NAMES};

static BUILT_IN: LazyLock<Option<Predictor>> = LazyLock::new(|| {
    Predictor::new(Model::from_bytes(include_bytes!("../../../models/readahead.model")).ok()?).ok()
});

#[derive(Clone, Debug, Default)]
pub enum ReadaheadModel {
    #[default]
    BuiltIn,
    None,
    Own(Arc<Predictor>),
}

impl ReadaheadModel {
    /// The error says what the model has that a readahead model does not.
    pub fn from_model(model: Model) -> Result<Self, String> {
        Ok(ReadaheadModel::Own(Arc::new(Predictor::new(model)?)))
    }

    pub(crate) fn predictor(&self) -> Option<&Predictor> {
        match self {
            ReadaheadModel::BuiltIn => BUILT_IN.as_ref(),
            ReadaheadModel::None => None,
            ReadaheadModel::Own(predictor) => Some(predictor),
        }
    }
}

#[derive(Debug)]
pub struct Predictor {
    pub(super) model: Model,
    /// Where each of the model's features stands among trimtab's.
    pub(super) columns: Vec<usize>,
    pub(super) sizes: Vec<KiB>,
}

impl Predictor {
    fn new(model: Model) -> Result<Self, String> {
        let columns = model.check_features(&NAMES).map_err(|error| error.to_string())?;
        let size = |class: &String| {
            class
                .parse()
                .ok()
                .filter(|kib| *kib > 0)
                .map(KiB)
                .ok_or_else(|| format!("its class {class:?} is no readahead size in KiB"))
        };
        Ok(Predictor { sizes: model.classes().iter().map(size).collect::<Result<_, _>>()?, model, columns })
    }

    pub(crate) fn predict(&self, features: &Features) -> Option<KiB> {
        self.sizes.get(self.model.predict(&self.row(features))).copied()
    }

    pub(super) fn row(&self, features: &Features) -> Vec<f64> {
        self.columns.iter().map(|column| features[*column]).collect()
    }
}

#[cfg(test)]
mod tests {
    use trimtab_host::storage::Counters;

    use super::super::features::Interval;
    use super::*;

    fn proposal(counters: Counters) -> KiB {
        let mut interval = Interval::default();
        interval.seconds = 0.3;
        interval.add(&counters, true);
        ReadaheadModel::BuiltIn
            .predictor()
            .unwrap()
            .predict(&interval.features(KiB(128), Some(200.0)))
            .unwrap()
    }

    #[test]
    fn the_built_in_model_lowers_for_random_faults_and_raises_for_a_scan() {
        let spread = |events: u64| Counters {
            faults: events,
            offset_sum: events * 512,
            offset_squares: events * 350_000,
            ..Counters::default()
        };
        assert!(
            proposal(Counters { jumps: 100, fetched: 3200, distance_sum: 6_000_000, ..spread(200) })
                < KiB(128)
        );
        assert!(
            proposal(Counters { forward: 32_000, fetched: 32_000, distance_sum: 32_000, ..spread(2000) })
                > KiB(128)
        );
    }
}
