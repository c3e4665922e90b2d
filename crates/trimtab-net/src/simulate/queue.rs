//! Things that are due at a time, earliest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Times are never negative, so their bits sort as they do. Ties go to the lesser item.
pub struct Queue<T>(BinaryHeap<Reverse<(u64, T)>>);

impl<T: Ord + Copy> Queue<T> {
    pub fn new() -> Self {
        Queue(BinaryHeap::new())
    }

    pub fn push(&mut self, due: f64, item: T) {
        self.0.push(Reverse((due.abs().to_bits(), item)));
    }

    pub fn peek(&self) -> Option<(f64, T)> {
        self.0.peek().map(|&Reverse((bits, item))| (f64::from_bits(bits), item))
    }

    pub fn pop(&mut self) -> Option<(f64, T)> {
        self.0.pop().map(|Reverse((bits, item))| (f64::from_bits(bits), item))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn retain(&mut self, keep: impl Fn(f64, T) -> bool) {
        self.0.retain(|&Reverse((bits, item))| keep(f64::from_bits(bits), item));
    }
}

/// Values with small numbers that are used again.
pub struct Slab<T> {
    pub items: Vec<T>,
    free: Vec<u32>,
}

impl<T> Slab<T> {
    pub fn new() -> Self {
        Slab { items: Vec::new(), free: Vec::new() }
    }

    pub fn insert(&mut self, item: T) -> u32 {
        let Some(id) = self.free.pop() else {
            self.items.push(item);
            return self.items.len() as u32 - 1;
        };
        self.items[id as usize] = item;
        id
    }

    /// The value stays readable until the next `insert`.
    pub fn release(&mut self, id: u32) {
        self.free.push(id);
    }

    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }
}
