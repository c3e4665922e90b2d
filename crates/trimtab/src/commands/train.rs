//! `trimtab train`: rank classifiers on a labelled table, and keep the best.

mod sweep;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use trimtab_learn::signing::signature_path;
use trimtab_learn::sweep::Sweep;
use trimtab_learn::table::Table;
use trimtab_learn::{Activation, Algorithm, Dataset, Options, Roles, Training, write_atomically};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Files from `run --raw`, or CSV tables with the same columns.
    #[arg(required = true, value_name = "FILE.csv")]
    files: Vec<PathBuf>,
    /// The column that holds each row's class. Every other column of numbers is a feature. A sweep needs none.
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// Hold rows with the same value in this column out together.
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,
    /// Columns that are not features.
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Keep the N features that best separate the classes.
    #[arg(long, value_name = "N")]
    select: Option<usize>,
    /// Project the features onto N principal components.
    #[arg(long, value_name = "N")]
    pca: Option<usize>,
    /// Compare only these classifiers, such as decision-tree,mlp. By default, all 15.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    classifier: Vec<Algorithm>,
    /// The most leaves of a decision tree. Up to 477 fit in the kernel.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..))]
    max_leaves: Option<u16>,
    /// What stands between the layers of mlp: relu, sigmoid or tanh. Only relu fits in the kernel.
    #[arg(long, value_name = "NAME", default_value = "relu")]
    activation: Activation,
    /// Write an HTML report, with a plot of the decision regions.
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Save the best classifier, fitted to all rows.
    #[arg(long, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.check_paths()?;
    if trimtab_runtime::raw::is_raw(&args.files[0]) {
        ensure!(
            args.label.is_none() && args.group.is_none(),
            "raw files are labelled by their --workload and grouped by file; drop --label and --group"
        );
        let (data, options) = super::train_recordings::prepare_raw(&args.files, &args.ignore)?;
        return train_on(args, &data, options);
    }
    let tables = args.files.iter().map(Table::read).collect::<Result<Vec<_>, _>>()?;
    let (data, options) = match &args.label {
        Some(label) => {
            let mut roles =
                Roles { label: label.clone(), group: args.group.clone(), ignore: args.ignore.clone() };
            for name in roles.ignore_text_columns(&tables)? {
                output::note(format_args!("column {name:?} holds no numbers, so it is not a feature"));
            }
            (Dataset::from_tables(&tables, &roles)?, Options::default())
        }
        None if trimtab_runtime::recording::is_recording(&tables[0]) => {
            super::train_recordings::prepare(&tables)?
        }
        None if Sweep::is_in(&tables[0]) => return sweep::run(args, &tables),
        None => bail!(
            "name the column that holds the classes with --label; the columns are {:?}",
            tables[0].headers()
        ),
    };
    drop(tables);
    train_on(args, &data, options)
}

fn train_on(args: &Args, data: &Dataset, options: Options) -> Result<ExitCode> {
    let training = args.rank(data, options)?;
    if let Some(path) = &args.out {
        training.model.save(path)?;
        note_saved(path);
    }
    args.write_report(&training, data)?;
    output::result(&training, args.json)
}

impl Args {
    /// Ranks classifiers under a progress bar. Flags override `options`.
    fn rank(&self, data: &Dataset, mut options: Options) -> Result<Training> {
        if !self.classifier.is_empty() {
            options.algorithms.clone_from(&self.classifier);
        }
        let recipe = &mut options.recipe;
        recipe.select = self.select.or(recipe.select);
        recipe.activation = self.activation;
        recipe.pca = self.pca.or(recipe.pca);
        recipe.max_leaves = self.max_leaves.map_or(recipe.max_leaves, usize::from);
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
        let bar = ProgressBar::new(options.algorithms.len() as u64 + 1).with_style(style);
        let training = trimtab_learn::train(data, &options, &|algorithm| {
            bar.set_message(algorithm.name());
            bar.inc(1);
        });
        bar.finish_and_clear();
        Ok(training?)
    }

    fn write_report(&self, training: &Training, data: &Dataset) -> Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        let mut title = self.files[0].file_name().unwrap_or_default().to_string_lossy().into_owned();
        if self.files.len() > 1 {
            title += &format!(" and {} more", self.files.len() - 1);
        }
        write_atomically(path, training.report(data, &title)?.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        output::note(format_args!("wrote {}", path.display()));
        Ok(())
    }

    /// Finds out before a long run that its result would be lost, or would replace an input.
    fn check_paths(&self) -> Result<()> {
        let identity = |path: &Path| {
            fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
        };
        let mut inputs = std::collections::HashSet::new();
        for path in &self.files {
            let is_new = identity(path).is_none_or(|file| inputs.insert(file));
            ensure!(
                is_new,
                "{} is given twice, which would put the same rows in training and testing",
                path.display()
            );
        }
        let mut outputs = Vec::new();
        for path in self.out.iter().chain(&self.report) {
            let shown = path.display();
            ensure!(
                !identity(path).is_some_and(|file| inputs.contains(&file)),
                "{shown} is an input; choose another name"
            );
            ensure!(!path.is_dir(), "cannot write {shown}: it is a folder");
            let absolute = std::path::absolute(path)?;
            let target =
                if path.exists() && !path.is_file() { path } else { absolute.parent().unwrap_or(path) };
            rustix::fs::access(target, rustix::fs::Access::WRITE_OK)
                .with_context(|| format!("cannot write {shown}"))?;
            ensure!(!outputs.contains(&absolute), "--out and --report both name {shown}");
            outputs.push(absolute);
        }
        Ok(())
    }
}

fn note_saved(model: &Path) {
    output::note(format_args!("saved {}", model.display()));
    if signature_path(model).exists() {
        output::note(format_args!(
            "{} is from an earlier model; sign this one again",
            signature_path(model).display()
        ));
    }
}
