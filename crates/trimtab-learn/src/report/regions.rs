//! The plot of the decision regions: the best classifier, fitted again to two axes.

use fastrand::Rng;

use super::escape;
use crate::describe::{clipped, significant};
use crate::matrix::draw;
use crate::{Dataset, Model, Recipe, TrainError, Training};

/// The plot's size in cells, a cell's in pixels, and the room for the axes' labels.
const COLUMNS: usize = 130;
const ROWS: usize = 90;
const CELL: usize = 4;
const LEFT: usize = 84;
const TOP: usize = 8;
const MAX_POINTS: usize = 1500;

/// An axis on which the rows are evenly spread, so that a long tail does not squash the rest.
struct Axis {
    name: String,
    /// Distinct, ascending, and at least two.
    knots: Vec<f64>,
}

impl Axis {
    fn new(name: &str, mut values: Vec<f64>) -> Self {
        const PARTS: usize = 20;
        values.sort_by(f64::total_cmp);
        let mut knots: Vec<f64> = (0..=PARTS).map(|part| values[part * (values.len() - 1) / PARTS]).collect();
        knots.dedup();
        if let [only] = knots[..] {
            knots = vec![only - only.abs().max(1.0), only, only + only.abs().max(1.0)];
        }
        Axis { name: escape(&clipped(name)), knots }
    }

    /// The value at a place from 0 to 1.
    fn value(&self, place: f64) -> f64 {
        let along = place * (self.knots.len() - 1) as f64;
        let knot = (along as usize).min(self.knots.len() - 2);
        self.knots[knot] + (along - knot as f64) * (self.knots[knot + 1] - self.knots[knot])
    }

    fn place(&self, value: f64) -> f64 {
        let knot = self.knots.partition_point(|&knot| knot <= value).clamp(1, self.knots.len() - 1) - 1;
        let part = (value - self.knots[knot]) / (self.knots[knot + 1] - self.knots[knot]);
        (knot as f64 + part) / (self.knots.len() - 1) as f64
    }
}

/// The rows on two axes, and what those axes are. One feature alone gets a constant second axis.
fn flatten(training: &Training, data: &Dataset) -> (Dataset, [String; 2], &'static str) {
    let transform = &training.model.0.transform;
    let (names, rows, what): (Vec<String>, Vec<Vec<f64>>, _) = if transform.pca.is_some() {
        let names = (1..=transform.output_width().min(2)).map(|number| format!("PC{number}")).collect();
        (
            names,
            data.rows.iter().map(|row| transform.apply(row)).collect(),
            "the leading principal components",
        )
    } else {
        let names: Vec<String> =
            training.evaluation.importance.iter().take(2).map(|top| top.feature.clone()).collect();
        let columns: Vec<usize> =
            names.iter().filter_map(|name| data.features.iter().position(|other| other == name)).collect();
        (
            names,
            data.rows.iter().map(|row| columns.iter().map(|&at| row[at]).collect()).collect(),
            "the most important features",
        )
    };
    let flat = Dataset {
        features: vec!["x".to_owned(), "y".to_owned()],
        classes: data.classes.clone(),
        rows: rows.into_iter().map(|row| vec![row[0], row.get(1).copied().unwrap_or(0.0)]).collect(),
        labels: data.labels.clone(),
        groups: None,
    };
    (flat, [0, 1].map(|axis| names.get(axis).cloned().unwrap_or_default()), what)
}

pub(super) fn figure(training: &Training, data: &Dataset) -> Result<String, TrainError> {
    data.check()?;
    let (flat, names, what) = flatten(training, data);
    let model = Model::fit(
        &flat,
        &Recipe { only_feature: None, select: None, pca: None, ..training.recipe.clone() },
    )?;
    let [x, y] = [0, 1].map(|axis| Axis::new(&names[axis], flat.rows.iter().map(|row| row[axis]).collect()));
    let shown = flat.subset(&draw(flat.rows.len(), MAX_POINTS, &mut Rng::with_seed(1)));
    let (width, height) = (COLUMNS * CELL, ROWS * CELL);
    let dot = |(row, &label): (&Vec<f64>, &usize)| {
        let (across, down) = (x.place(row[0]) * width as f64, (1.0 - y.place(row[1])) * height as f64);
        format!(r#"<circle cx="{across:.1}" cy="{down:.1}" r="2.4" fill="{}"/>"#, colour(label))
    };
    let key = |(class, name): (usize, &String)| {
        format!(r#"<li><i style="background:{}"></i>{}</li>"#, colour(class), escape(name))
    };
    Ok(format!(
        r##"<p>Shading is what {} predicts when fitted to {what} alone; dots are {} of the rows. Axes are spaced by quantile.</p>
<svg viewBox="-{LEFT} -{TOP} {} {}" role="img" aria-label="Decision regions over {} and {}">
<g opacity="0.28" shape-rendering="crispEdges">{}</g><g stroke="#fff" stroke-width="0.5">{}</g>{}</svg>
<ul class="legend">{}</ul>"##,
        training.best,
        shown.rows.len(),
        LEFT + width + 30,
        TOP + height + 46,
        x.name,
        y.name,
        shading(&model, &x, &y),
        shown.rows.iter().zip(&shown.labels).map(dot).collect::<Vec<_>>().concat(),
        labels(&x, &y),
        data.classes.iter().enumerate().map(key).collect::<Vec<_>>().concat(),
    ))
}

/// One rectangle for each run of cells with the same class.
fn shading(model: &Model, x: &Axis, y: &Axis) -> String {
    let middle = |cell: usize, cells: usize| (cell as f64 + 0.5) / cells as f64;
    let mut svg = String::new();
    for row in 0..ROWS {
        let up = y.value(1.0 - middle(row, ROWS));
        let classes: Vec<usize> =
            (0..COLUMNS).map(|column| model.predict(&[x.value(middle(column, COLUMNS)), up])).collect();
        let mut left = 0;
        for run in classes.chunk_by(|a, b| a == b) {
            let (top, width, fill) = (row * CELL, run.len() * CELL, colour(run[0]));
            svg.push_str(&format!(
                r#"<rect x="{left}" y="{top}" width="{width}" height="{CELL}" fill="{fill}"/>"#
            ));
            left += width;
        }
    }
    svg
}

fn labels(x: &Axis, y: &Axis) -> String {
    const TICKS: usize = 5;
    let (width, height) = (COLUMNS * CELL, ROWS * CELL);
    let mut svg = String::from(r#"<g text-anchor="middle">"#);
    for tick in 0..=TICKS {
        let value = |axis: &Axis| significant(axis.value(tick as f64 / TICKS as f64), 3);
        svg.push_str(&format!(
            r#"<text x="{}" y="{}">{}</text>"#,
            tick * width / TICKS,
            height + 19,
            value(x)
        ));
        if !y.name.is_empty() {
            let down = height + 3 - tick * height / TICKS;
            svg.push_str(&format!(r#"<text x="-7" y="{down}" text-anchor="end">{}</text>"#, value(y)));
        }
    }
    svg.push_str(&format!(r#"<text x="{}" y="{}">{}</text>"#, width / 2, height + 40, x.name));
    svg + &format!(
        r#"<text transform="rotate(-90)" x="-{}" y="-{}">{}</text></g>"#,
        height / 2,
        LEFT - 12,
        y.name
    )
}

/// Okabe and Ito's colours, which colour-blind readers can tell apart, and then hues by the golden angle.
fn colour(class: usize) -> String {
    const FIRST: [&str; 7] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#333333"];
    FIRST.get(class).map_or_else(
        || format!("hsl({} 60% {}%)", class * 137 % 360, 35 + class % 3 * 10),
        |&hex| hex.to_owned(),
    )
}
