//! `trimtab train` on a sweep: a prior for the verified policy, and a classifier if there are counters.

use std::collections::BTreeSet;
use std::fmt;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use trimtab_learn::sweep::{Labelled, Ranked, SettingClassifier, Sweep, SweepModel};
use trimtab_learn::table::Table;
use trimtab_learn::{Algorithm, Evaluation, Model, Options, Recipe, Skipped, printable};

use super::{Args, note_saved};
use crate::output;

#[derive(Default, Serialize)]
struct Trained {
    workloads: usize,
    groups: usize,
    knobs: Vec<String>,
    /// The least energy first.
    classifiers: Vec<Ranked>,
    skipped: Vec<Skipped>,
    best: Option<Algorithm>,
    #[serde(flatten)]
    evaluation: Option<Evaluation>,
}

pub(super) fn run(args: &Args, tables: &[Table]) -> Result<ExitCode> {
    ensure!(args.group.is_none(), "a sweep is held out by its column \"group\"; leave --group out");
    let sweep = Sweep::from_tables(tables, &args.ignore)?;
    sweep.notes.iter().for_each(|note| output::note(printable(note)));
    let mut trained = Trained {
        workloads: sweep.workloads.len(),
        groups: sweep.workloads.iter().map(|workload| &workload.group).collect::<BTreeSet<_>>().len(),
        knobs: sweep.knobs.clone(),
        ..Trained::default()
    };
    let wants_classifier =
        !args.classifier.is_empty() || args.report.is_some() || args.pca.or(args.select).is_some();
    let classifier = match Labelled::new(&sweep) {
        Ok(labelled) if trained.groups > 1 || wants_classifier => Some(trained.classify(args, &labelled)?),
        Err(error) if wants_classifier => return Err(error.into()),
        unfit => {
            let cause =
                unfit.err().map_or("cross-validation needs 2 groups".to_owned(), |error| error.to_string());
            output::note(format_args!("{cause}; the model serves every policy but classifier"));
            None
        }
    };
    if let Some(path) = &args.out {
        SweepModel::new(&sweep, classifier).save(path)?;
        note_saved(path);
    }
    output::result(&trained, args.json)
}

impl Trained {
    fn classify(&mut self, args: &Args, labelled: &Labelled) -> Result<SettingClassifier> {
        let data = &labelled.data;
        self.rank(args, labelled)?;
        let Some(best) = self.classifiers.first().map(|ranked| ranked.name) else {
            bail!("{}", self.skipped.pop().map(|last| last.reason).unwrap_or_default());
        };
        self.best = Some(best);
        let recipe = recipe(args, labelled, best);
        if let [only] = &data.classes[..] {
            ensure!(
                args.report.is_none(),
                "every workload is best at {only}, so there are no regions to draw"
            );
            output::note(format_args!(
                "every workload is best at {}, so the classifiers agree",
                printable(only)
            ));
            return Ok(labelled.classifier(Model::fit(data, &recipe)?));
        }
        let mut training = trimtab_learn::train(data, &Options { algorithms: vec![best], recipe }, &|_| ())?;
        let accuracy = |&Ranked { name, accuracy, .. }| trimtab_learn::Ranked { name, accuracy };
        training.classifiers = self.classifiers.iter().map(accuracy).collect();
        args.write_report(&training, data)?;
        self.evaluation = Some(training.evaluation);
        Ok(labelled.classifier(training.model))
    }

    /// By energy, since a wrong class next to the best one costs little and a distant one much.
    fn rank(&mut self, args: &Args, labelled: &Labelled) -> Result<()> {
        let is_wanted = |name: &&Algorithm| args.classifier.contains(name) || args.classifier.is_empty();
        let baseline = args.classifier.iter().find(|name| !Algorithm::ALL.contains(name));
        let names: Vec<&Algorithm> = Algorithm::ALL.iter().filter(is_wanted).chain(baseline).collect();
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
        let bar = ProgressBar::new(names.len() as u64).with_style(style);
        for &name in names {
            bar.set_message(name.name());
            match labelled.rank(&recipe(args, labelled, name)) {
                Ok(ranked) => self.classifiers.push(ranked),
                Err(error) => self.skipped.push(Skipped { name, reason: error.to_string() }),
            }
            bar.inc(1);
        }
        bar.finish_and_clear();
        self.classifiers.sort_by(|a, b| a.energy_ratio.total_cmp(&b.energy_ratio));
        Ok(())
    }
}

fn recipe(args: &Args, labelled: &Labelled, algorithm: Algorithm) -> Recipe {
    let published = labelled.recipe(algorithm);
    Recipe {
        select: args.select,
        pca: args.pca.or(args.select).or(published.pca),
        max_leaves: args.max_leaves.map_or(published.max_leaves, usize::from),
        activation: args.activation,
        ..published
    }
}

impl fmt::Display for Trained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let knobs = self.knobs.join(", ");
        writeln!(f, "Workloads: {}\nGroups: {}\nKnobs: {}", self.workloads, self.groups, printable(&knobs))?;
        let Some(best) = self.best else { return Ok(()) };
        writeln!(f, "\nEnergy against race is replayed, on groups held out of training.")?;
        writeln!(f, "{:<20}{:>9}{:>9}{:>9}", "Classifier", "Accuracy", "Energy", "Worst")?;
        for Ranked { name, accuracy, energy_ratio, worst_energy_ratio } in &self.classifiers {
            writeln!(f, "{name:<20}{:>8.1}%{energy_ratio:>9.3}{worst_energy_ratio:>9.3}", 100.0 * accuracy)?;
        }
        for Skipped { name, reason } in &self.skipped {
            writeln!(f, "Skipped {name}: {}", printable(reason))?;
        }
        writeln!(f, "\nBest: {best}")?;
        self.evaluation.iter().try_for_each(|evaluation| evaluation.fmt(f))
    }
}
