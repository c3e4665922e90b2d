//! Touching memory, and filling and checking verified messages.

use std::hint::black_box;

use fastrand::Rng;

use crate::language::schedule::step::Sweep;

/// Reads and writes every word.
pub fn touch(data: &mut [u8]) {
    let (words, rest) = data.as_chunks_mut::<8>();
    let unchanged = black_box(0);
    words.iter_mut().for_each(|word| *word = (u64::from_ne_bytes(*word) ^ unchanged).to_ne_bytes());
    rest.iter_mut().for_each(|byte| *byte ^= unchanged as u8);
    black_box(data);
}

/// Writes a random seed, and then the random bytes that follow from it.
pub fn fill(data: &mut [u8]) {
    if let Some((seed, rest)) = data.split_first_chunk_mut() {
        *seed = fastrand::u64(..).to_le_bytes();
        let mut random = Rng::with_seed(u64::from_le_bytes(*seed));
        rest.chunks_mut(8).for_each(|word| word.copy_from_slice(&random.u64(..).to_le_bytes()[..word.len()]));
    }
}

/// The bits that differ from what [`fill`] wrote. An error in the seed makes half of them seem wrong.
pub fn bit_errors(data: &[u8]) -> u64 {
    let Some((seed, rest)) = data.split_first_chunk() else { return 0 };
    let mut random = Rng::with_seed(u64::from_le_bytes(*seed));
    let wrong = |word: &[u8]| -> u32 {
        word.iter().zip(random.u64(..).to_le_bytes()).map(|(found, sent)| (found ^ sent).count_ones()).sum()
    };
    rest.chunks(8).map(wrong).map(u64::from).sum()
}

/// Walks over `region` from `position`, where the statement last stopped.
pub fn sweep(sweep: Sweep, region: &mut [u8], position: &mut usize) {
    let (width, mut random, unchanged) = (sweep.access_bytes as usize, Rng::new(), black_box(0));
    let Some(last) = (sweep.region_bytes as usize).checked_sub(width) else { return };
    for _ in 0..sweep.accesses {
        let start = match sweep.stride_bytes {
            Some(_) if *position <= last => *position,
            Some(_) => Some(*position % (last + width)).filter(|&start| start <= last).unwrap_or(0),
            None => random.usize(..=last / width) * width,
        };
        black_box(&mut region[start..start + width]).iter_mut().for_each(|byte| *byte ^= unchanged);
        *position = start + sweep.stride_bytes.unwrap_or(0) as usize;
    }
}

#[test]
fn verification_counts_the_flipped_bits() {
    let mut message = [0; 101];
    fill(&mut message);
    assert_eq!(bit_errors(&message), 0);
    message[9] ^= 0b101;
    message[100] ^= 0b1000;
    assert_eq!(bit_errors(&message), 3);
}
