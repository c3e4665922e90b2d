//! From measurements to a model.

use std::collections::BTreeMap;
use std::ops::Range;

use super::line::{Point, medians};
use super::samples::SMALL_BYTES;
use super::stats::{quantile, sorted};
use super::{
    Batching, Cost, Disturbance, Error, Line, Model, Noise, Operation, Quality, ReceiveCosts, Regime, Sample,
    Samples, Spread, file, regimes,
};

/// A slope is a bandwidth only if it adds this share to the cost across the measured sizes.
const LEAST_GROWTH: f64 = 0.1;

pub fn fit(samples: &Samples) -> Result<Model, Error> {
    let points: BTreeMap<Operation, Vec<Point>> = (samples.costs.iter())
        .filter(|(_, samples)| !samples.is_empty())
        .map(|(&operation, samples)| (operation, medians(samples)))
        .collect();
    if points.is_empty() {
        return Err(Error::NothingToFit);
    }
    let starts = regimes::find(&points.values().map(Vec::as_slice).collect::<Vec<_>>());
    let ends = starts.iter().copied().skip(1).chain([u64::MAX]);
    let ranges: Vec<Range<u64>> = starts.iter().zip(ends).map(|(&from, to)| from..to).collect();

    let mut costs = vec![BTreeMap::new(); ranges.len()];
    for (&operation, points) in &points {
        let own: Vec<_> = ranges.iter().map(|range| cost(points, samples.of(operation), range)).collect();
        for (place, costs) in costs.iter_mut().enumerate() {
            let nearest = own[..place].iter().rev().chain(&own[place..]).flatten().next();
            let borrowed = || nearest.map(|cost| Cost { samples: 0, ..cost.clone() });
            costs.extend(own[place].clone().or_else(borrowed).map(|cost| (operation, cost)));
        }
    }
    let trips = points.get(&Operation::Pingpong).map_or(&[][..], Vec::as_slice);
    let mut model = Model {
        format: file::FORMAT.to_owned(),
        version: file::VERSION,
        regimes: ranges.iter().zip(costs).map(|(range, costs)| regime(range, costs, trips)).collect(),
        quality: BTreeMap::new(),
        bandwidth_bytes_per_s: bandwidth(&points),
        batching: Batching::fit(&samples.bursts),
        receive: receive_costs(samples),
        disturbance: Disturbance::test(samples),
    };
    model.quality =
        points.iter().map(|(&op, points)| (op, quality(&model, op, points, samples.of(op)))).collect();
    Ok(model)
}

fn within<'a>(points: &'a [Point], range: &Range<u64>) -> &'a [Point] {
    let place = |bytes| points.partition_point(|point| point.bytes < bytes);
    &points[place(range.start)..place(range.end)]
}

fn cost(points: &[Point], samples: &[Sample], range: &Range<u64>) -> Option<Cost> {
    let median = Line::through(within(points, range))?;
    let factors: Vec<f64> = (samples.iter().filter(|sample| range.contains(&sample.bytes)))
        .map(|sample| sample.seconds / median.at(sample.bytes as f64))
        .collect();
    Some(Cost { median, samples: factors.len(), noise: Noise::fit(factors) })
}

/// The rate that a line's slope stands for, if the slope is more than scatter.
fn rate(line: &Line, points: &[Point]) -> Option<f64> {
    let (first, last) = (points.first()?.bytes as f64, points.last()?.bytes as f64);
    (line.at(last) > line.at(first) * (1.0 + LEAST_GROWTH)).then(|| 1.0 / line.per_byte_s)
}

fn regime(range: &Range<u64>, costs: BTreeMap<Operation, Cost>, trips: &[Point]) -> Regime {
    let line = |operation| costs.get(&operation).map(|cost| cost.median);
    let overhead_s = |operation| line(operation).map_or(0.0, |line| line.base_s.max(0.0));
    let trip = line(Operation::Pingpong);
    let overheads_s = overhead_s(Operation::Send) + overhead_s(Operation::Recv);
    Regime {
        from_bytes: range.start,
        latency_s: trip.map(|trip| trip.base_s / 2.0 - overheads_s).filter(|&rest_s| rest_s > 0.0),
        bandwidth_bytes_per_s: trip.and_then(|trip| rate(&trip, within(trips, range))).map(|rate| 2.0 * rate),
        costs,
    }
}

/// The slope over the top two octaves of sizes, which is steadier than that of a last regime that may be narrow.
fn bandwidth(points: &BTreeMap<Operation, Vec<Point>>) -> Option<f64> {
    let slope = |operation| {
        let points: &Vec<Point> = points.get(&operation)?;
        let top = within(points, &(points.last()?.bytes / 4..u64::MAX));
        let top = if top.len() >= 2 { top } else { &points[points.len().saturating_sub(2)..] };
        rate(&Line::through(top)?, top)
    };
    slope(Operation::Stream).or_else(|| Some(2.0 * slope(Operation::Pingpong)?))
}

fn receive_costs(samples: &Samples) -> ReceiveCosts {
    let small = |operation| {
        sorted(samples.of(operation).iter().filter(|it| it.bytes <= SMALL_BYTES).map(|it| it.seconds))
    };
    let spread =
        |sorted: &[f64]| Some(Spread { median_s: quantile(sorted, 0.5)?, p99_s: quantile(sorted, 0.99)? });
    let (sends, receives, trips) =
        (small(Operation::Send), small(Operation::Recv), small(Operation::Pingpong));
    let woken = || {
        // The flattest arrows were hardly delayed by a wake-up, so they show the wire alone.
        let flattest = |sorted: &[f64]| quantile(sorted, 0.01);
        let wire_s = (flattest(&trips)? / 2.0 - flattest(&sends)? - flattest(&receives)?).max(0.0);
        let (before_s, least_s) = (quantile(&sends, 0.5)? + wire_s, quantile(&receives, 0.5)?);
        spread(&sorted(trips.iter().map(|trip| (trip / 2.0 - before_s).max(least_s))))
    };
    ReceiveCosts { waiting: spread(&receives), woken: woken() }
}

fn quality(model: &Model, operation: Operation, points: &[Point], samples: &[Sample]) -> Quality {
    let errors =
        points.iter().filter_map(|point| Some(point.error(&model.cost(operation, point.bytes)?.median)));
    let sizes = || samples.iter().map(|sample| sample.bytes);
    Quality {
        samples: samples.len(),
        least_bytes: sizes().min().unwrap_or(0),
        most_bytes: sizes().max().unwrap_or(0),
        mean_error: errors.sum::<f64>() / points.len() as f64,
    }
}
