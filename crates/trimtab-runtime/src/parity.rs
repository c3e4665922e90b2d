//! Holds the model in the running kernel against the Rust code, for the tests and the benchmarks.

use fastrand::Rng;
use trimtab_host::storage::Engine;
use trimtab_learn::fixed::integer;
use trimtab_learn::fixed::layout::*;

use crate::Result;

/// Inputs that each model meets.
const PER_MODEL: usize = 100;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Parity {
    pub differing: usize,
    /// How often each class came out, which shows that the inputs exercise the model.
    pub classes: [usize; MAX_CLASSES],
}

/// A value within `bits`, or for `None` one of any size, and often an extreme.
fn value(rng: &mut Rng, bits: Option<u32>) -> i32 {
    match (bits, rng.u8(..5)) {
        (Some(bits), _) => rng.i32(-(1 << bits)..1 << bits),
        (None, 0) => i32::MAX,
        (None, 1) => i32::MIN,
        (None, 2) => rng.i32(-2..=2),
        (None, _) => rng.i32(..) >> rng.u32(..24),
    }
}

/// Half are networks on the scale of real ones, where nothing saturates. The rest are networks and trees of
/// any words at all.
fn model(rng: &mut Rng, number: usize) -> Words {
    let is_tame = number.is_multiple_of(2);
    let mut words: Words = std::array::from_fn(|_| value(rng, is_tame.then_some(WEIGHT_BITS - 1)));
    words[KIND] = if number % 4 == 3 { KIND_TREE } else { KIND_NETWORK };
    if is_tame || rng.u8(..8) > 0 {
        words[CLASSES] = rng.i32(2..=MAX_CLASSES as i32);
    }
    if is_tame {
        words[MEANS..GAINS].fill_with(|| value(rng, Some(14)));
        words[GAINS..GAIN_SHIFTS].fill_with(|| rng.i32(1 << 28..1 << 30));
        words[GAIN_SHIFTS..BODY].fill(29);
    } else if words[KIND] == KIND_TREE {
        // Few leaves, so that some walks reach the greatest depth.
        let mut link = || if rng.u8(..12) == 0 { LEAF | rng.u32(..8) } else { rng.u32(..=MAX_SPLITS as u32) };
        words[ROOT] = link() as i32;
        for (split, packed) in words[BODY + 1..].iter_mut().step_by(2).enumerate() {
            *packed = (split as u32 & 0xff | link() << LEFT_SHIFT | link() << RIGHT_SHIFT) as i32;
        }
    }
    words
}

/// `check` gives Rust's class for some inputs, and whether the kernel did exactly the same.
fn compare(
    count: usize,
    seed: u64,
    mut check: impl FnMut(&mut Engine, &mut Words, &Inputs, &mut Rng) -> Result<(u32, bool)>,
) -> Result<Parity> {
    let (mut rng, mut words) = (Rng::with_seed(seed), [0; WORDS]);
    let (mut engine, mut parity) = (Engine::new(&words)?, Parity::default());
    for number in 0..count {
        if number.is_multiple_of(PER_MODEL) {
            words = model(&mut rng, number / PER_MODEL);
            engine.swap(&words)?;
        }
        let bits = (rng.u8(..4) > 0).then_some(17);
        let inputs = std::array::from_fn(|_| value(&mut rng, bits));
        let (class, is_same) = check(&mut engine, &mut words, &inputs, &mut rng)?;
        parity.classes[class as usize] += 1;
        parity.differing += usize::from(!is_same);
    }
    Ok(parity)
}

/// Compares the class, and a network's logits.
pub fn inference(count: usize, seed: u64) -> Result<Parity> {
    compare(count, seed, |engine, words, inputs, _| {
        let class = integer::predict(words, inputs);
        let mut is_same = engine.predict(inputs)? == class;
        if words[KIND] == KIND_NETWORK {
            is_same &= engine.logits()? == integer::forward(words, inputs).logits.map(i64::from);
        }
        Ok((class, is_same))
    })
}

/// Compares the class and all the words after every step.
pub fn learning(count: usize, seed: u64) -> Result<Parity> {
    compare(count, seed, |engine, words, inputs, rng| {
        let label = if rng.u8(..50) == 0 { value(rng, None) as u32 } else { rng.u32(..=MAX_CLASSES as u32) };
        let rate = if rng.u8(..10) == 0 { value(rng, None) } else { rng.i32(0..=DEFAULT_RATE) };
        let class = integer::learn(words, inputs, label, rate);
        Ok((class, engine.learn(inputs, label, rate)? == class && engine.words()? == *words))
    })
}
