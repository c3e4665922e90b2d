//! The settings on offer, and the part of them that a search considers.

use trimtab_learn::sweep::{MAX_KNOBS, canonical, describe};

use super::SteeringError;
use crate::Setting;

/// Every setting that a machine or a sweep offers, as knob values. A [`Setting`] is a place in that list.
#[derive(Clone, Debug)]
pub struct Space {
    knobs: Vec<String>,
    settings: Vec<Vec<f64>>,
    race: Setting,
    /// The smallest value of each knob.
    least: Vec<f64>,
}

impl Space {
    /// One of the settings must be race: every knob at its largest value.
    pub fn new(knobs: Vec<String>, settings: Vec<Vec<f64>>) -> Result<Space, SteeringError> {
        let is_setting =
            |values: &Vec<f64>| values.len() == knobs.len() && values.iter().all(|v| v.is_finite());
        if knobs.len() > MAX_KNOBS || settings.is_empty() || !settings.iter().all(is_setting) {
            return Err(SteeringError::BadSpace);
        }
        let knobs: Vec<String> = knobs.iter().map(|knob| canonical(knob)).collect();
        let extremes = |pick: fn(f64, f64) -> f64| -> Vec<f64> {
            (0..knobs.len())
                .filter_map(|knob| settings.iter().map(|values| values[knob]).reduce(pick))
                .collect()
        };
        let (least, most) = (extremes(f64::min), extremes(f64::max));
        let race = settings.iter().position(|values| *values == most);
        let race = Setting(race.ok_or_else(|| SteeringError::NoRace(describe(&knobs, &most)))?);
        Ok(Space { knobs, settings, race, least })
    }

    pub fn knobs(&self) -> &[String] {
        &self.knobs
    }

    pub fn race(&self) -> Setting {
        self.race
    }

    /// One value per knob. Panics on a setting of another space.
    pub fn values(&self, setting: Setting) -> &[f64] {
        &self.settings[setting.0]
    }

    /// A setting for people, such as `cores=4 freq_mhz=800`.
    pub fn describe(&self, setting: Setting) -> String {
        describe(&self.knobs, self.values(setting))
    }

    /// The logarithm of how much of each resource the values leave to the job: 0 at race, and negative below.
    pub(super) fn shares(&self, values: &[f64]) -> Vec<f64> {
        values.iter().enumerate().map(|(knob, &value)| self.share(knob, value)).collect()
    }

    pub(super) fn share(&self, knob: usize, value: f64) -> f64 {
        let (least, most) = (self.least[knob], self.values(self.race)[knob]);
        // A switch or a level has no natural ratio, so its lowest value counts as half.
        let ratio = match least {
            _ if value == most => 1.0,
            ..=0.0 => 0.5 + 0.5 * (value - least) / (most - least),
            _ => value / most,
        };
        if ratio.is_nan() { 0.0 } else { ratio.clamp(1e-4, 1e4).ln() }
    }

    /// The setting closest to the given values of some knobs, with the others at their largest.
    pub(super) fn nearest(&self, knobs: &[usize], values: &[f64]) -> Setting {
        let mut wanted = vec![0.0; self.knobs.len()];
        knobs.iter().zip(values).for_each(|(&knob, &value)| wanted[knob] = self.share(knob, value));
        let distances = self.settings.iter().map(|values| squared_distance(&self.shares(values), &wanted));
        distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(self.race, |(at, _)| Setting(at))
    }

    /// At most `limit` settings in order, race among them. Knobs with many values lose some, fewest near race.
    pub(super) fn thinned(&self, limit: usize) -> Vec<Setting> {
        let all_levels: Vec<Vec<f64>> = (0..self.knobs.len()).map(|knob| self.levels(knob)).collect();
        let mut counts: Vec<usize> = all_levels.iter().map(Vec::len).collect();
        let mut levels = all_levels.clone();
        let mut kept: Vec<Setting> = (0..self.settings.len()).map(Setting).collect();
        while kept.len() > limit {
            let Some(knob) =
                (0..counts.len()).filter(|&knob| counts[knob] > 2).max_by_key(|&knob| counts[knob])
            else {
                let distance = |setting: &Setting| -self.shares(self.values(*setting)).iter().sum::<f64>();
                kept.sort_by(|a, b| {
                    distance(a).total_cmp(&distance(b)).then((*b == self.race).cmp(&(*a == self.race)))
                });
                kept.truncate(limit);
                kept.sort();
                break;
            };
            counts[knob] = counts[knob] * 7 / 8;
            levels[knob] = self.spread(knob, &all_levels[knob], counts[knob]);
            let is_level =
                |(value, levels): (&f64, &Vec<f64>)| levels.binary_search_by(|v| v.total_cmp(value)).is_ok();
            let on_levels = |setting: &Setting| self.values(*setting).iter().zip(&levels).all(is_level);
            kept = (0..self.settings.len()).map(Setting).filter(on_levels).collect();
        }
        kept
    }

    fn levels(&self, knob: usize) -> Vec<f64> {
        let mut levels: Vec<f64> = self.settings.iter().map(|values| values[knob]).collect();
        levels.sort_by(f64::total_cmp);
        levels.dedup_by_key(|level| level.to_bits());
        levels
    }

    /// Up to `count` of the levels, both ends among them.
    fn spread(&self, knob: usize, levels: &[f64], count: usize) -> Vec<f64> {
        let lowest = self.share(knob, levels[0]);
        let pick = |step: usize| {
            let share = lowest * (1.0 - step as f64 / (count - 1) as f64).powf(1.75);
            levels[levels.partition_point(|&level| self.share(knob, level) < share).min(levels.len() - 1)]
        };
        let mut picked: Vec<f64> = (0..count - 1).map(pick).chain(levels.last().copied()).collect();
        picked.dedup();
        picked
    }
}

pub(super) fn squared_distance(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| (a - b).powi(2)).sum()
}
