//! HTML pages that need nothing but themselves.

use std::fmt::Write;

use crate::Trace;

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

/// A run's report: its text and tables around the viewer.
pub fn report(report: &Report, _trace: &Trace) -> String {
    let mut html = format!("<!doctype html><meta charset=\"utf-8\"><h1>{}</h1>", escape(&report.title));
    for paragraph in &report.lead {
        let _ = write!(html, "<p>{}</p>", escape(paragraph));
    }
    html
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
