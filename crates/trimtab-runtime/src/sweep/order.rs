//! The order of a sweep's settings. Wherever it is cut off, what came before is a useful sample.

use trimtab_host::cpu::{Offer, Setting};

/// Race, then the settings that lower one knob, then the rest. Each part is shuffled the same way every time.
pub fn settings(offer: &Offer) -> Vec<Setting> {
    let (race, mut settings) = (offer.race(), offer.settings());
    fastrand::Rng::with_seed(1).shuffle(&mut settings);
    let lowered = |setting: &Setting| {
        setting.0.iter().filter(|(knob, value)| race.get(**knob) != Some(**value)).count()
    };
    settings.sort_by_key(|setting| lowered(setting).min(2));
    settings
}

#[cfg(test)]
mod tests {
    use trimtab_host::cpu::Knob;

    use super::*;

    #[test]
    fn race_comes_first_and_then_each_knob_alone() {
        let knobs = [(Knob::Cores, vec![1, 2, 4]), (Knob::FreqMhz, vec![1000, 2000])].into();
        let mut order: Vec<_> =
            settings(&Offer { knobs, ..Offer::default() }).iter().map(Setting::to_string).collect();
        order[1..4].sort();
        assert_eq!(order.len(), 6);
        assert_eq!(
            order[..4],
            [
                "cores=4 freq_mhz=2000",
                "cores=1 freq_mhz=2000",
                "cores=2 freq_mhz=2000",
                "cores=4 freq_mhz=1000"
            ]
        );
    }
}
