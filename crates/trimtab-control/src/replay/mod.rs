//! Drives [`Steering`] over a recorded sweep, with each workload's group held out of training.

pub(crate) mod job;

use fastrand::Rng;
use serde::Serialize;
use trimtab_learn::sweep::{Labelled, Point, Sweep, SweepModel, Workload, describe};
use trimtab_learn::{Algorithm, Model, TrainError};

use self::job::{Job, Phase};
use crate::{Goal, Options, Policy, Setting, Space, Steering, SteeringError};

#[derive(Clone, Copy, Debug)]
pub struct Replay {
    /// An interval counts as a second.
    pub options: Options,
    /// How long each phase takes at race.
    pub intervals: usize,
    /// The deviation of every measurement, as a share of it.
    pub noise: f64,
    pub seed: u64,
    /// Workloads per job.
    pub phases: usize,
    /// Gives the policy no training data.
    pub cold: bool,
    /// For the classifier policy.
    pub algorithm: Algorithm,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("the sweep has no energy_j, so only the goal time can be replayed")]
    NoEnergy,
    #[error("no workload was measured at race, which is every knob at its maximum ({0})")]
    NoRace(String),
    #[error("a chain of {wanted} phases needs as many workloads, and the sweep has {found}")]
    TooFewWorkloads { wanted: usize, found: usize },
    #[error("the {0} policy needs training data: another group in the sweep, and no cold start")]
    NoTraining(Policy),
    #[error(transparent)]
    Steering(#[from] SteeringError),
    #[error(transparent)]
    Train(#[from] TrainError),
}

/// Against race.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ratios {
    /// `None` if the sweep has no energies.
    pub energy_ratio: Option<f64>,
    pub time_ratio: f64,
}

/// What the policy did, beside what could have been done.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub policy: Ratios,
    /// Each phase at the one setting that is best in hindsight, within the slowdown.
    pub oracle: Ratios,
    /// The one setting that is best for the other groups.
    pub best_fixed: Ratios,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    pub name: String,
    #[serde(flatten)]
    pub ratios: Comparison,
    /// The setting that the policy held to be best at the end.
    pub setting: String,
    pub switches: usize,
}

/// The jobs that a sweep gives.
#[derive(Debug)]
pub struct Jobs<'a> {
    /// Each is a list of phases. Every workload begins one job.
    pub chains: Vec<Vec<&'a Workload>>,
    /// Workloads that have nothing to be compared with, since they were not measured at race.
    pub without_race: Vec<&'a str>,
}

impl Replay {
    pub fn jobs<'a>(&self, sweep: &'a Sweep) -> Result<Jobs<'a>, ReplayError> {
        if self.options.goal != Goal::Time && !sweep.has_energy() {
            return Err(ReplayError::NoEnergy);
        }
        let race = sweep.race();
        let (usable, others): (Vec<&Workload>, Vec<&Workload>) = sweep
            .workloads
            .iter()
            .partition(|workload| workload.at(&race).is_some_and(|at| self.can_use(at)));
        if usable.is_empty() {
            return Err(ReplayError::NoRace(describe(&sweep.knobs, &race)));
        }
        if !(1..=usable.len()).contains(&self.phases) {
            return Err(ReplayError::TooFewWorkloads { wanted: self.phases, found: usable.len() });
        }
        // Neighbours in a file are often variants of one program, which would make for easy chains.
        let mut ring = usable.clone();
        ring.sort_by_key(|workload| self.rng(&workload.name).u64(..));
        let chain = |first: &&Workload| {
            let from_first = ring.iter().cycle().skip_while(|workload| workload.name != first.name);
            from_first.take(self.phases).copied().collect()
        };
        let without_race = others.iter().map(|workload| workload.name.as_str()).collect();
        Ok(Jobs { chains: usable.iter().map(chain).collect(), without_race })
    }

    /// Replays one of [`Self::jobs`], over the settings at which all its phases were measured.
    pub fn run(&self, sweep: &Sweep, chain: &[&Workload]) -> Result<Outcome, ReplayError> {
        let name = chain.iter().map(|workload| workload.name.as_str()).collect::<Vec<_>>().join(" + ");
        let is_shared = |values: &Vec<f64>| {
            chain.iter().all(|workload| workload.at(values).is_some_and(|point| self.can_use(point)))
        };
        let first = chain.iter().take(1).flat_map(|workload| &workload.points);
        let settings: Vec<Vec<f64>> = first.map(|point| point.values.clone()).filter(is_shared).collect();
        let space = Space::new(sweep.knobs.clone(), settings.clone())?;
        let race = space.race();
        let mut job = Job { phases: Vec::new(), counters: &[] };
        for workload in chain {
            job.phases
                .push(Phase::new(settings.iter().filter_map(|values| workload.at(values)).collect(), race));
        }
        if self.options.policy == Policy::Classifier {
            job.counters = &sweep.counters;
        }

        let others = sweep.without(&chain.iter().map(|workload| workload.group.as_str()).collect::<Vec<_>>());
        let model = self.train(&others)?;
        let counters: Vec<&str> = job.counters.iter().map(String::as_str).collect();
        let steer = |options, model| Steering::new(space.clone(), options, model, &counters);
        let best_fixed: Setting = match &model {
            Some(model) => steer(Options { policy: Policy::Static, ..self.options }, Some(model))?.setting(),
            None => race,
        };
        let mut steering = steer(self.options, model.as_ref().filter(|_| !self.cold))?;
        let (policy, switches) = job.run(&mut steering, self, &mut self.rng(&name));
        let oracle =
            job.held_at(|phase| phase.oracle(self.options.goal, self.options.max_slowdown).unwrap_or(race));
        let ratios = Comparison { policy, oracle, best_fixed: job.held_at(|_| best_fixed) };
        Ok(Outcome { name, ratios, setting: space.describe(steering.kept()), switches })
    }

    fn train(&self, sweep: &Sweep) -> Result<Option<SweepModel>, ReplayError> {
        let (policy, is_empty) = (self.options.policy, sweep.workloads.is_empty());
        if matches!(policy, Policy::Static | Policy::Classifier) && (self.cold || is_empty) {
            return Err(ReplayError::NoTraining(policy));
        }
        let fit = || -> Result<_, TrainError> {
            let labelled = Labelled::new(sweep)?;
            Ok(labelled.classifier(Model::fit(&labelled.data, &labelled.recipe(self.algorithm))?))
        };
        let classifier = (policy == Policy::Classifier).then(fit).transpose()?;
        Ok((!is_empty).then(|| SweepModel::new(sweep, classifier)))
    }

    fn can_use(&self, point: &Point) -> bool {
        self.options.goal == Goal::Time || point.energy_j.is_some()
    }

    /// A workload's noise depends on its name, and not on the order of the rows or the threads.
    fn rng(&self, name: &str) -> Rng {
        let mix = |seed: u64, byte: u8| Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        Rng::with_seed(name.to_lowercase().bytes().fold(Rng::with_seed(self.seed).u64(..), mix))
    }
}

impl Comparison {
    pub fn mean(outcomes: &[Outcome]) -> Comparison {
        let count = outcomes.len() as f64;
        let mean = |part: fn(&Comparison) -> Ratios| {
            let parts = || outcomes.iter().map(|outcome| part(&outcome.ratios));
            Ratios {
                energy_ratio: parts()
                    .map(|ratios| ratios.energy_ratio)
                    .sum::<Option<f64>>()
                    .map(|sum| sum / count),
                time_ratio: parts().map(|ratios| ratios.time_ratio).sum::<f64>() / count,
            }
        };
        Comparison {
            policy: mean(|c| c.policy),
            oracle: mean(|c| c.oracle),
            best_fixed: mean(|c| c.best_fixed),
        }
    }
}
