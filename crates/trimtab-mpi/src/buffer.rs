//! Memory for one message.

use std::collections::TryReserveError;
use std::ops::{Deref, DerefMut};

/// Bytes that start at a chosen alignment, and stay in place when the buffer is moved.
#[derive(Debug, Default)]
pub struct Buffer {
    memory: Vec<u8>,
    start: usize,
}

impl Buffer {
    /// A buffer whose address is `offset` past a multiple of `alignment`. Its pages are faulted in.
    pub fn aligned(bytes: usize, alignment: usize, offset: usize) -> Result<Self, TryReserveError> {
        let alignment = alignment.max(1);
        let mut memory = Vec::<u8>::new();
        memory.try_reserve_exact(bytes.saturating_add(alignment))?;
        let start = (offset % alignment + alignment - memory.as_ptr() as usize % alignment) % alignment;
        memory.resize(start + bytes, 0);
        Ok(Buffer { memory, start })
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(memory: Vec<u8>) -> Self {
        Buffer { memory, start: 0 }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..]
    }
}
