//! The fit's report: one HTML page without scripts.

use trimtab_timeline::page::Table;

use super::{Model, Operation, Samples, plot};

const STYLE: &str = include_str!("report.css");
const KEY: &str = "Grey dots are single measurements, and blue dots the median at each size. The solid line is the \
    fitted median, the dashed line the fitted 99th percentile, and a dotted line starts a regime. Noise is a factor \
    of the median; a tail index below 2 is a heavy tail.";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn table(Table { caption, header, rows }: &Table) -> String {
    let row = |tag: &str, cells: &[String]| {
        let cells: String = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect();
        format!("<tr>{cells}</tr>")
    };
    let body: String = rows.iter().map(|cells| row("td", cells)).collect();
    format!("<div><table><caption>{}</caption>{}{body}</table></div>", escape(caption), row("th", header))
}

fn title(operation: Operation) -> &'static str {
    match operation {
        Operation::Send => "Send: until a blocking send returns",
        Operation::Isend => "Isend: starting a send",
        Operation::Recv => "Recv: a message that was sent well before",
        Operation::Pingpong => "Ping-pong: a whole round trip",
        Operation::Stream => "Stream: one more message in a train",
    }
}

/// `sources` names what was measured, as plain text.
pub fn html(model: &Model, samples: &Samples, sources: &str) -> String {
    let findings: String = model
        .findings()
        .iter()
        .map(|(name, text)| format!("<dt>{name}</dt><dd>{}</dd>", escape(text)))
        .collect();
    let section = |&operation: &Operation| {
        let (plot, noise) =
            (plot::svg(model, operation, samples.of(operation))?, model.noise_table(operation));
        Some(format!("<h2>{}</h2><div class=\"pair\">{plot}{}</div>\n", title(operation), table(&noise)))
    };
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\"><title>Message costs</title>\
         <style>{STYLE}</style></head>\n<body><h1>Message costs</h1><p>Fitted to {}.</p><dl>{findings}</dl>\n\
         <div class=\"pair\">{}{}</div>\n<h2>How to read the plots</h2><p>{KEY}</p>\n{}</body></html>\n",
        escape(sources),
        table(&model.regime_table()),
        table(&model.quality_table()),
        model.quality.keys().filter_map(section).collect::<String>(),
    )
}
