//! The words and tables of `report.html`.

use trimtab_timeline::Trace;
use trimtab_timeline::page::{self, Report, Table};

use crate::summary::Summary;

/// The timeline holds the rest.
const MOST_DECISIONS: usize = 300;

pub(crate) fn table(caption: &str, header: &[&str], rows: Vec<Vec<String>>) -> Table {
    Table { caption: caption.into(), header: header.iter().map(|name| (*name).to_owned()).collect(), rows }
}

pub(crate) fn page(summary: &Summary, trace: &Trace) -> String {
    let decisions = summary.decisions.iter().take(MOST_DECISIONS);
    let decisions =
        decisions.map(|made| vec![format!("{:.2} s", made.time_s), made.subject.clone(), made.text.clone()]);
    let caption = if summary.decisions.len() > MOST_DECISIONS { "First decisions" } else { "Decisions" };
    let facts = vec![
        vec!["Command".into(), summary.command.join(" ")],
        vec!["Started".into(), summary.started.clone()],
        vec!["Tuner's CPU time".into(), format!("{:.2} s (measured)", summary.tuner_cpu_s)],
    ];
    let mut tables: Vec<Table> = summary.readahead.iter().map(|readahead| readahead.table()).collect();
    tables.extend(summary.cpu.iter().map(|cpu| cpu.table()));
    tables.push(crate::summary::NfsSummary::table(&summary.nfs));
    tables.push(table(caption, &["Time", "Subject", "Decision"], decisions.collect()));
    tables.push(table("Run", &["Item", "Value"], facts));
    tables.retain(|table| !table.rows.is_empty());
    page::report(
        &Report { title: format!("trimtab: {}", summary.job_name()), lead: summary.lines(), tables },
        trace,
    )
}
