//! What each word of a fixed-point model means. Unused words are zero.

pub const WORDS: usize = 1024;
pub const MAX_FEATURES: usize = 16;
pub const HIDDEN: usize = 16;
pub const MAX_CLASSES: usize = 8;

pub type Words = [i32; WORDS];
/// Features in Q16.16. Those past the model's count are ignored.
pub type Inputs = [i32; MAX_FEATURES];

/// 1 in Q16.16, the format of inputs, activations, slopes and rates.
pub const ONE: i32 = 1 << 16;
/// Weights are Q8.24, so that a small step still moves them.
pub const WEIGHT_BITS: u32 = 24;
/// A rate that suits z-scored features: 1/32.
pub const DEFAULT_RATE: i32 = ONE / 32;

// The header.
pub const FORMAT: usize = 0;
pub const KIND: usize = 1;
pub const FEATURES: usize = 2;
pub const CLASSES: usize = 3;
/// A tree's number of splits, and the link to its root.
pub const SPLITS: usize = 4;
pub const ROOT: usize = 5;

pub const FORMAT_1: i32 = 0x5446_0001;
pub const KIND_TREE: i32 = 1;
pub const KIND_NETWORK: i32 = 2;

/// Per feature: whoever makes the inputs divides the feature by 2 to this power. It is 0 unless the
/// feature does not fit Q16.16: it reaches past 32768, or varies by less than 1/256.
pub const INPUT_EXPONENTS: usize = 8;
/// Per feature: `z = (input - mean) * gain >> shift`. A tree has this folded into its thresholds.
pub const MEANS: usize = INPUT_EXPONENTS + MAX_FEATURES;
pub const GAINS: usize = MEANS + MAX_FEATURES;
pub const GAIN_SHIFTS: usize = GAINS + MAX_FEATURES;
pub const BODY: usize = GAIN_SHIFTS + MAX_FEATURES;

/// A network's unit is 16 weights and then a bias.
pub const UNIT: usize = HIDDEN + 1;
pub const LAYER_1: usize = BODY;
pub const LAYER_2: usize = LAYER_1 + HIDDEN * UNIT;
pub const LAYER_3: usize = LAYER_2 + HIDDEN * UNIT;
pub const NETWORK_END: usize = LAYER_3 + MAX_CLASSES * UNIT;

/// A tree's split is two words from `BODY`: a threshold, and `feature | left << 8 | right << 20`.
/// An input up to the threshold goes left.
pub const MAX_SPLITS: usize = (WORDS - BODY) / 2;
/// A decision tree trained with at most this many leaves always fits.
pub const MAX_LEAVES: usize = MAX_SPLITS + 1;
pub const MAX_DEPTH: usize = crate::classifiers::tree::MAX_DEPTH;
pub const LEFT_SHIFT: u32 = 8;
pub const RIGHT_SHIFT: u32 = 20;
/// A link is the number of a split, or `LEAF | class`.
pub const LINK_MASK: u32 = 0x7ff;
pub const LEAF: u32 = 0x400;
