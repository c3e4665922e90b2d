//! When a settled tuner may sleep, and what the kernel watches for meanwhile.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use trimtab_host::Result;
use trimtab_host::storage::Reach;
use trimtab_host::storage::sentry::{Alarm, Duty, MOST_POSTS, Post, Sentry, Work};

use super::INTERVAL;
use super::features::{Access, Features, Pattern};
use super::files::{File, Files, StreamKey};
use super::stream::Stream;
use crate::summary::counted;

/// The search takes second looks, and the job may reopen files or join a cgroup; the kernel sees none of it.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// Calm intervals before a sleep. The search needs four to act on a rate that has shifted.
const CALM_STEPS: u32 = 6;
/// The factor by which a rate must shift for the search to look again.
const RATE_SHIFT: f64 = 1.65;

/// The kernel's time on watch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RestSummary {
    pub asleep_s: f64,
    pub ticks: u64,
    /// Measured time of the ticks, which is not in `tuner_cpu_s`.
    pub kernel_cpu_s: f64,
    pub woken_by_class: usize,
    pub woken_by_rate: usize,
    pub woken_by_files: usize,
}

impl fmt::Display for RestSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = counted(self.woken_by_class + self.woken_by_rate + self.woken_by_files, "change");
        write!(
            out,
            "The tuner slept for {:.1} s while the model ran in the kernel, which saw {changes}.",
            self.asleep_s
        )
    }
}

pub type Posts = BTreeMap<StreamKey, Post>;

#[derive(Default)]
pub struct Rest {
    /// The streams that were active in this step.
    posts: Posts,
    calm_in_a_row: u32,
    pub calm_steps: u64,
    asleep_since: Option<Instant>,
    pub summary: Option<RestSummary>,
}

impl Rest {
    pub fn note(&mut self, stream: &Stream, features: &Features, class: usize) {
        let manner = stream.key.manner;
        let work = match (manner.access, manner.pattern) {
            (Access::Read, _) => Work::Returned,
            (Access::Mapped, Pattern::Random) => Work::Jumps,
            (Access::Mapped, Pattern::Scan) => Work::Covered,
        };
        let rate = stream.interval.work(manner) as f64 / stream.interval.seconds.max(1e-3);
        let per_s = (rate / RATE_SHIFT) as u64..=(rate * RATE_SHIFT).ceil() as u64;
        let features =
            std::array::from_fn(|at| features.get(at).map_or(0, |value| (value * 65536.0).round() as i64));
        self.posts.insert(stream.key.clone(), Post { features, class: class as u32, work, per_s });
    }

    /// What to watch, if the tuner may sleep now.
    pub fn end_step(&mut self, calm: bool) -> Option<Posts> {
        let posts = std::mem::take(&mut self.posts);
        self.calm_steps += u64::from(calm);
        self.calm_in_a_row = if calm { self.calm_in_a_row.saturating_add(1) } else { 0 };
        Some(posts)
            .filter(|posts| self.calm_in_a_row >= CALM_STEPS && (1..=MOST_POSTS).contains(&posts.len()))
    }

    pub fn begin(&mut self, sentry: &mut Sentry, posts: Posts, files: &Files) -> Result<Duration> {
        let (keys, posts): (Vec<StreamKey>, Vec<Post>) = posts.into_iter().unzip();
        let duty = |file: &File| match keys.iter().position(|key| Some(key) == file.stream.as_ref()) {
            Some(number) => Duty::Post(number),
            None if matches!(file.reach(), Some(Reach::Outside | Reach::Executable | Reach::NoDisk)) => {
                Duty::Ignored
            }
            None => Duty::Stray,
        };
        sentry.start(&posts, files.all.iter().map(|(id, file)| (*id, duty(file))).collect(), INTERVAL)?;
        self.asleep_since = Some(Instant::now());
        Ok(LONGEST_SLEEP)
    }

    /// Says whether the sleep, if there was one, passed without an alarm.
    pub fn end(&mut self, sentry: &mut Sentry) -> Result<bool> {
        let Some(since) = self.asleep_since.take() else { return Ok(true) };
        let (shift, summary) = (sentry.stop()?, self.summary.get_or_insert_default());
        summary.asleep_s += since.elapsed().as_secs_f64();
        summary.ticks += shift.ticks;
        summary.kernel_cpu_s += shift.busy.as_secs_f64();
        match shift.alarm {
            Some(Alarm::Class) => summary.woken_by_class += 1,
            Some(Alarm::Rate) => summary.woken_by_rate += 1,
            Some(Alarm::Files) => summary.woken_by_files += 1,
            None => {}
        }
        Ok(shift.alarm.is_none())
    }
}
