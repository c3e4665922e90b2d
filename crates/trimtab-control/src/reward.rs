//! What is measured, and what counts as better.

use serde::{Deserialize, Serialize};

/// What the job did in one interval at one setting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub seconds: f64,
    /// In any unit that does not depend on the setting.
    pub work: f64,
    pub joules: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    #[default]
    Time,
    Energy,
    /// The product of energy and delay.
    Edp,
}

impl Goal {
    /// The logarithm of the reward, so that differences are ratios. `None` if the sample cannot say.
    pub fn log_reward(self, sample: &Sample) -> Option<f64> {
        let per_second = (sample.work / sample.seconds).ln();
        let per_joule = || sample.joules.map(|joules| (sample.work / joules).ln());
        let reward = match self {
            Goal::Time => per_second,
            Goal::Energy => per_joule()?,
            Goal::Edp => per_second + per_joule()?,
        };
        reward.is_finite().then_some(reward)
    }
}
