//! Workloads from runs. A "setting" is then the flags that the runs were tuned with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use trimtab_control::allot::Choice;

use super::{Source, Workload, note};
use crate::Result;
use crate::fleet::find::{Found, Skipped, find};
use crate::fleet::run::Run;
use crate::fleet::{grouped, median};
use crate::live::cpu::summary::EnergySummary;
use crate::summary::{Label, counted};

/// The notes name this many of the summaries that cannot be read.
const MOST_SKIPPED: usize = 10;

#[derive(Clone, Copy)]
struct Metered<'a> {
    run: &'a Run,
    energy: &'a EnergySummary,
}

pub(super) fn read(
    places: &[PathBuf],
    base_w: Option<f64>,
    notes: &mut Vec<String>,
) -> Result<Vec<Workload>> {
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let Found { runs, skipped, .. } = find(places)?;
    notes.extend(skipped.iter().take(MOST_SKIPPED).map(Skipped::line));
    if skipped.len() > MOST_SKIPPED {
        notes
            .push(format!("{} more cannot be read; `fleet report` names them", skipped.len() - MOST_SKIPPED));
    }
    let folders =
        |holds: fn(&Run) -> bool| runs.iter().filter(|run| holds(run)).map(|run| &run.folder).collect();
    note(notes, "left out, having failed", "run", folders(Run::failed));
    let unmetered = "left out, with no joules (run with --goal energy, and a meter or --power-model)";
    note(notes, unmetered, "run", folders(|run| !run.failed() && run.energy.is_none()));

    let by_job =
        grouped(runs.iter().filter(|run| run.slurm_job.is_some()), |run| (run.slurm_job, &run.command));
    let widths: BTreeMap<_, usize> =
        by_job.into_iter().map(|(job, runs)| (job, grouped(runs, |run| &run.node).len())).collect();
    let metered = runs.iter().filter(|run| !run.failed());
    let metered = metered.filter_map(|run| Some(Metered { run, energy: run.energy.as_ref()? }));
    // On more nodes a command does less on each, and two kinds of meter count different things.
    let alike = grouped(metered, |&Metered { run, energy }| {
        (&run.command, widths.get(&(run.slurm_job, &run.command)).copied().unwrap_or(1), &energy.source)
    });
    let meters = grouped(alike.keys(), |(command, width, _)| (*command, *width));
    let (mut workloads, mut unjudged, mut untuned) = (Vec::new(), Vec::new(), Vec::new());
    for (&(command, width, meter), runs) in &alike {
        let mut name = command.join(" ");
        if width > 1 {
            name += &format!(" on {}", counted(width, "node"));
        }
        if meters[&(command, width)].len() > 1 {
            name += &format!(" ({meter})");
        }
        let workload = workload(name, runs, base_w, &mut unjudged);
        untuned.extend(
            workload.iter().filter(|workload| workload.settings.len() == 1).map(|only| only.name.clone()),
        );
        workloads.extend(workload);
    }
    let cause = "left out, with no estimate against race (add a run of the same command with --observe)";
    note(notes, cause, "run", unjudged);
    note(notes, "known only at race, so with nothing to gain", "workload", untuned);
    Ok(workloads)
}

/// `None` if nothing is known of race. Tuned runs that cannot be set against it go to `unjudged`.
fn workload<'a>(
    name: String,
    runs: &[Metered<'a>],
    base_w: Option<f64>,
    unjudged: &mut Vec<&'a String>,
) -> Option<Workload> {
    let base_w = base_w.unwrap_or_else(|| runs.iter().map(|run| run.energy.base_w).fold(0.0, f64::max));
    let mut by_tuning = grouped(runs.iter().copied(), |metered| &metered.run.tuning);
    let at_race = by_tuning.remove(&None).unwrap_or_default();
    let race_s = median(at_race.iter().filter_map(Metered::time_for_the_work));
    let race_w = median(at_race.iter().map(|run| run.watts(base_w)))
        .or_else(|| median(runs.iter().filter_map(|run| Some(run.estimate(base_w)?.race_w))));
    let mut is_measured = runs.iter().all(|run| run.energy.label == Label::Measured);
    let mut settings = Vec::from_iter(race_w.map(|watts| ("race".to_owned(), Choice { watts, rate: 1.0 })));
    for (flags, tuned) in by_tuning {
        let compared = || {
            let rate = race_s? / median(tuned.iter().filter_map(Metered::time_for_the_work))?;
            Some(Choice { watts: median(tuned.iter().map(|run| run.watts(base_w)))?, rate })
        };
        let estimated = || {
            let estimates = || tuned.iter().filter_map(|run| run.estimate(base_w));
            let watts = race_w? * median(estimates().map(|estimate| estimate.power_ratio))?;
            Some(Choice { watts, rate: median(estimates().map(|estimate| estimate.time_ratio))?.recip() })
        };
        match compared().or_else(|| estimated().inspect(|_| is_measured = false)) {
            Some(choice) => settings.push((flags.clone().unwrap_or_default(), choice)),
            None => unjudged.extend(tuned.iter().map(|metered| &metered.run.folder)),
        }
    }
    let source = if is_measured { Source::Measured } else { Source::Estimated };
    race_w.map(|_| Workload { name, source, settings })
}

/// What a tuned run's own probes say of race.
struct Estimate {
    race_w: f64,
    power_ratio: f64,
    time_ratio: f64,
}

impl Metered<'_> {
    /// With `base_w` in place of the run's own base.
    fn watts(&self, base_w: f64) -> f64 {
        self.energy.joules / self.energy.seconds - self.energy.base_w + base_w
    }

    /// A run that was only watched for a while did an unknown amount of work.
    fn time_for_the_work(&self) -> Option<f64> {
        self.run.exit.map(|_| self.run.seconds).filter(|seconds| *seconds >= 1e-9)
    }

    fn estimate(&self, base_w: f64) -> Option<Estimate> {
        let (time_ratio, own_base_w) = (self.run.estimated_time_ratio?, self.energy.base_w);
        let metered_w = self.watts(own_base_w) * time_ratio / self.run.estimated_energy_ratio? - own_base_w;
        let race_w = metered_w + base_w;
        (metered_w > 0.0).then(|| Estimate { race_w, power_ratio: self.watts(base_w) / race_w, time_ratio })
    }
}
