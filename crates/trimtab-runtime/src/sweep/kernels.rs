//! The built-in workloads. Each stresses one part of the machine, and does the same work on any number of CPUs.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// Memory bandwidth: the STREAM triad.
    Streaming,
    /// Bandwidth with reuse: a five-point stencil.
    Stencil,
    /// Irregular reads: a sparse matrix times a vector.
    Sparse,
    /// Arithmetic: a matrix product that fits in cache.
    Dense,
    /// Memory latency: dependent look-ups in a large table.
    Lookup,
    /// One lock that every thread wants.
    Contended,
}

/// Elements in one of a thread's arrays: 16 MiB, several times a core's share of any last-level cache.
const ELEMENTS: usize = 1 << 21;

impl Kernel {
    pub const ALL: [Kernel; 6] = [
        Kernel::Streaming,
        Kernel::Stencil,
        Kernel::Sparse,
        Kernel::Dense,
        Kernel::Lookup,
        Kernel::Contended,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Kernel::Streaming => "streaming",
            Kernel::Stencil => "stencil",
            Kernel::Sparse => "sparse",
            Kernel::Dense => "dense",
            Kernel::Lookup => "lookup",
            Kernel::Contended => "contended",
        }
    }

    pub fn named(name: &str) -> Option<Kernel> {
        Kernel::ALL.into_iter().find(|kernel| kernel.name().eq_ignore_ascii_case(name))
    }

    /// Shares `rounds`, each a few milliseconds of work, among one thread for each CPU that the process has.
    pub fn run(self, rounds: u64) {
        let (taken, shared) = (AtomicU64::new(0), Mutex::new([0; 64]));
        // The count orders nothing but itself.
        let another = || taken.fetch_add(1, Ordering::Relaxed) < rounds;
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(|| match self {
                    Kernel::Streaming => streaming(another),
                    Kernel::Stencil => stencil(another),
                    Kernel::Sparse => sparse(another),
                    Kernel::Dense => dense(another),
                    Kernel::Lookup => lookup(another),
                    Kernel::Contended => contended(another, &shared),
                });
            }
        });
    }
}

/// A permutation of `0..ELEMENTS` with a single cycle, in an order that no prefetcher follows.
fn scattered(index: usize) -> usize {
    index.wrapping_mul(1_664_525).wrapping_add(1_013_904_223) % ELEMENTS
}

fn streaming(another: impl Fn() -> bool) {
    let (mut a, b, c) = (vec![0.0; ELEMENTS], vec![1.0; ELEMENTS], vec![2.0; ELEMENTS]);
    while another() {
        for ((a, b), c) in a.iter_mut().zip(&b).zip(&c) {
            *a = b + 3.0_f64 * c;
        }
        black_box(&mut a);
    }
}

fn stencil(another: impl Fn() -> bool) {
    const WIDTH: usize = 1024;
    let (mut old, mut new) = (vec![1.0_f64; ELEMENTS], vec![1.0; ELEMENTS]);
    while another() {
        for (row, around) in new[WIDTH..].chunks_mut(WIDTH).zip(old.windows(3 * WIDTH).step_by(WIDTH)) {
            for x in 1..WIDTH - 1 {
                let middle = WIDTH + x;
                row[x] = 0.2
                    * (around[x]
                        + around[middle - 1]
                        + around[middle]
                        + around[middle + 1]
                        + around[middle + WIDTH]);
            }
        }
        std::mem::swap(black_box(&mut old), &mut new);
    }
}

fn sparse(another: impl Fn() -> bool) {
    const PER_ROW: usize = 16;
    let entries: Vec<(u32, f32)> =
        (0..ELEMENTS / 2).map(|at| (scattered(scattered(at)) as u32, 0.5)).collect();
    let (vector, mut product) = (vec![1.0_f64; ELEMENTS], vec![0.0; entries.len() / PER_ROW]);
    while another() {
        for (sum, row) in product.iter_mut().zip(entries.chunks(PER_ROW)) {
            *sum = row.iter().map(|(column, value)| f64::from(*value) * vector[*column as usize]).sum();
        }
        black_box(&mut product);
    }
}

fn dense(another: impl Fn() -> bool) {
    const SIDE: usize = 96;
    let (a, b, mut c) = (vec![0.5_f64; SIDE * SIDE], vec![0.25; SIDE * SIDE], vec![0.0; SIDE * SIDE]);
    while another() {
        for _ in 0..16 {
            for (c_row, a_row) in c.chunks_mut(SIDE).zip(black_box(&a).chunks(SIDE)) {
                for (a, b_row) in a_row.iter().zip(b.chunks(SIDE)) {
                    c_row.iter_mut().zip(b_row).for_each(|(c, b)| *c += a * b);
                }
            }
        }
        black_box(&mut c);
    }
}

fn lookup(another: impl Fn() -> bool) {
    let table: Vec<usize> = (0..ELEMENTS).map(scattered).collect();
    let mut at = 0;
    while another() {
        at = black_box((0..100_000).fold(at, |at, _| table[at]));
    }
}

fn contended(another: impl Fn() -> bool, shared: &Mutex<[u64; 64]>) {
    while another() {
        for _ in 0..50_000 {
            let mut counts = shared.lock().unwrap_or_else(PoisonError::into_inner);
            counts.iter_mut().step_by(8).for_each(|count| *count = count.wrapping_add(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{ELEMENTS, scattered};

    #[test]
    fn the_lookup_visits_its_whole_table() {
        let walk = std::iter::successors(Some(scattered(0)), |at| (*at != 0).then(|| scattered(*at)));
        assert_eq!(walk.count(), ELEMENTS);
    }
}
