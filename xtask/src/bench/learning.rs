//! Classifiers against scikit-learn, fixed point against floating point, and the time to train.

use std::fmt::Write;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::Value;
use trimtab_learn::fixed::{self, FixedModel};
use trimtab_learn::table::Table;
use trimtab_learn::{Algorithm, Dataset, FOLDS, Model, Recipe, Roles};

use super::Args;
use super::stats::{median, verdict};

fn kml_path() -> PathBuf {
    testkit::shared_data().join("readahead/kml-rocksdb.csv")
}

fn kml_rows() -> Result<Dataset> {
    let roles = Roles { label: "label".to_owned(), ..Roles::default() };
    Ok(Dataset::from_tables(&[Table::read(kml_path())?], &roles)?)
}

/// The ranking that `trimtab train` prints for a table.
fn train(args: &Args, table: &Path) -> Result<Vec<Value>> {
    let ran =
        Command::new(&args.trimtab).arg("train").arg(table).args(["--label", "label", "--json"]).output()?;
    ensure!(ran.status.success(), "trimtab train failed: {}", String::from_utf8_lossy(&ran.stderr));
    Ok(serde_json::from_value(serde_json::from_slice::<Value>(&ran.stdout)?["classifiers"].take())?)
}

pub fn classifiers(args: &Args) -> Result<String> {
    let (ranking, data) = (train(args, &kml_path())?, kml_rows()?);
    let reference = Table::read(kml_path().with_file_name("scikit-learn-accuracy.csv"))?;
    let mut table = String::from(
        "| Classifier | Accuracy | scikit-learn | At most 3 points under | One prediction |\n|---|--:|--:|---|--:|\n",
    );
    for row in reference.rows() {
        let name = row.text(reference.require("classifier")?)?;
        let theirs = 100.0 * row.number(reference.require("accuracy")?)?;
        let ours = ranking
            .iter()
            .find(|ranked| ranked["name"] == name)
            .and_then(|ranked| ranked["accuracy"].as_f64());
        let ours = 100.0 * ours.with_context(|| format!("{name} was not ranked"))?;
        let micros = prediction_micros(&Model::fit(&data, &Recipe::new(name.parse()?))?, &data);
        writeln!(
            table,
            "| {name} | {ours:.1}% | {theirs:.1}% | {} | {micros:.2} µs |",
            verdict(ours >= theirs - 3.0)
        )?;
    }
    Ok(table)
}

/// The median over five passes through the rows.
fn prediction_micros(model: &Model, data: &Dataset) -> f64 {
    median(&[(); 5].map(|()| {
        let start = Instant::now();
        black_box(model.accuracy_on(black_box(data)));
        start.elapsed().as_secs_f64() * 1e6 / data.rows.len() as f64
    }))
}

pub fn fixed_point(_: &Args) -> Result<String> {
    let data = kml_rows()?;
    let mut table = String::from("| Measure | Result | Target | Verdict |\n|---|--:|--:|---|\n");
    for algorithm in [Algorithm::DecisionTree, Algorithm::Mlp] {
        let model = Model::fit(&data, &Recipe::new(algorithm))?;
        let (same, bytes) =
            (100.0 * fixed::agreement(&model, &data.rows)?, FixedModel::quantise(&model)?.used_bytes());
        writeln!(
            table,
            "| {algorithm}: same class as floating point | {same:.2}% | >= 99.5% | {} |",
            verdict(same >= 99.5)
        )?;
        writeln!(table, "| {algorithm}: size | {bytes} B | <= 4096 B | {} |", verdict(bytes <= 4096))?;
    }
    let float = 100.0 * trimtab_learn::cross_validate(&data, &Recipe::new(Algorithm::Mlp), FOLDS)?.accuracy;
    let integer = 100.0 * fixed::cross_validate_in_integers(&data, FOLDS)?;
    let met = verdict(integer >= float - 3.0);
    writeln!(
        table,
        "| Integer training from random weights | {integer:.1}% | within 3 points of {float:.1}% | {met} |"
    )?;
    Ok(table)
}

pub fn training_time(args: &Args) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let cpus = std::thread::available_parallelism()?;
    let mut table = format!(
        "| Rows | Features | Classes | Classifiers ranked | Time on {cpus} CPUs |\n|--:|--:|--:|--:|--:|\n"
    );
    for (rows, features, classes) in [(100_000, 10, 4), (2000, 40, 30)] {
        let path = folder.path().join("table.csv");
        std::fs::write(&path, overlapping_classes(rows, features, classes)?)?;
        let start = Instant::now();
        let ranked = train(args, &path)?.len();
        writeln!(
            table,
            "| {rows} | {features} | {classes} | {ranked} | {:.0} s |",
            start.elapsed().as_secs_f64()
        )?;
    }
    Ok(table)
}

/// Classes that overlap are the slow case: trees grow deep, and most rows become support vectors.
fn overlapping_classes(rows: usize, features: usize, classes: usize) -> Result<String> {
    let mut rng = Rng::with_seed(1);
    let centres: Vec<Vec<f64>> = (0..classes).map(|_| (0..features).map(|_| rng.f64()).collect()).collect();
    let mut text = String::new();
    (0..features).try_for_each(|feature| write!(text, "f{feature},"))?;
    text.push_str("label\n");
    for class in (0..classes).cycle().take(rows) {
        centres[class]
            .iter()
            .try_for_each(|centre| write!(text, "{:.5},", centre + rng.f64() + rng.f64() + rng.f64()))?;
        writeln!(text, "c{class}")?;
    }
    Ok(text)
}
