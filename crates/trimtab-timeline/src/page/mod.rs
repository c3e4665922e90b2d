//! HTML pages that need nothing but themselves.

use std::fmt::Write;

use serde::Serialize;

use crate::Trace;
use crate::view::{Align, Outline, Query, Scene, View};

/// A page holds every item of traces up to this size, and an overview of larger ones.
pub const MAX_EXACT_ITEMS: usize = 200_000;

/// An overview has this many columns, and keeps whole any track of up to `OVERVIEW_EXACT` items.
const OVERVIEW_COLUMNS: usize = 1000;
const OVERVIEW_EXACT: usize = 4000;

const STYLE: &str = include_str!("../../assets/page.css");
const VIEWER: &str = include_str!("../../assets/viewer.html");
/// These share one scope, as they do for the type checker.
const SCRIPT: &str = concat!(
    include_str!("../../assets/format.js"),
    include_str!("../../assets/svg.js"),
    include_str!("../../assets/colors.js"),
    include_str!("../../assets/layout.js"),
    include_str!("../../assets/states.js"),
    include_str!("../../assets/plots.js"),
    include_str!("../../assets/marks.js"),
    include_str!("../../assets/legend.js"),
    include_str!("../../assets/figure.js"),
    include_str!("../../assets/source.js"),
    include_str!("../../assets/export.js"),
    include_str!("../../assets/viewer.js"),
    include_str!("../../assets/controls.js"),
);
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'";

/// The words and tables of a run's report. All of it is plain text.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub title: String,
    /// Paragraphs above the timeline.
    pub lead: Vec<String>,
    /// Tables below it.
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub caption: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Serialize)]
struct Data<'a> {
    outline: Outline<'a>,
    /// Without one, the page asks its server.
    scene: Option<Scene<'a>>,
}

/// A run's report: its text and tables around the viewer. A long run is shown as an overview, so the
/// page stays small and quick to make.
pub fn report(report: &Report, trace: &Trace) -> String {
    let view = View::new([("Timeline".to_owned(), trace)], Align::Clock);
    let scene = view.scene(&Query::overview(&view, OVERVIEW_COLUMNS, OVERVIEW_EXACT));
    document("report", report, &Data { outline: view.outline(), scene: Some(scene) })
}

/// The viewer with its traces inside it.
pub fn standalone(view: &View) -> String {
    if view.item_count() <= MAX_EXACT_ITEMS {
        let scene = view.scene(&Query::overview(view, OVERVIEW_COLUMNS, usize::MAX));
        return viewer(view, view.outline(), Some(scene));
    }
    let query = Query::overview(view, OVERVIEW_COLUMNS, OVERVIEW_COLUMNS).focused(view);
    viewer(view, view.outline().cropped(), Some(view.scene(&query)))
}

/// The viewer that asks a [`Server`](crate::view::Server) for each window.
pub(crate) fn served(view: &View) -> String {
    viewer(view, view.outline(), None)
}

fn viewer(view: &View, outline: Outline, scene: Option<Scene>) -> String {
    let titled = Report { title: view.title(), ..Report::default() };
    document("trace", &titled, &Data { outline, scene })
}

fn document(class: &str, report: &Report, data: &Data) -> String {
    let title = escape(&report.title);
    let lead = wrap_each("p", &report.lead, |_| "");
    let tables: String = report.tables.iter().map(table).collect();
    // Escaped so that no name can end the script element. These types always serialise.
    let data = serde_json::to_string(data).unwrap_or_default().replace('<', "\\u003c");
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{STYLE}</style>
</head>
<body class="{class}">
<header><h1>{title}</h1>{lead}</header>
{VIEWER}{tables}
<script id="data" type="application/json">{data}</script>
<script>"use strict";
{SCRIPT}</script>
</body>
</html>
"#
    )
}

fn table(table: &Table) -> String {
    let is_figure = |cell: &String| {
        cell.len() <= 24
            && cell
                .trim_start_matches(['+', '-', '<', '>', '~', ' '])
                .starts_with(|c: char| c.is_ascii_digit())
    };
    let width = table.rows.iter().map(Vec::len).max().unwrap_or(0);
    let of_figures = |column: usize| {
        let cells = || table.rows.iter().filter_map(|row| row.get(column));
        2 * cells().filter(|cell| is_figure(cell)).count() > cells().count()
    };
    let figures: Vec<bool> = (0..width).map(of_figures).collect();
    let class = |column: usize| if figures.get(column) == Some(&true) { " class=\"figure\"" } else { "" };
    let mut html = format!("<section><table><caption>{}</caption>", escape(&table.caption));
    if !table.header.is_empty() {
        let _ = write!(html, "<thead><tr>{}</tr></thead>", wrap_each("th", &table.header, class));
    }
    for row in &table.rows {
        let _ = writeln!(html, "<tr>{}</tr>", wrap_each("td", row, class));
    }
    html + "</table></section>\n"
}

fn wrap_each(tag: &str, texts: &[String], attributes: impl Fn(usize) -> &'static str) -> String {
    let wrap = |(at, text): (usize, &String)| format!("<{tag}{}>{}</{tag}>", attributes(at), escape(text));
    texts.iter().enumerate().map(wrap).collect()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
