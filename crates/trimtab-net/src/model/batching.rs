//! Whether a sender gathers small messages, from the durations of the sends in a burst.
//!
//! The first send of a burst finds nothing queued, so it shows what a flush costs. A sender that batches
//! makes many of the later ones far cheaper. Each dear send starts a new batch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stats::{median, quantile, sorted};

/// A flush costs at least this many appends. Warm caches alone explain less.
const LEAST_CONTRAST: f64 = 3.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batching {
    pub found: bool,
    /// The median send that only joins a batch. Without batching, the median send within a burst.
    pub append_s: f64,
    pub flush_s: f64,
    pub mean_messages: f64,
    /// Pairs of a number of messages and the share of batches that hold so many.
    pub sizes: Vec<(usize, f64)>,
}

impl Batching {
    pub(super) fn fit(bursts: &[Vec<f64>]) -> Option<Batching> {
        let first_s = median(bursts.iter().filter_map(|burst| burst.first().copied()))?;
        let later = sorted(bursts.iter().flat_map(|burst| burst.iter().skip(1).copied()));
        let cheap_s = quantile(&later, 0.2)?.max(1e-9);
        if first_s < LEAST_CONTRAST * cheap_s {
            let append_s = quantile(&later, 0.5)?;
            return Some(Batching {
                found: false,
                append_s,
                flush_s: first_s,
                mean_messages: 1.0,
                sizes: vec![(1, 1.0)],
            });
        }
        let threshold_s = (first_s * cheap_s).sqrt();
        let batches: Vec<&[f64]> =
            bursts.iter().flat_map(|burst| burst.chunk_by(|_, &next| next < threshold_s)).collect();
        let mut sizes = BTreeMap::new();
        for batch in &batches {
            *sizes.entry(batch.len()).or_insert(0.0) += 1.0;
        }
        let count = batches.len() as f64;
        Some(Batching {
            found: true,
            append_s: median(later.iter().copied().filter(|&seconds| seconds < threshold_s))?,
            flush_s: median(batches.iter().map(|batch| batch[0]))?,
            mean_messages: batches.iter().map(|batch| batch.len() as f64).sum::<f64>() / count,
            sizes: sizes.into_iter().map(|(messages, batches)| (messages, batches / count)).collect(),
        })
    }

    /// The size of batch that is not exceeded with this probability.
    pub fn messages_at(&self, probability: f64) -> usize {
        let mut below = 0.0;
        let reached = self.sizes.iter().find(|(_, share)| {
            below += share;
            below >= probability
        });
        reached.or(self.sizes.last()).map_or(1, |&(messages, _)| messages.max(1))
    }
}
