//! What a search has shown of each size, which is all that a model may learn from. A trial that ended within
//! the noise shows nothing, and so does settling.

use std::collections::BTreeSet;

use trimtab_control::Decision;
use trimtab_host::storage::KiB;

/// A class stands for the winner only if it is within this factor, which is one rung of the search.
const NEAR: f64 = 2.0;

#[derive(Debug, Default)]
pub struct Verdicts {
    /// The rungs of the present search that were measured to be worse than the kept one.
    losers: BTreeSet<usize>,
}

/// The kept size, and those that lost to it.
#[derive(Debug)]
pub struct Finding {
    sizes: Vec<KiB>,
    winner: usize,
    losers: BTreeSet<usize>,
}

impl Verdicts {
    /// Gives a finding if the decision added evidence.
    pub fn note(&mut self, decision: &Decision, sizes: &[KiB]) -> Option<Finding> {
        let (winner, loser) = match *decision {
            Decision::Keep { candidate, over, .. } => (candidate.0, over.0),
            Decision::Undo { candidate, back_to, evidence } if evidence.is_overwhelming_loss() => {
                (back_to.0, candidate.0)
            }
            Decision::Settle { .. } => {
                // The job may behave differently by the next search.
                self.losers.clear();
                return None;
            }
            Decision::Try { .. } | Decision::Undo { .. } => return None,
        };
        self.losers.remove(&winner);
        self.losers.insert(loser);
        Some(Finding { sizes: sizes.to_vec(), winner, losers: self.losers.clone() })
    }
}

impl Finding {
    /// Whether this size lost, or lies beyond one that did: the search takes it that there is a single peak.
    pub fn refutes(&self, size: KiB) -> bool {
        let Some(rung) = nearest(&self.sizes, size) else { return false };
        self.losers.range(rung.min(self.winner)..=rung.max(self.winner)).next().is_some()
    }

    /// The class that stands for the winner, if there is one.
    pub fn label(&self, classes: &[KiB]) -> Option<usize> {
        let winner = self.sizes[self.winner];
        let fits = |class: &usize| factor(classes[*class], winner) <= NEAR && !self.refutes(classes[*class]);
        let distance = |class: &usize| factor(classes[*class], winner);
        (0..classes.len()).filter(fits).min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}

fn factor(a: KiB, b: KiB) -> f64 {
    f64::from(a.0.max(b.0)) / f64::from(a.0.min(b.0).max(1))
}

fn nearest(sizes: &[KiB], size: KiB) -> Option<usize> {
    (0..sizes.len()).min_by(|a, b| factor(sizes[*a], size).total_cmp(&factor(sizes[*b], size)))
}

#[cfg(test)]
mod tests {
    use trimtab_control::{Controller, Goal, Ladder, Sample, Setting};

    use super::*;

    const SIZES: [u32; 11] = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096];

    /// Searches from 128 KiB with the model's `guess`, and gives the classes that would replace that guess.
    fn corrections(classes: &[u32], guess: u32, mut rate: impl FnMut(f64) -> f64) -> BTreeSet<u32> {
        let mut ladder = Ladder::new(SIZES.map(f64::from).to_vec(), Setting(5));
        ladder.suggest(f64::from(guess));
        let (mut controller, mut verdicts) =
            (Controller::new(ladder, Goal::Time, Setting(5)), Verdicts::default());
        let (classes, mut taught) = (Vec::from_iter(classes.iter().copied().map(KiB)), BTreeSet::new());
        for _ in 0..200 {
            let work = rate(f64::from(SIZES[controller.setting().0]));
            for decision in controller.observe(&Sample { seconds: 0.3, work, joules: None }) {
                let finding =
                    verdicts.note(&decision, &SIZES.map(KiB)).filter(|found| found.refutes(KiB(guess)));
                taught.extend(finding.and_then(|found| found.label(&classes)).map(|label| classes[label].0));
            }
        }
        taught
    }

    fn peak_at(best: f64) -> impl Fn(f64) -> f64 {
        move |size| 1000.0 * (size / best).min(best / size).powf(0.8)
    }

    #[test]
    fn settling_after_ties_teaches_nothing() {
        assert_eq!(corrections(&[64, 1024], 1024, |_| 1000.0), BTreeSet::new());
        assert_eq!(corrections(&[16, 128], 16, |_| 1000.0), BTreeSet::new());
    }

    #[test]
    fn a_right_guess_that_noise_hides_is_hardly_ever_corrected() {
        let spoiled = (0..200).filter(|seed| {
            let mut random = fastrand::Rng::with_seed(*seed);
            let rate = |size: f64| 1000.0 * size.min(1024.0).powf(0.05) * (0.5 * (random.f64() - 0.5)).exp();
            !corrections(&[128, 1024], 1024, rate).is_empty()
        });
        let spoiled = spoiled.count();
        assert!(spoiled <= 4, "{spoiled} of 200");
    }

    #[test]
    fn a_guess_that_lost_is_corrected_to_the_class_that_won() {
        assert_eq!(corrections(&[16, 1024], 1024, peak_at(16.0)), [16].into());
        assert_eq!(corrections(&[16, 1024], 16, peak_at(1024.0)), [1024].into());
        assert_eq!(corrections(&[16, 128], 16, peak_at(128.0)), [128].into());
    }

    #[test]
    fn a_class_far_from_the_winner_is_no_label() {
        assert_eq!(corrections(&[16, 1024], 1024, peak_at(128.0)), BTreeSet::new());
    }
}
