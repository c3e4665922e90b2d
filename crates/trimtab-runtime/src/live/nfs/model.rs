//! The models that choose an rsize: one for the tracepoints' features, and one for mountstats alone.

use std::sync::LazyLock;

use trimtab_host::storage::KiB;
use trimtab_learn::Model;

use super::features::FEATURES;

/// The one that sees more comes first.
static BUILT_IN: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let stored: [&[u8]; 2] = [
        include_bytes!("../../../models/rsize-tracepoints.model"),
        include_bytes!("../../../models/rsize-mountstats.model"),
    ];
    stored.iter().filter_map(|bytes| Model::from_bytes(bytes).ok()).collect()
});

/// `None` if the model needs features that are missing.
pub fn rsize_by(model: &Model, features: &[f64]) -> Option<KiB> {
    let columns = model.check_features(FEATURES.get(..features.len())?).ok()?;
    let row: Vec<f64> = columns.into_iter().map(|column| features[column]).collect();
    model.classes().get(model.predict(&row))?.parse().ok().map(KiB)
}

pub(super) fn rsize(features: &[f64]) -> Option<KiB> {
    BUILT_IN.iter().find_map(|model| rsize_by(model, features))
}

#[cfg(test)]
mod tests {
    use trimtab_host::storage::nfs::ReadCounters;

    use super::super::features::{Interval, Traced};
    use super::*;

    #[test]
    fn both_models_raise_the_rsize_of_a_scan_in_small_requests() {
        let counters =
            ReadCounters { reads: 8000, bytes: 8000 << 13, round_trip_ms: 20_000, execute_ms: 30_000 };
        let scan = Traced {
            latency_us: 3000.0,
            request_gap_us: 20.0,
            completion_gap_us: 50.0,
            jump_share: 0.001,
            mean_jump_kib: 0.0,
            run_kib: 6000.0,
        };
        assert_eq!(BUILT_IN.len(), 2);
        for traced in [Some(scan), None] {
            let features = Interval { seconds: 1.0, rsize: KiB(8), counters, traced }.features();
            assert!(rsize(&features) > Some(KiB(8)), "{traced:?}");
        }
    }
}
