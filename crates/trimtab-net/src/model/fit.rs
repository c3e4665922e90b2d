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
    let mut regimes = Vec::new();
    for (range, costs) in ranges.iter().zip(costs) {
        regimes.push(regime(range, costs, trips, regimes.last()));
    }
    let mut model = Model {
        format: file::FORMAT.to_owned(),
        version: file::VERSION,
        regimes,
        quality: BTreeMap::new(),
        bandwidth_bytes_per_s: bandwidth(&points),
        batching: Batching::fit(&samples.bursts),
        receive: ReceiveCosts::default(),
        disturbance: Disturbance::test(samples),
    };
    model.receive = receive_costs(&model, samples);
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

fn regime(
    range: &Range<u64>,
    costs: BTreeMap<Operation, Cost>,
    trips: &[Point],
    below: Option<&Regime>,
) -> Regime {
    let trip = costs.get(&Operation::Pingpong).map(|cost| cost.median);
    // A line that starts below zero says nothing of the latency, which does not vanish as messages grow.
    let latency_s = |trip: Line| match below.and_then(|below| below.latency_s) {
        _ if trip.base_s > 0.0 => trip.base_s / 2.0,
        Some(latency_s) => latency_s,
        None => trip.least_s / 2.0,
    };
    Regime {
        from_bytes: range.start,
        latency_s: trip.map(latency_s),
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

fn receive_costs(model: &Model, samples: &Samples) -> ReceiveCosts {
    let small = |operation| samples.of(operation).iter().filter(|it| it.bytes <= SMALL_BYTES);
    let spread =
        |sorted: &[f64]| Some(Spread { median_s: quantile(sorted, 0.5)?, p99_s: quantile(sorted, 0.99)? });
    let waiting = spread(&sorted(small(Operation::Recv).map(|it| it.seconds)));
    let woken = || {
        // The flattest arrows were hardly delayed by a wake-up, so what the others take longer is its cost.
        let beyond_median =
            |trip: &Sample| Some((trip.seconds - model.median_s(Operation::Pingpong, trip.bytes)?) / 2.0);
        let delays = sorted(small(Operation::Pingpong).filter_map(beyond_median));
        let (base_s, Spread { median_s, p99_s }) =
            (waiting?.median_s - quantile(&delays, 0.01)?, spread(&delays)?);
        Some(Spread { median_s: base_s + median_s, p99_s: base_s + p99_s })
    };
    ReceiveCosts { waiting, woken: woken() }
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
