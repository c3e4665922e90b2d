//! The plan for a power budget: each workload's, and their mix.

mod runs;
mod sweeps;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;
use trimtab_control::allot::{Choice, Cluster, MOST_NODES};

use super::grouped;
use super::words::{clipped, listed, scaled};
use crate::summary::counted;
use crate::{Error, Result};

const LARGEST_W: f64 = 1e12;

pub struct Terms {
    pub cluster: Cluster,
    /// What the meter leaves out of a running node's watts. It replaces the base that a run was given.
    pub base_w: Option<f64>,
    pub max_slowdown: Option<f64>,
}

/// Where the times and joules come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Measured,
    Estimated,
    Replayed,
    Mixed,
}

/// A workload's settings, with race first. Rates are against race, and watts hold the base power.
struct Workload {
    name: String,
    source: Source,
    settings: Vec<(String, Choice)>,
}

/// In the mix, the workloads take the cluster in turn, and each would hold it equally long at race.
#[derive(Debug, Serialize)]
pub struct Plan {
    source: Source,
    budget_w: f64,
    /// As if nodes could be divided, so that it does not jump with the budget.
    throughput_ratio: f64,
    /// Absent if the budget runs no node at race.
    whole_node_throughput_ratio: Option<f64>,
    /// The most that any workload runs on.
    nodes: u64,
    /// With several workloads, the best setting for all of them.
    one_setting: Option<OneSetting>,
    workloads: Vec<WorkloadPlan>,
    /// What was left out or assumed.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
struct OneSetting {
    setting: String,
    throughput_ratio: f64,
}

#[derive(Debug, Serialize)]
struct WorkloadPlan {
    name: String,
    source: Source,
    throughput_ratio: f64,
    whole_node_throughput_ratio: Option<f64>,
    nodes: u64,
    watts: f64,
    settings: Vec<Share>,
    race: Share,
}

#[derive(Debug, Serialize)]
struct Share {
    setting: String,
    nodes: u64,
    node_w: f64,
    time_ratio: f64,
}

impl Plan {
    /// Each file is a sweep, a summary, or a folder with runs in it.
    pub fn read(files: &[PathBuf], terms: &Terms) -> Result<Plan> {
        let cluster = &terms.cluster;
        if cluster.all_idle_w() > cluster.budget_w {
            let (idle, budget) = (scaled(cluster.all_idle_w(), "W"), scaled(cluster.budget_w, "W"));
            return Err(Error::Refused(format!(
                "the nodes draw {idle} when all are idle, and the budget is {budget}"
            )));
        }
        let (runs, sweeps): (Vec<PathBuf>, Vec<PathBuf>) =
            files.iter().cloned().partition(|file| holds_runs(file));
        let mut notes = Vec::new();
        let mut workloads = sweeps::read(&sweeps, terms.base_w.unwrap_or(0.0), &mut notes)?;
        workloads.extend(runs::read(&runs, terms.base_w, &mut notes)?);
        if workloads.is_empty() {
            return Err(Error::Refused(format!("there is nothing to plan from: {}", notes.join("; "))));
        }
        let is_quick =
            |choice: &Choice| terms.max_slowdown.is_none_or(|most| choice.rate * (1.0 + most) >= 1.0 - 1e-9);
        workloads.iter_mut().for_each(|workload| workload.settings.retain(|(_, choice)| is_quick(choice)));
        let plans = workloads.iter().map(|workload| workload.plan(cluster)).collect::<Result<Vec<_>>>()?;
        let below_idle =
            plans.iter().filter(|plan| plan.settings.iter().any(|share| share.node_w < cluster.idle_w));
        note(
            &mut notes,
            "at a setting below --idle-power, which is counted instead (is --base-power missing?)",
            "workload",
            below_idle.map(|plan| &plan.name).collect(),
        );
        let whole: Option<Vec<f64>> = plans.iter().map(|plan| plan.whole_node_throughput_ratio).collect();
        Ok(Plan {
            source: if plans.iter().all(|plan| plan.source == plans[0].source) {
                plans[0].source
            } else {
                Source::Mixed
            },
            budget_w: cluster.budget_w,
            throughput_ratio: mix(plans.iter().map(|plan| plan.throughput_ratio)),
            whole_node_throughput_ratio: whole.map(|ratios| mix(ratios.into_iter())),
            nodes: plans.iter().map(|plan| plan.nodes).max().unwrap_or(0),
            one_setting: one_setting(&workloads, cluster),
            workloads: plans,
            notes,
        })
    }
}

impl Workload {
    fn plan(&self, cluster: &Cluster) -> Result<WorkloadPlan> {
        let choices: Vec<Choice> = self.settings.iter().map(|(_, choice)| *choice).collect();
        let (name, race) = (clipped(&self.name, 80), choices[0]);
        let least =
            choices.iter().fold(race, |least, &next| if next.watts < least.watts { next } else { least });
        if race.watts <= cluster.idle_w {
            return Err(Error::Refused(format!(
                "{name} draws {} at race, which is no more than --idle-power; give what the meter leaves out as --base-power",
                scaled(race.watts, "W")
            )));
        }
        if cluster.nodes.is_none() && cluster.budget_w / least.watts > MOST_NODES as f64 {
            return Err(Error::Refused(format!(
                "{name} draws only {}, so the budget would run over {MOST_NODES} nodes; check its joules, or give --nodes",
                scaled(least.watts, "W")
            )));
        }
        let (best, at_race) = (cluster.allot(&choices), cluster.allot(&[race]));
        let race_throughput = cluster.divisible_throughput(&[race]);
        if best.nodes_at.is_empty() {
            return Err(Error::Refused(format!(
                "a budget of {} runs no node: one node of {name} needs {}{}",
                scaled(cluster.budget_w, "W"),
                scaled(cluster.all_idle_w() + cluster.added_w(least), "W"),
                if cluster.idle_w > 0.0 { ", with the idle ones" } else { " at its thriftiest setting" }
            )));
        }
        let share = |&(at, nodes): &(usize, u64)| {
            let (setting, Choice { watts, rate }) = self.settings[at].clone();
            Share { setting, nodes, node_w: watts, time_ratio: 1.0 / rate }
        };
        let race_nodes = at_race.nodes_at.first().map_or(0, |(_, nodes)| *nodes);
        Ok(WorkloadPlan {
            name: self.name.clone(),
            source: self.source,
            throughput_ratio: cluster.divisible_throughput(&choices) / race_throughput,
            whole_node_throughput_ratio: (race_nodes > 0).then(|| best.throughput / at_race.throughput),
            nodes: best.nodes_at.iter().map(|(_, nodes)| nodes).sum(),
            watts: best.watts,
            settings: best.nodes_at.iter().map(share).collect(),
            race: share(&(0, race_nodes)),
        })
    }
}

/// Times add up, so this is the harmonic mean.
fn mix(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    ratios.len() as f64 / ratios.map(f64::recip).sum::<f64>()
}

fn one_setting(workloads: &[Workload], cluster: &Cluster) -> Option<OneSetting> {
    let throughput = |choice: Choice| cluster.divisible_throughput(&[choice]);
    let ratios = workloads.iter().flat_map(|workload| {
        let at_race = throughput(workload.settings[0].1);
        let fitting =
            workload.settings.iter().filter(|(_, choice)| !cluster.allot(&[*choice]).nodes_at.is_empty());
        fitting.map(move |(setting, choice)| (setting, throughput(*choice) / at_race))
    });
    let common = grouped(ratios, |(setting, _)| *setting).into_iter();
    let common = common.filter(|(_, ratios)| ratios.len() == workloads.len() && ratios.len() > 1);
    let mixes = common.map(|(setting, ratios)| OneSetting {
        setting: setting.clone(),
        throughput_ratio: mix(ratios.iter().map(|(_, ratio)| *ratio)),
    });
    mixes.max_by(|a, b| a.throughput_ratio.total_cmp(&b.throughput_ratio))
}

/// One line for all that share a cause, however many they are.
fn note(notes: &mut Vec<String>, cause: &str, noun: &str, names: Vec<impl AsRef<str>>) {
    if !names.is_empty() {
        notes.push(format!("{} {cause}: {}", counted(names.len(), noun), listed(names.iter())));
    }
}

/// A pipe can be read only once, and is taken for a sweep.
fn holds_runs(path: &Path) -> bool {
    let opens_with_brace = || {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).is_ok()
            && encoding_rs::UTF_8.decode(&start).0.trim_start().starts_with('{')
    };
    path.is_dir()
        || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        || (path.is_file() && opens_with_brace())
}

/// Reads a power such as `12000`, `400 kW` or `1.2MW`.
pub fn parse_budget(text: &str) -> Result<f64, &'static str> {
    let text = text.trim();
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    let scale = match unit.strip_suffix(['W', 'w']).unwrap_or(unit) {
        "" => 1.0,
        "k" | "K" => 1e3,
        "M" => 1e6,
        "G" => 1e9,
        "m" => return Err("write MW for megawatts; a small m would mean milliwatts"),
        _ => return Err("give a power in W, kW, MW or GW, such as 400kW"),
    };
    if number.contains(',') {
        return Err("a comma could mean decimals or thousands; write 1.5kW or 1500");
    }
    let watts = number.trim_end().parse().ok().map(|number: f64| number * scale);
    watts
        .filter(|watts| *watts > 0.0 && *watts <= LARGEST_W)
        .ok_or("give a power above 0 and up to 1000 GW, such as 400kW")
}

#[cfg(test)]
mod tests {
    use super::parse_budget;

    #[test]
    fn a_budget_may_have_a_unit() {
        for text in
            ["1500000", "1.5e6", "1500000W", " 1500 kW ", "1500KW", "1500k", "1.5MW", "1.5 Mw", "0.0015GW"]
        {
            assert_eq!(parse_budget(text), Ok(1.5e6), "{text}");
        }
        for text in ["", "kW", "0", "-5", "NaN", "inf", "1e99", "1,500", "2mw", "3 kWh", "5 J", "４"] {
            assert!(parse_budget(text).is_err(), "{text}");
        }
    }
}
