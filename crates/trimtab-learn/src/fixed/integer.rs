//! Inference and learning in integers alone, written so that eBPF C can follow it line by line.
//!
//! Loops have constant bounds, `>>` on `i64` is arithmetic, and both divisions are unsigned. For any
//! words and inputs whatever, no index is out of range and nothing overflows; the comments give the bounds.
#![allow(clippy::needless_range_loop)]

use super::layout::*;

/// Z-scores, activations and logits stay within 1024.
pub const MAX_SIGNAL: i64 = 1 << 26;
/// Slopes stay within 16.
pub const MAX_SLOPE: i64 = 1 << 20;
/// A step whose largest gradient exceeds 4 is shortened, so that an outlier cannot throw the weights away.
pub const MAX_GRADIENT: u64 = 4 << 16;
/// Every step shrinks the weights by `rate` over 2 to this power, which keeps endless training stable.
pub const DECAY_BITS: u32 = 12;
pub const GAIN_MASK: i32 = (1 << 30) - 1;
/// log2(e), and the coefficients of a cubic for 2^-x on [0, 1), in Q16.16.
pub const LOG2_E: i64 = 94_548;
pub const EXP_CUBIC: [i64; 3] = [45_312, 15_139, 2_595];

type Signals = [i32; HIDDEN];

fn saturate(value: i64, low: i64, high: i64) -> i32 {
    value.clamp(low, high) as i32
}

/// The class for these inputs, always below [`MAX_CLASSES`].
pub fn predict(words: &Words, inputs: &Inputs) -> u32 {
    if words[KIND] == KIND_NETWORK {
        best_class(words, &forward(words, inputs).logits)
    } else {
        walk(words, inputs)
    }
}

fn walk(words: &Words, inputs: &Inputs) -> u32 {
    let mut link = words[ROOT] as u32 & LINK_MASK;
    for _ in 0..MAX_DEPTH {
        if link >= MAX_SPLITS as u32 {
            break;
        }
        let threshold = words[BODY + 2 * link as usize];
        let packed = words[BODY + 2 * link as usize + 1] as u32;
        let input = inputs[packed as usize & (MAX_FEATURES - 1)];
        link = (packed >> if input > threshold { RIGHT_SHIFT } else { LEFT_SHIFT }) & LINK_MASK;
    }
    link & (MAX_CLASSES as u32 - 1)
}

/// Everything that a pass through the network computes.
pub struct Pass {
    pub scaled: Signals,
    pub first: Signals,
    pub second: Signals,
    /// Only the first [`MAX_CLASSES`] are used.
    pub logits: Signals,
}

pub fn forward(words: &Words, inputs: &Inputs) -> Pass {
    let mut scaled = [0; MAX_FEATURES];
    for i in 0..MAX_FEATURES {
        // Under 2^32 times under 2^30.
        let product =
            (i64::from(inputs[i]) - i64::from(words[MEANS + i])) * i64::from(words[GAINS + i] & GAIN_MASK);
        scaled[i] = saturate(product >> (words[GAIN_SHIFTS + i] & 63), -MAX_SIGNAL, MAX_SIGNAL);
    }
    // A floor of zero is the ReLU.
    let first = layer(words, LAYER_1, HIDDEN, &scaled, 0);
    let second = layer(words, LAYER_2, HIDDEN, &first, 0);
    Pass { scaled, first, second, logits: layer(words, LAYER_3, MAX_CLASSES, &second, -MAX_SIGNAL) }
}

fn layer(words: &Words, start: usize, units: usize, input: &Signals, floor: i64) -> Signals {
    let mut output = [0; HIDDEN];
    for unit in 0..units {
        let at = start + unit * UNIT;
        // 17 terms of at most 2^31 times 2^26.
        let mut sum = i64::from(words[at + HIDDEN]) * i64::from(ONE);
        for i in 0..HIDDEN {
            sum += i64::from(words[at + i]) * i64::from(input[i]);
        }
        output[unit] = saturate(sum >> WEIGHT_BITS, floor, MAX_SIGNAL);
    }
    output
}

/// The first of the model's classes with the greatest logit.
fn best_class(words: &Words, logits: &Signals) -> u32 {
    let mut best = 0;
    for class in 1..MAX_CLASSES {
        if (class as i32) < words[CLASSES] && logits[class] > logits[best] {
            best = class;
        }
    }
    best as u32
}

/// One step of SGD on softmax cross-entropy. `rate` is Q16.16, and is taken to be from 0 to 1.
/// Gives the class predicted before the step. A tree, or an unknown label, changes nothing.
pub fn learn(words: &mut Words, inputs: &Inputs, label: u32, rate: i32) -> u32 {
    if words[KIND] != KIND_NETWORK || label >= MAX_CLASSES as u32 || label as i32 >= words[CLASSES] {
        return predict(words, inputs);
    }
    let rate = i64::from(rate.clamp(0, ONE));
    let pass = forward(words, inputs);
    let best = best_class(words, &pass.logits);
    let mut third = softmax(words, &pass.logits, pass.logits[best as usize]);
    third[label as usize] -= ONE;
    let second = backward(words, LAYER_3, MAX_CLASSES, &pass.second, &third);
    let first = backward(words, LAYER_2, HIDDEN, &pass.first, &second);
    // Clipping each gradient on its own would bend the step, and long training would then diverge.
    let steepest = MAX_GRADIENT
        .max(largest_gradient(&third, &pass.second))
        .max(largest_gradient(&second, &pass.first))
        .max(largest_gradient(&first, &pass.scaled));
    // In Q8.24, and at most 1.
    let stride = (((rate as u64) << 8) * MAX_GRADIENT / steepest) as i64;
    descend(words, LAYER_3, MAX_CLASSES, &pass.second, &third, stride, rate);
    descend(words, LAYER_2, HIDDEN, &pass.first, &second, stride, rate);
    descend(words, LAYER_1, HIDDEN, &pass.scaled, &first, stride, rate);
    best
}

fn softmax(words: &Words, logits: &Signals, greatest: i32) -> Signals {
    let mut chances = [0; HIDDEN];
    let mut sum = 0u64;
    for class in 0..MAX_CLASSES {
        if (class as i32) < words[CLASSES] {
            chances[class] = exp_of_negative(i64::from(greatest) - i64::from(logits[class]));
            sum += chances[class] as u64;
        }
    }
    for class in 0..MAX_CLASSES {
        // The greatest logit put ONE into the sum.
        chances[class] = (((chances[class] as u64) << 16) / sum) as i32;
    }
    chances
}

/// e^-x in Q16.16, for x from 0 to 2^27.
pub(super) fn exp_of_negative(x: i64) -> i32 {
    let halvings = (x * LOG2_E) >> 16;
    let (whole, fraction) = (halvings >> 16, halvings & 0xffff);
    if whole > 16 {
        return 0;
    }
    let inner = EXP_CUBIC[1] - ((EXP_CUBIC[2] * fraction) >> 16);
    let outer = EXP_CUBIC[0] - ((inner * fraction) >> 16);
    ((i64::from(ONE) - ((outer * fraction) >> 16)) >> whole) as i32
}

/// From the slopes at a layer's units, those before the ReLU that fed it.
fn backward(words: &Words, start: usize, units: usize, input: &Signals, slopes: &Signals) -> Signals {
    let mut before = [0; HIDDEN];
    for i in 0..HIDDEN {
        // 16 terms of at most 2^31 times 2^20.
        let mut sum = 0;
        for unit in 0..units {
            sum += i64::from(words[start + unit * UNIT + i]) * i64::from(slopes[unit]);
        }
        before[i] = if input[i] > 0 { saturate(rounded(sum, WEIGHT_BITS), -MAX_SLOPE, MAX_SLOPE) } else { 0 };
    }
    before
}

/// The largest slope times the largest input, the bias's 1 included, in Q16.16.
fn largest_gradient(slopes: &Signals, input: &Signals) -> u64 {
    let (mut slope, mut signal) = (0, ONE as u32);
    for i in 0..HIDDEN {
        slope = slopes[i].unsigned_abs().max(slope);
        signal = input[i].unsigned_abs().max(signal);
    }
    (u64::from(slope) * u64::from(signal)) >> 16
}

fn descend(
    words: &mut Words,
    start: usize,
    units: usize,
    input: &Signals,
    slopes: &Signals,
    stride: i64,
    rate: i64,
) {
    for unit in 0..units {
        let at = start + unit * UNIT;
        // In Q8.24: at most 2^20 times 2^24, over 2^16.
        let push = rounded(i64::from(slopes[unit]) * stride, 16);
        for i in 0..HIDDEN {
            words[at + i] = moved(words[at + i], push, input[i], rate);
        }
        words[at + HIDDEN] = moved(words[at + HIDDEN], push, ONE, rate);
    }
}

fn moved(weight: i32, push: i64, input: i32, rate: i64) -> i32 {
    // At most 2^28 times 2^26, and 2^31 times 2^16.
    let step = rounded(push * i64::from(input), 16) + rounded(i64::from(weight) * rate, 16 + DECAY_BITS);
    saturate(i64::from(weight) - step, i64::from(i32::MIN), i64::from(i32::MAX))
}

/// A shift to the nearest value. A plain shift rounds down, and would make every weight drift.
fn rounded(value: i64, bits: u32) -> i64 {
    (value + (1 << (bits - 1))) >> bits
}
