//! What the model says one message costs.
//!
//! A message that finds its channel idle takes half a round trip. One that follows another adds the gap of a
//! train. Overheads overlap the transfer, so they never exceed whichever of the two applies.

use crate::model::{Batching, Error, Model, Operation, SMALL_BYTES};

#[derive(Clone, Copy, Debug)]
pub struct Price {
    pub one_way_s: f64,
    pub gap_s: f64,
    pub send_s: f64,
    pub isend_s: f64,
    pub recv_s: f64,
    /// Whether it is a flow that shares links, rather than a delay.
    pub is_large: bool,
}

pub struct Costs<'a> {
    model: &'a Model,
    /// From here on a message spends longer on the link than an empty one takes to arrive.
    large_bytes: f64,
    /// How long a small message queues behind a flow on its link.
    pub queueing_s: f64,
    is_noisy: bool,
    random: fastrand::Rng,
    last: Option<(u64, Price)>,
}

impl<'a> Costs<'a> {
    pub fn new(model: &'a Model, noise_seed: Option<u64>) -> Result<Self, Error> {
        let empty_s = model.predict(Operation::Pingpong, 0)?.median_s / 2.0;
        let effect = model.disturbance.and_then(|it| it.small_by_large).filter(|effect| effect.disturbed);
        Ok(Costs {
            model,
            large_bytes: model.bandwidth_bytes_per_s.map_or(f64::INFINITY, |rate| rate * empty_s),
            queueing_s: effect.map_or(0.0, |effect| (effect.loaded_s - effect.alone_s).max(0.0)),
            is_noisy: noise_seed.is_some(),
            random: fastrand::Rng::with_seed(noise_seed.unwrap_or(0)),
            last: None,
        })
    }

    pub fn price(&mut self, bytes: u64) -> Price {
        if let Some((_, price)) = self.last.filter(|&(last, _)| last == bytes && !self.is_noisy) {
            return price;
        }
        let mut cost = |operation| {
            let cost = self.model.cost(operation, bytes)?;
            let factor = if self.is_noisy { cost.noise.factor(self.random.f64()) } else { 1.0 };
            Some(cost.median.at(bytes as f64) * factor)
        };
        let one_way_s = cost(Operation::Pingpong).unwrap_or(0.0) / 2.0;
        let (send_s, recv_s) = (cost(Operation::Send).unwrap_or(0.0), cost(Operation::Recv).unwrap_or(0.0));
        let on_link_s = self.model.bandwidth_bytes_per_s.map_or(0.0, |rate| bytes as f64 / rate);
        let price = Price {
            one_way_s,
            // Without measured trains, the slowest of sender, link and receiver sets the pace.
            gap_s: cost(Operation::Stream).unwrap_or(on_link_s.max(send_s).max(recv_s).min(one_way_s)),
            send_s,
            isend_s: cost(Operation::Isend).unwrap_or(0.0),
            recv_s,
            is_large: bytes > SMALL_BYTES && bytes as f64 >= self.large_bytes,
        };
        self.last = Some((bytes, price));
        price
    }

    /// What the sender pays for a small message if it batches. `room` is how many more the open batch takes.
    pub fn batched_send_s(&mut self, bytes: u64, price: &Price, room: &mut u32) -> Option<f64> {
        let batching @ Batching { append_s, flush_s, mean_messages, .. } =
            self.model.batching.as_ref().filter(|it| it.found && bytes <= SMALL_BYTES)?;
        let mean_s = append_s + (flush_s - append_s).max(0.0) / mean_messages.max(1.0);
        let scale = (price.gap_s / mean_s).min(1.0);
        if *room > 0 {
            *room -= 1;
            return Some(append_s * scale);
        }
        *room = u32::try_from(batching.messages_at(self.random.f64()) - 1).unwrap_or(u32::MAX);
        Some(flush_s * scale)
    }
}
