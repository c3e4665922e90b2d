//! What is believed before anything is measured: a Gaussian over log time and log power against race.
//!
//! Its covariance has three parts: how known workloads differ from their mean, a smooth part that lets a new
//! workload be unlike all of them, and a rough part that belongs to each setting alone.

use trimtab_learn::sweep::{Cost, Profile, compare};

use super::analytic::Imagined;
use super::space::squared_distance;
use super::{Pair, Space, Spread, TIME, dot};
use crate::Setting;

/// These bound the cost of a step, whatever the size of the machine and the sweep.
const MOST_SETTINGS: usize = 1024;
const MOST_PROFILES: usize = 64;
const IMAGINED: usize = 32;
/// The smooth and the rough part, as shares of the variance among workloads.
const SMOOTH: f64 = 0.1;
const ROUGH: f64 = 0.04;
/// The least deviation of a setting's own part.
const LEAST_ROUGH: f64 = 0.004;
/// The difference in the log of a knob's value over which the smooth part fades.
const LENGTH: f64 = 0.8;
/// The share of the imagined workloads' variance that is added to a sweep of one group, or of too few knobs.
const DOUBT: f64 = 0.4;

/// A sweep's workloads, and where each of its knobs stands in the space.
#[derive(Clone, Copy)]
pub(super) struct Training<'a> {
    pub profiles: &'a [Profile],
    pub knobs: &'a [usize],
}

/// A workload's response at every slot, and its weight among the workloads.
pub(super) struct Member {
    pub weight: f64,
    pub response: Vec<Pair>,
}

/// A slot is a place in `settings`, the part of the space that is searched.
#[derive(Debug)]
pub(super) struct Prior {
    pub settings: Vec<Setting>,
    pub race: usize,
    pub mean: Vec<Pair>,
    pub spread: Vec<Spread>,
    /// Each workload's weighted difference from the mean.
    deviations: Vec<Vec<Pair>>,
    smooth: Vec<Pair>,
    rough: Vec<Pair>,
    /// Where each slot lies, in lengths over which the smooth part fades.
    places: Vec<Vec<f64>>,
}

impl Prior {
    pub fn new(space: &Space, training: Option<Training>) -> Prior {
        let settings = space.thinned(MOST_SETTINGS);
        let race = settings.partition_point(|setting| *setting < space.race());
        let shares: Vec<Vec<f64>> =
            settings.iter().map(|&setting| space.shares(space.values(setting))).collect();
        let imagine = |workload: &Imagined| Member {
            weight: 1.0 / IMAGINED as f64,
            response: shares.iter().map(|shares| workload.response(shares)).collect(),
        };
        let imagined: Vec<Member> = Imagined::ensemble(space.knobs(), IMAGINED).iter().map(imagine).collect();
        let (mean, deviations) = match training {
            None => moments(&imagined, 1.0),
            Some(training) => {
                let (mean, mut deviations) = moments(&training.members(space, &settings), 1.0);
                deviations.extend(moments(&imagined, training.doubt(space)).1);
                (mean, deviations)
            }
        };
        let mut spread = vec![[0.0; 3]; settings.len()];
        for deviation in &deviations {
            for (sums, [time, power]) in spread.iter_mut().zip(deviation) {
                *sums = [sums[0] + time * time, sums[1] + time * power, sums[2] + power * power];
            }
        }
        let smooth: Vec<Pair> = spread.iter().map(|v| [v[0], v[2]].map(|v| (SMOOTH * v).sqrt())).collect();
        let mut rough: Vec<Pair> =
            spread.iter().map(|v| [v[0], v[2]].map(|v| ROUGH * v + LEAST_ROUGH.powi(2))).collect();
        rough[race] = [0.0; 2];
        for (slot, sums) in spread.iter_mut().enumerate() {
            sums[0] += smooth[slot][0].powi(2) + rough[slot][0];
            sums[2] += smooth[slot][1].powi(2) + rough[slot][1];
        }
        let places =
            shares.iter().map(|shares| shares.iter().map(|share| share / LENGTH).collect()).collect();
        Prior { settings, race, mean, spread, deviations, smooth, rough, places }
    }

    pub fn slot(&self, setting: Setting) -> usize {
        self.settings.binary_search(&setting).unwrap_or(self.race)
    }

    /// The covariance of every slot with the time, and with the power, of one slot.
    pub fn covariances(&self, slot: usize) -> [Vec<Pair>; 2] {
        let [mut with_time, mut with_power] = [(); 2].map(|()| vec![[0.0; 2]; self.settings.len()]);
        for deviation in &self.deviations {
            add_scaled(&mut with_time, deviation, deviation[slot][0]);
            add_scaled(&mut with_power, deviation, deviation[slot][1]);
        }
        for (other, place) in self.places.iter().enumerate() {
            // Matérn 3/2: smooth, yet it allows the knee that a saturated memory bus makes.
            let distance = (3.0 * squared_distance(place, &self.places[slot])).sqrt();
            let likeness = (1.0 + distance) * (-distance).exp();
            with_time[other][0] += likeness * self.smooth[other][0] * self.smooth[slot][0];
            with_power[other][1] += likeness * self.smooth[other][1] * self.smooth[slot][1];
        }
        with_time[slot][0] += self.rough[slot][0];
        with_power[slot][1] += self.rough[slot][1];
        [with_time, with_power]
    }
}

impl Training<'_> {
    /// The one setting that is best on average, among those that keep every workload within the slowdown.
    pub fn best_fixed(&self, space: &Space, weights: Pair, max_slowdown: Option<f64>) -> Setting {
        let settings = space.thinned(MOST_SETTINGS);
        let members = self.members(space, &settings);
        let limit = max_slowdown.map_or(f64::INFINITY, f64::ln_1p) + 1e-12;
        let is_fast = |&slot: &usize| members.iter().all(|member| member.response[slot][TIME] <= limit);
        let cost = |slot: usize| -> f64 {
            members.iter().map(|member| member.weight * dot(weights, member.response[slot]).exp()).sum()
        };
        let costs = (0..settings.len()).filter(is_fast).map(|slot| (cost(slot), settings[slot]));
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(space.race(), |(_, setting)| setting)
    }

    /// How much of the imagined workloads' variety is kept: more, the less the sweep says about this space.
    fn doubt(&self, space: &Space) -> f64 {
        let unswept = (0..space.knobs().len()).any(|knob| !self.knobs.contains(&knob));
        let costs = || self.profiles.iter().flat_map(|profile| &profile.costs);
        let unmetered = costs().all(|cost| cost.energy_j.is_none());
        let race: Vec<f64> = self.knobs.iter().map(|&knob| space.values(space.race())[knob]).collect();
        let beyond = |(at, most): (usize, &f64)| costs().all(|cost| cost.values[at] < *most);
        if unswept || unmetered || race.iter().enumerate().any(beyond) {
            return DOUBT;
        }
        let mut groups: Vec<&str> = self.profiles.iter().map(|profile| profile.group.as_str()).collect();
        groups.sort_unstable();
        groups.dedup();
        DOUBT / (groups.len() as f64).powf(1.5)
    }

    /// Every group weighs the same, however many variants it has.
    fn members(&self, space: &Space, settings: &[Setting]) -> Vec<Member> {
        let count = self.profiles.len().min(MOST_PROFILES);
        let profiles: Vec<&Profile> =
            (0..count).map(|at| &self.profiles[at * self.profiles.len() / count]).collect();
        let weight =
            |profile: &Profile| 1.0 / profiles.iter().filter(|p| p.group == profile.group).count() as f64;
        let total: f64 = profiles.iter().map(|profile| weight(profile)).sum();
        let member = |profile: &&Profile| Member {
            weight: weight(profile) / total,
            response: self.response(profile, space, settings),
        };
        profiles.iter().map(member).collect()
    }

    /// A setting that was not swept follows the typical workload, corrected by the measured settings near it.
    fn response(&self, profile: &Profile, space: &Space, settings: &[Setting]) -> Vec<Pair> {
        let typical = Imagined::typical(space.knobs());
        let residual = |cost: &Cost| {
            let mut shares = vec![0.0; space.knobs().len()];
            self.knobs
                .iter()
                .zip(&cost.values)
                .for_each(|(&knob, &value)| shares[knob] = space.share(knob, value));
            let [time, power] = typical.response(&shares);
            let residuals =
                [Some(cost.time_s.ln() - time), cost.energy_j.map(|j| (j / cost.time_s).ln() - power)];
            (shares, residuals)
        };
        let measured: Vec<(Vec<f64>, [Option<f64>; 2])> = profile.costs.iter().map(residual).collect();
        let fill = |setting: Setting| -> Pair {
            let values: Vec<f64> = self.knobs.iter().map(|&knob| space.values(setting)[knob]).collect();
            let shares = space.shares(space.values(setting));
            let exact = profile.costs.binary_search_by(|cost| compare(&cost.values, &values));
            let base = typical.response(&shares);
            [0, 1].map(|channel| {
                let interpolated = || {
                    let (mut sum, mut total) = (0.0, f64::MIN_POSITIVE);
                    for (place, residuals) in &measured {
                        let Some(residual) = residuals[channel] else { continue };
                        let distance: f64 =
                            self.knobs.iter().map(|&knob| (place[knob] - shares[knob]).powi(2)).sum();
                        let weight = (distance + 1e-9).powi(-2);
                        (sum, total) = (sum + weight * residual, total + weight);
                    }
                    sum / total
                };
                base[channel] + exact.ok().and_then(|at| measured[at].1[channel]).unwrap_or_else(interpolated)
            })
        };
        let race = fill(space.race());
        settings.iter().map(|&setting| fill(setting)).map(|at| [at[0] - race[0], at[1] - race[1]]).collect()
    }
}

/// The weighted mean, and deviations whose products add up to `scale` times the covariance.
fn moments(members: &[Member], scale: f64) -> (Vec<Pair>, Vec<Vec<Pair>>) {
    let mut mean = vec![[0.0; 2]; members.first().map_or(0, |member| member.response.len())];
    members.iter().for_each(|member| add_scaled(&mut mean, &member.response, member.weight));
    let deviation = |member: &Member| {
        let size = (scale * member.weight).sqrt();
        member.response.iter().zip(&mean).map(|(at, mean)| [0, 1].map(|c| size * (at[c] - mean[c]))).collect()
    };
    let deviations = members.iter().map(deviation).collect();
    (mean, deviations)
}

pub(super) fn add_scaled(sums: &mut [Pair], terms: &[Pair], factor: f64) {
    for (sum, term) in sums.as_flattened_mut().iter_mut().zip(terms.as_flattened()) {
        *sum += factor * term;
    }
}
