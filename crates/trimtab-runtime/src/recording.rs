//! Recordings of a job's intervals at several readahead values, and the training data that they make.
//!
//! Nobody labels the rows. A workload's label is the value under which it was measured to work fastest.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use trimtab_host::At;
use trimtab_host::storage::KiB;
use trimtab_learn::Dataset;
use trimtab_learn::table::{Table, safe_text};

pub use crate::live::readahead::features::NAMES as FEATURES;
use crate::live::readahead::features::{Features, Manner};
use crate::plan::Record;
use crate::{Error, Result};

const VERSION: u32 = 1;
const COLUMNS: [&str; 7] =
    ["recording_version", "workload", "disk", "run", "stream", "readahead_kib", "work_per_s"];
/// A value serves a workload if it gives this share of the best rate.
const GOOD_ENOUGH: f64 = 0.8;
/// A tree this small reads as rules, and cannot learn one run's noise.
pub const MOST_LEAVES: usize = 8;
const MOST_CLASSES: usize = 8;

pub(crate) struct Row {
    pub disk: String,
    pub manner: Manner,
    pub readahead: KiB,
    pub work_per_s: f64,
    pub features: Features,
}

fn header() -> String {
    [&COLUMNS[..], &FEATURES].concat().join(",")
}

pub(crate) fn check_appendable(path: &Path) -> Result<()> {
    let file = OpenOptions::new().read(true).append(true).create(true).open(path).at(path)?;
    let first = BufReader::new(file.take(4096)).lines().next().transpose().unwrap_or(Some(String::new()));
    if first.is_some_and(|line| line.trim_start_matches('\u{feff}').trim() != header()) {
        return Err(Error::Refused(format!(
            "{} is not a recording as trimtab writes it; record to a new file, and train on both",
            path.display()
        )));
    }
    Ok(())
}

pub(crate) fn append(record: &Record, started: &str, rows: &[Row]) -> Result<()> {
    let path = &record.file;
    let mut file = OpenOptions::new().append(true).create(true).open(path).at(path)?;
    file.lock().at(path)?;
    let heading = if file.metadata().at(path)?.len() == 0 { header() + "\n" } else { String::new() };
    let mut writer = csv::Writer::from_writer(heading.into_bytes());
    let run = format!("{started}-{}", std::process::id());
    for row in rows {
        let (workload, stream) = (safe_text(&record.workload).into_owned(), row.manner.to_string());
        let keys = [
            VERSION.to_string(),
            workload,
            row.disk.clone(),
            run.clone(),
            stream,
            row.readahead.0.to_string(),
            format!("{:.1}", row.work_per_s),
        ];
        writer
            .write_record(keys.into_iter().chain(row.features.map(|feature| format!("{feature:.4}"))))
            .at(path)?;
    }
    Ok(file.write_all(&writer.into_inner().map_err(|error| error.into_error()).at(path)?).at(path)?)
}

pub fn is_recording(table: &Table) -> bool {
    table.column(COLUMNS[0]).is_some()
}

/// One workload on one disk.
#[derive(Debug)]
pub struct Case {
    pub workload: String,
    pub disk: String,
    /// Each recorded value's mean rate, as a share of the best.
    pub shares: BTreeMap<u32, f64>,
    pub rows: Vec<Vec<f64>>,
}

/// The rates at each value, and the rows.
type Recorded = (BTreeMap<u32, Vec<f64>>, Vec<Vec<f64>>);

/// Rates in different units cannot be compared, so each case keeps the stream that was seen most.
pub fn cases(tables: &[Table]) -> Result<Vec<Case>> {
    let mut recorded = BTreeMap::<(String, String), BTreeMap<String, Recorded>>::new();
    tables.iter().try_for_each(|table| read_into(table, &mut recorded)).map_err(Error::refused)?;
    let case = |((workload, disk), streams): ((String, String), BTreeMap<String, Recorded>)| {
        let (rates, rows) = streams.into_values().max_by_key(|(_, rows)| rows.len())?;
        let means: BTreeMap<u32, f64> =
            rates.into_iter().map(|(kib, all)| (kib, all.iter().sum::<f64>() / all.len() as f64)).collect();
        let best = means.values().copied().fold(f64::MIN_POSITIVE, f64::max);
        Some(Case {
            workload,
            disk,
            shares: means.into_iter().map(|(kib, mean)| (kib, mean / best)).collect(),
            rows,
        })
    };
    Ok(recorded.into_iter().filter_map(case).collect())
}

fn read_into(
    table: &Table,
    recorded: &mut BTreeMap<(String, String), BTreeMap<String, Recorded>>,
) -> Result<(), trimtab_learn::table::TableError> {
    let [version, workload, disk, _, stream, readahead, work] = COLUMNS.map(|name| table.require(name));
    let (version, workload, disk, stream, readahead, work) =
        (version?, workload?, disk?, stream?, readahead?, work?);
    let features = FEATURES.iter().map(|name| table.require(name)).collect::<Result<Vec<_>, _>>()?;
    for row in table.rows() {
        if row.number(version)? != f64::from(VERSION) {
            return Err(row.error(version, "this format needs a newer trimtab"));
        }
        let kib = row.number(readahead)?;
        if kib.fract() != 0.0 || !(0.0..=1e6).contains(&kib) {
            return Err(row.error(readahead, "expected a whole number of KiB"));
        }
        let case = recorded.entry((row.text(workload)?.to_owned(), row.text(disk)?.to_owned())).or_default();
        let (rates, rows) = case.entry(row.text(stream)?.to_lowercase()).or_default();
        rates.entry(kib as u32).or_default().push(row.number(work)?);
        rows.push(features.iter().map(|column| row.number(*column)).collect::<Result<_, _>>()?);
    }
    Ok(())
}

impl Case {
    pub fn share(&self, kib: u32) -> f64 {
        self.shares.get(&kib).copied().unwrap_or(0.0)
    }

    /// A case that does well at every value would only teach noise.
    pub fn is_sensitive(&self) -> bool {
        self.shares.values().any(|share| *share < GOOD_ENOUGH)
    }
}

/// Few values that between them serve every case: each time, the one that serves most of the rest.
fn classes(cases: &[&Case]) -> Vec<u32> {
    let (mut chosen, mut unserved) = (Vec::new(), cases.to_vec());
    while !unserved.is_empty() && chosen.len() < MOST_CLASSES {
        let served = |kib: u32| {
            unserved.iter().map(|case| case.share(kib)).filter(|share| *share >= GOOD_ENOUGH).sum::<f64>()
        };
        let values = unserved.iter().flat_map(|case| case.shares.keys().copied()).filter(|kib| *kib > 0);
        let Some(kib) =
            values.max_by(|a, b| served(*a).total_cmp(&served(*b))).filter(|kib| served(*kib) > 0.0)
        else {
            break;
        };
        unserved.retain(|case| case.share(kib) < GOOD_ENOUGH);
        chosen.push(kib);
    }
    chosen.sort_unstable();
    chosen
}

/// Grouped by workload, so that cross-validation judges on workloads that were left out.
pub fn dataset<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Result<Dataset> {
    let cases: Vec<&Case> = cases.into_iter().filter(|case| case.is_sensitive()).collect();
    let classes = classes(&cases);
    if classes.len() < 2 {
        return Err(Error::refused(
            "record each workload at several --readahead values, and include workloads that prefer different ones",
        ));
    }
    let (mut rows, mut labels, mut groups) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases {
        let label =
            (0..classes.len()).max_by(|a, b| case.share(classes[*a]).total_cmp(&case.share(classes[*b])));
        rows.extend(case.rows.iter().cloned());
        labels.resize(rows.len(), label.unwrap_or(0));
        groups.resize(rows.len(), case.workload.clone());
    }
    let (features, classes) =
        (FEATURES.map(String::from).to_vec(), classes.iter().map(u32::to_string).collect());
    Ok(Dataset { features, classes, rows, labels, groups: Some(groups) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(rows: &[(&str, u32, u32)]) -> Table {
        let line = |(workload, kib, rate): &(&str, u32, u32)| {
            format!("1,{workload},sda,r,mapped scans,{kib},{rate}{}\n", ",0".repeat(FEATURES.len()))
        };
        Table::parse(
            "rows.csv",
            format!("{}\n{}", header(), rows.iter().map(line).collect::<String>()).as_bytes(),
        )
        .unwrap()
    }

    #[test]
    fn labels_are_the_measured_best_and_indifferent_workloads_are_left_out() {
        let rows = [
            ("a", 16, 280),
            ("a", 512, 26),
            ("b", 16, 37),
            ("b", 512, 98),
            ("flat", 16, 100),
            ("flat", 512, 99),
        ];
        let data = dataset(&cases(&[table(&rows)]).unwrap()).unwrap();
        assert_eq!((data.classes, data.labels), (vec!["16".to_owned(), "512".to_owned()], vec![0, 0, 1, 1]));
    }

    #[test]
    fn a_recording_at_one_value_is_refused_with_the_fix() {
        let error = dataset(&cases(&[table(&[("a", 128, 5), ("b", 128, 9)])]).unwrap()).unwrap_err();
        assert!(error.to_string().contains("several --readahead values"));
    }
}
