//! Memory for one message.

use std::collections::TryReserveError;
use std::ops::{Deref, DerefMut, Range};
use std::rc::Rc;

/// A window on some memory, which stays in place when the buffer is moved.
///
/// Clones share the memory until one of them writes, so several sends may read it at once.
#[derive(Clone, Debug, Default)]
pub struct Buffer {
    memory: Rc<Vec<u8>>,
    window: Range<usize>,
}

impl Buffer {
    /// A buffer whose address is `offset` past a multiple of `alignment`. Its pages are faulted in.
    pub fn aligned(bytes: usize, alignment: usize, offset: usize) -> Result<Self, TryReserveError> {
        let capacity = bytes.saturating_add(alignment).saturating_add(offset);
        let mut memory = Vec::new();
        memory.try_reserve_exact(capacity)?;
        memory.resize(capacity, 0);
        let mut buffer = Buffer::from(memory);
        buffer.select(bytes, alignment, offset);
        Ok(buffer)
    }

    /// Moves the window to where [`Buffer::aligned`] would put it, and says whether it fits.
    #[inline]
    pub fn select(&mut self, bytes: usize, alignment: usize, offset: usize) -> bool {
        self.place(bytes, alignment, offset).map(|window| self.window = window).is_some()
    }

    /// Where [`Buffer::select`] would put the window.
    #[inline]
    pub fn place(&self, bytes: usize, alignment: usize, offset: usize) -> Option<Range<usize>> {
        let address = self.memory.as_ptr() as usize;
        let padding = if alignment.is_power_of_two() {
            address.wrapping_neg() & (alignment - 1)
        } else {
            address.checked_next_multiple_of(alignment).map_or(0, |aligned| aligned - address)
        };
        let start = padding.saturating_add(offset);
        (start.saturating_add(bytes) <= self.memory.len()).then(|| start..start + bytes)
    }

    pub fn capacity(&self) -> usize {
        self.memory.len()
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.memory) > 1
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(memory: Vec<u8>) -> Self {
        Buffer { window: 0..memory.len(), memory: Rc::new(memory) }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.memory[self.window.clone()]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut Rc::make_mut(&mut self.memory)[self.window.clone()]
    }
}
