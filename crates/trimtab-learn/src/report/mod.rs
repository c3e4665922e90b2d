//! The training report: one HTML file with no scripts, which loads nothing.

mod regions;

use crate::describe::clipped;
use crate::{Dataset, Influence, Ranked, Score, TrainError, Training};

/// With more classes, the commonest mistakes say more than the matrix.
const MATRIX_CLASSES: usize = 32;

pub(crate) fn page(training: &Training, data: &Dataset, title: &str) -> Result<String, TrainError> {
    let (title, best, evaluation) = (escape(title), training.best, &training.evaluation);
    let score = evaluation.score.as_ref();
    Ok(format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>trimtab train: {title}</title><style>{style}</style></head>
<body><h1>{title}</h1>
<p class="lead">The best classifier is <b>{best}</b>: {accuracy}.</p>
<main><section><h2>Ranking</h2><p>Accuracy on rows held out of training.</p>{ranking}</section>
<section><h2>Decision regions</h2>{regions}</section>
<section><h2>Feature importance</h2><p>Points of held-out accuracy that {best} loses when a feature is shuffled.
Features that duplicate each other can all score low.</p>{importance}</section>
<section><h2>Confusion</h2>{confusion}</section></main></body></html>
"#,
        style = include_str!("style.css"),
        accuracy = score.map(Score::to_string).unwrap_or_default(),
        ranking = ranking(training),
        regions = regions::figure(training, data)?,
        importance = importance(&evaluation.importance),
        confusion = score.map(|score| confusion(score, &evaluation.classes)).unwrap_or_default(),
    ))
}

fn bar(share: f64) -> String {
    format!(r#"<td class="bar"><div style="width:{:.1}%"></div></td>"#, 100.0 * share.clamp(0.0, 1.0))
}

fn ranking(training: &Training) -> String {
    let row = |class: &str, name: &str, accuracy: f64| {
        format!(
            r#"<tr class="{class}"><th>{name}</th><td>{:.1}%</td>{}</tr>"#,
            100.0 * accuracy,
            bar(accuracy)
        )
    };
    let ranked = |&Ranked { name, accuracy }: &Ranked| {
        row(if name == training.best { "best" } else { "" }, name.name(), accuracy)
    };
    let mut rows: Vec<String> = training.classifiers.iter().map(ranked).collect();
    rows.push(row("baseline", "commonest class", training.majority_accuracy));
    let skipped = training
        .skipped
        .iter()
        .map(|skipped| format!("<p>Skipped {}: {}.</p>", skipped.name, escape(&skipped.reason)));
    format!("<table>{}</table>{}", rows.concat(), skipped.collect::<Vec<_>>().concat())
}

fn importance(influences: &[Influence]) -> String {
    let most = influences.iter().map(|influence| influence.importance).fold(1e-9, f64::max);
    let row = |Influence { feature, importance, correlation, class }: &Influence| {
        let (feature, class, bar) = (escape(feature), escape(class), bar(importance / most));
        format!(
            r#"<tr><th>{feature}</th><td>{:.1}</td>{bar}<td class="text">{correlation:+.2} with {class}</td></tr>"#,
            100.0 * importance
        )
    };
    let rows: Vec<String> = influences.iter().map(row).collect();
    format!(
        r#"<table><thead><tr><th>Feature</th><td>Points</td><td></td><th>Pearson correlation</th></tr></thead>{}</table>"#,
        rows.concat()
    )
}

fn confusion(score: &Score, classes: &[String]) -> String {
    let name = |class: usize| escape(&clipped(&classes[class]));
    if classes.len() > MATRIX_CLASSES {
        let row = |&(actual, predicted, count): &(usize, usize, usize)| {
            format!("<tr><th>{} taken for {}</th><td>{count}</td></tr>", name(actual), name(predicted))
        };
        let rows: Vec<String> = score.mistakes().iter().take(20).map(row).collect();
        return format!("<p>The commonest mistakes.</p><table>{}</table>", rows.concat());
    }
    let mut html = String::from(
        r#"<p>Rows are the actual class, and columns the predicted one.</p><table class="matrix"><thead><tr><td></td>"#,
    );
    html.extend((1..=classes.len()).map(|number| format!("<td>{number}</td>")));
    html.push_str("</tr></thead>");
    for (actual, counts) in score.confusion.iter().enumerate() {
        let total = counts.iter().sum::<usize>().max(1) as f64;
        html.push_str(&format!("<tr><th>{} {}</th>", actual + 1, name(actual)));
        html.extend(counts.iter().enumerate().map(|(predicted, &count)| {
            let hue = if predicted == actual { "0 114 178" } else { "213 94 0" };
            format!(
                r#"<td style="background:rgb({hue}/{:.2})">{count}</td>"#,
                0.55 * (count as f64 / total).sqrt()
            )
        }));
        html.push_str("</tr>");
    }
    html + "</table>"
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
