//! Runs the model, in user space or the kernel, and teaches it what the verifier has measured.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_host::storage::sentry::Sentry;
use trimtab_host::storage::{Engine, KiB};
use trimtab_learn::fixed::FixedModel;
use trimtab_learn::fixed::layout::{DEFAULT_RATE, Inputs};

use super::features::Features;
use super::files::{Files, StreamKey};
use super::model::ReadaheadModel;
use super::rest::{Rest, RestSummary};
use super::stream::Stream;
use crate::live::Context;
use crate::plan::Plan;
use crate::summary::counted;
use crate::{Error, Result, stall};

/// By default the model moves into the kernel after this many calm intervals, which have then cost about as
/// much CPU time as loading it does. docs/kernel.md has the figures.
const INTERVALS_TO_REPAY_LOADING: u64 = 100;
/// Intervals from before a search that its verdicts label.
const EXAMPLES: usize = 4;
const MOST_PASSES: usize = 64;
/// A lesson ends soon after the model agrees: late enough for a margin, and early enough to spare what it knew.
const AGREEING_PASSES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Kernel,
    User,
}

#[derive(Clone, Debug, Default)]
pub struct LearningPlan {
    /// `None` starts in user space, and moves into the kernel once that pays.
    pub infer: Option<Place>,
    pub learn: Option<Place>,
    /// Where to write the adapted model.
    pub save: Option<PathBuf>,
}

/// What was really done, whatever was asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LearningSummary {
    /// Absent unless inference ran in the kernel.
    pub kernel: Option<RestSummary>,
    /// Where the latest step of SGD ran.
    pub learned_in: Option<Place>,
    pub labels: usize,
    pub steps: usize,
}

pub struct Adviser {
    model: ReadaheadModel,
    plan: LearningPlan,
    /// The model in integers, if the kernel or learning may need it. The kernel's copy is always equal.
    fixed: Option<FixedModel>,
    sentry: Option<Sentry>,
    rest: Rest,
    examples: BTreeMap<StreamKey, Vec<Inputs>>,
    done: LearningSummary,
}

fn quantise(model: &ReadaheadModel) -> Result<FixedModel, String> {
    let predictor = model.predictor().ok_or("there is no model")?;
    FixedModel::quantise(&predictor.model).map_err(|error| error.to_string())
}

fn learner(model: &ReadaheadModel) -> Result<FixedModel, String> {
    let advice = "only a network can learn; pass --model one from `trimtab train --classifier mlp`";
    Some(quantise(model)?).filter(FixedModel::is_network).ok_or_else(|| advice.to_owned())
}

impl LearningPlan {
    /// Finds out before a long run that its result would be lost.
    pub(crate) fn check(&self, model: &ReadaheadModel) -> Result<()> {
        let Some(path) = &self.save else { return Ok(()) };
        let refuse = |cause: String| Error::Refused(format!("--save-model {}: {cause}", path.display()));
        learner(model).map_err(refuse)?;
        let absolute = std::path::absolute(path).map_err(|cause| refuse(cause.to_string()))?;
        match absolute.parent().filter(|_| !path.is_dir()).map(tempfile::tempfile_in) {
            Some(Ok(_)) => Ok(()),
            Some(Err(cause)) => Err(refuse(cause.kind().to_string())),
            None => Err(refuse("it is a folder".into())),
        }
    }
}

impl Adviser {
    pub fn new(plan: &Plan, context: &mut Context) -> Self {
        let (model, mut plan) = (plan.readahead.model.clone(), plan.readahead.learning.clone());
        if let Some(Err(cause)) = plan.learn.map(|_| learner(&model)) {
            context.note(format!("Nothing was learned: {cause}."));
            plan.learn = None;
        }
        let wanted = plan.learn.is_some() || plan.infer == Some(Place::Kernel);
        let mut adviser = Adviser {
            model,
            plan,
            fixed: None,
            sentry: None,
            rest: Rest::default(),
            examples: BTreeMap::new(),
            done: LearningSummary::default(),
        };
        if wanted {
            adviser.quantise(context);
        }
        adviser
    }

    fn quantise(&mut self, context: &mut Context) {
        match quantise(&self.model) {
            Ok(fixed) => self.fixed = Some(fixed),
            Err(cause) => self.leave_kernel(&cause, context),
        }
    }

    fn leave_kernel(&mut self, cause: &dyn std::fmt::Display, context: &mut Context) {
        if [self.plan.infer, self.plan.learn].contains(&Some(Place::Kernel)) {
            context.note(format!(
                "The model could not run in the kernel, so tuning went on in user space: {cause}."
            ));
        }
        (self.plan.infer, self.plan.learn) = (Some(Place::User), self.plan.learn.map(|_| Place::User));
        self.sentry = None;
    }

    /// Loads the kernel's side at the first call, and gives it up for good at the first failure.
    fn in_kernel<T>(
        &mut self,
        context: &mut Context,
        work: impl FnOnce(&mut Sentry, &mut Rest) -> trimtab_host::Result<T>,
    ) -> Option<T> {
        let (fixed, predictor) = (self.fixed.as_ref()?, self.model.predictor()?);
        let load = || Sentry::new(Engine::new(fixed.words())?, &predictor.columns);
        let sentry = self.sentry.take().map_or_else(load, Ok);
        let outcome = sentry.and_then(|sentry| work(self.sentry.insert(sentry), &mut self.rest));
        outcome.inspect_err(|cause| self.leave_kernel(cause, context)).ok()
    }

    /// The model's value for an active stream that is not on trial.
    pub fn advise(&mut self, stream: &Stream, features: &Features) -> Option<KiB> {
        let predictor = self.model.predictor()?;
        let Some(fixed) = &self.fixed else { return predictor.predict(features) };
        let inputs = fixed.encode(&predictor.row(features));
        let class = fixed.predict(&inputs);
        self.rest.note(stream, features, class);
        let examples = self.examples.entry(stream.key.clone()).or_default();
        examples.insert(0, inputs);
        examples.truncate(EXAMPLES);
        predictor.sizes.get(class).copied()
    }

    /// Learns from the stream's latest trial, if that showed a winner.
    pub fn hear(&mut self, stream: &mut Stream, context: &mut Context) {
        let Some(finding) = stream.finding.take().filter(|_| self.plan.learn.is_some()) else { return };
        let Some((fixed, predictor)) = self.fixed.as_ref().zip(self.model.predictor()) else { return };
        let Some(label) = finding.label(&predictor.sizes) else { return };
        let mut examples = self.examples.get(&stream.key).cloned().unwrap_or_default();
        // A prediction that was not measured to be worse may be better still.
        examples.retain(|inputs| {
            let class = fixed.predict(inputs);
            class == label || predictor.sizes.get(class).is_some_and(|size| finding.refutes(*size))
        });
        self.done.labels += usize::from(!examples.is_empty());
        let passes = (0..MOST_PASSES).map(|_| {
            examples.iter().filter(|inputs| self.step(inputs, label, context) != Some(label)).count()
        });
        passes.filter(|wrong| *wrong == 0).take(AGREEING_PASSES).for_each(drop);
    }

    /// One step of SGD. Gives the class predicted before it.
    fn step(&mut self, inputs: &Inputs, label: usize, context: &mut Context) -> Option<usize> {
        self.done.steps += 1;
        if self.plan.learn == Some(Place::Kernel) {
            let taught = self.in_kernel(context, |sentry, _| {
                let class = sentry.engine.learn(inputs, label as u32, DEFAULT_RATE)?;
                let adapted = FixedModel::from_words(&sentry.engine.words()?);
                Ok((class, adapted.map_err(|error| trimtab_host::Error::Unavailable(error.to_string()))?))
            });
            if let Some((class, adapted)) = taught {
                (self.fixed, self.done.learned_in) = (Some(adapted), Some(Place::Kernel));
                return Some(class as usize);
            }
        }
        let fixed = self.fixed.as_mut()?;
        let class = fixed.learn(inputs, label, DEFAULT_RATE);
        self.done.learned_in = Some(Place::User);
        if let Some(Err(cause)) = self.sentry.as_mut().map(|sentry| sentry.engine.swap(fixed.words())) {
            self.leave_kernel(&cause, context);
        }
        Some(class)
    }

    /// Ends a step. If it was `calm`, the kernel may take over the watch; the answer is for how long.
    pub fn rest(&mut self, calm: bool, files: &Files, context: &mut Context) -> Option<Duration> {
        let posts = self.rest.end_step(calm);
        match self.plan.infer {
            Some(Place::User) => return None,
            None if self.rest.calm_steps < INTERVALS_TO_REPAY_LOADING => return None,
            _ if self.fixed.is_none() => self.quantise(context),
            _ => {}
        }
        let posts = posts?;
        self.in_kernel(context, |sentry, rest| rest.begin(sentry, posts, files))
    }

    /// Takes the watch back. Says whether the job behaved the same way throughout.
    pub fn rouse(&mut self, context: &mut Context) -> bool {
        self.sentry.is_none() || self.in_kernel(context, |sentry, rest| rest.end(sentry)) == Some(true)
    }

    pub fn waker(&self) -> Option<BorrowedFd<'_>> {
        self.sentry.as_ref().map(Sentry::waker)
    }

    pub fn summarise(&mut self, plan: &Plan, context: &mut Context) -> LearningSummary {
        self.done.kernel = self.rest.summary;
        if let Some(rest) = self.done.kernel.filter(|_| self.plan.infer == Some(Place::Kernel)) {
            context.note(rest.to_string());
        }
        if let Some(place) = self.done.learned_in {
            let place = if place == Place::Kernel { "the kernel" } else { "user space" };
            let (labels, steps) =
                (counted(self.done.labels, "verified value"), counted(self.done.steps, "step"));
            context.note(format!("The model learned from {labels}, by {steps} in {place}."));
        }
        if let Some(path) = &self.plan.save {
            let state =
                if self.done.steps > 0 { "adapted model" } else { "model, which had nothing to learn from," };
            context.note(match stall::guarded(|| plan.as_user(|| self.save(path))) {
                Ok(()) => format!("Saved the {state} as {}; it is not signed.", path.display()),
                Err(error) => format!("The adapted model could not be saved: {error}."),
            });
        }
        self.done.clone()
    }

    fn save(&self, path: &std::path::Path) -> Result<()> {
        let (fixed, predictor) = self
            .fixed
            .as_ref()
            .zip(self.model.predictor())
            .ok_or_else(|| Error::refused("there is no model"))?;
        let model = fixed.to_model(predictor.model.features(), predictor.model.classes());
        model.map_err(Error::refused)?.save(path).map_err(Error::refused)
    }
}
