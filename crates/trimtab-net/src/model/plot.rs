//! One operation's data, fit and residuals as SVG, on logarithmic axes.

use std::collections::BTreeSet;

use super::line::medians;
use super::stats::{quantile, sorted};
use super::units::{size, time};
use super::{Model, Operation, Sample};

const LEFT: f64 = 64.0;
const RIGHT: f64 = 630.0;
/// The bottom and the top of each panel.
const COSTS: (f64, f64) = (270.0, 10.0);
const RESIDUALS: (f64, f64) = (390.0, 305.0);
const STEPS_PER_REGIME: u32 = 40;

/// Maps values to pixels, and holds those outside its range at the edge.
struct Axis {
    values: (f64, f64),
    pixels: (f64, f64),
}

impl Axis {
    fn at(&self, value: f64) -> f64 {
        let (low, high) = self.values;
        self.pixels.0
            + (self.pixels.1 - self.pixels.0) * (value.clamp(low, high) / low).ln() / (high / low).ln()
    }

    fn holds(&self, value: &f64) -> bool {
        (self.values.0..=self.values.1).contains(value)
    }

    fn grid(&self, value: f64, label: &str) -> String {
        let (y, x) = (self.at(value), LEFT - 6.0);
        format!(
            r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/><text class="y" x="{x}" y="{y:.1}">{label}</text>"#
        )
    }
}

/// Dots that share a pixel are drawn once, which bounds the page's size.
fn dots(class: &str, places: impl Iterator<Item = (f64, f64)>) -> String {
    let pixels: BTreeSet<(i32, i32)> = places.map(|(x, y)| (x.round() as i32, y.round() as i32)).collect();
    let path: String = pixels.iter().map(|(x, y)| format!("M{x} {y}h0")).collect();
    format!(r#"<path class="{class}" d="{path}"/>"#)
}

pub fn svg(model: &Model, operation: Operation, samples: &[Sample]) -> Option<String> {
    let points = medians(samples);
    let (least, most) = (points.first()?.bytes.max(1) as f64, points.last()?.bytes.max(1) as f64);
    let durations = sorted(samples.iter().map(|sample| sample.seconds));
    let residuals: Vec<f64> =
        points.iter().filter_map(|it| Some(it.seconds / model.median_s(operation, it.bytes)?)).collect();
    let widest = residuals.iter().map(|ratio| ratio.max(1.0 / ratio)).fold(1.0, f64::max);
    let reach = [1.1, 1.25, 1.5, 2.0].into_iter().find(|&reach| reach >= widest).unwrap_or(4.0);

    let x = Axis { values: (least / 1.3, most * 1.3), pixels: (LEFT, RIGHT) };
    let y = Axis { values: (durations.first()? / 1.3, quantile(&durations, 0.9995)? * 1.5), pixels: COSTS };
    let ratio = Axis { values: (1.0 / reach, reach), pixels: RESIDUALS };

    let mut svg =
        format!(r#"<svg viewBox="0 0 650 415" role="img" aria-label="{operation}: time against size">"#);
    let multiples: &[f64] = if y.values.1 / y.values.0 < 200.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
    let times = (-9..7).flat_map(|power| multiples.iter().map(move |multiple| multiple * 10f64.powi(power)));
    svg.extend(times.filter(|it| y.holds(it)).map(|seconds| y.grid(seconds, &time(seconds))));
    svg.extend([1.0 / reach, 1.0, reach].map(|factor| ratio.grid(factor, &format!("{factor:.2}×"))));
    let panels =
        |at: f64| format!("M{at:.1} {}V{}M{at:.1} {}V{}", COSTS.0, COSTS.1, RESIDUALS.0, RESIDUALS.1);
    let octaves = ((most / least).log2() / 11.0).ceil().max(1.0) as usize;
    for bytes in (0..51).step_by(octaves).map(|power| 1u64 << power).filter(|&it| x.holds(&(it as f64))) {
        let at = x.at(bytes as f64);
        svg += &format!(
            r#"<path class="grid" d="{}"/><text class="x" x="{at:.1}" y="408">{}</text>"#,
            panels(at),
            size(bytes)
        );
    }
    svg += &format!(r#"<text x="{LEFT}" y="296">Residuals: measured median over fit</text>"#);

    let drawn = samples.iter().filter(|sample| y.holds(&sample.seconds));
    svg += &dots("sample", drawn.map(|it| (x.at(it.bytes as f64), y.at(it.seconds))));
    svg += &dots("median", points.iter().map(|it| (x.at(it.bytes as f64), y.at(it.seconds))));
    svg += &dots(
        "median",
        points.iter().zip(&residuals).map(|(it, &off)| (x.at(it.bytes as f64), ratio.at(off))),
    );

    let ends = model.regimes.iter().skip(1).map(|next| next.from_bytes as f64).chain([most]);
    for (regime, end) in model.regimes.iter().zip(ends) {
        let (cost, from, to) =
            (regime.costs.get(&operation)?, least.max(regime.from_bytes as f64), end.min(most));
        if from > to {
            continue;
        }
        if from > least {
            svg += &format!(r#"<path class="switch" d="{}"/>"#, panels(x.at(from)));
        }
        for (class, factor) in [("fit", 1.0), ("p99", cost.noise.factor(0.99))] {
            let sizes = (0..=STEPS_PER_REGIME)
                .map(|step| from * (to / from).powf(f64::from(step) / f64::from(STEPS_PER_REGIME)));
            let line: String = sizes
                .map(|it| format!("{:.1},{:.1} ", x.at(it), y.at(factor * cost.median.at(it))))
                .collect();
            svg += &format!(r#"<polyline class="{class}" points="{line}"/>"#);
        }
    }
    Some(svg + "</svg>")
}
