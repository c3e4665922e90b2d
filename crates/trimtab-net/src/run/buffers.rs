//! A task's message buffers, which are allocated before the steps that use them run.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::memory;
use crate::language::ast::Touching;
use crate::language::schedule::step::{Direction, Home, Payload, Step, StepKind, Transfer};
use crate::language::source::{Fault, Span};
use crate::transport::Buffer;

const MAX_PENDING: usize = 1 << 20;
/// Unique messages take turns in this much memory, which is more than a cache holds.
const UNIQUE_BYTES: u64 = 256 << 20;
/// What a buffer is taken to cost besides its bytes.
const OVERHEAD_BYTES: u64 = 1024;

/// Where a buffer is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    /// An operation takes the first that no pending one holds.
    Recycled(usize),
    Numbered(u32),
    /// By capacity.
    Unique(u64),
    /// A clone of a numbered buffer, which is just dropped.
    Shared,
}

#[derive(Default)]
pub struct Buffers {
    recycled: Vec<Option<Buffer>>,
    numbered: HashMap<u32, Option<Buffer>>,
    unique: HashMap<u64, VecDeque<Buffer>>,
    unique_bytes: u64,
    allocated_bytes: u64,
    pub region: Buffer,
    /// The number of asynchronous operations under way.
    pub pending: usize,
}

impl Payload {
    fn capacity(&self) -> u64 {
        self.bytes.saturating_add(self.alignment).saturating_add(self.offset)
    }
}

impl Transfer {
    /// Whether it leaves its buffer as it is.
    pub(super) fn only_reads(&self) -> bool {
        self.direction == Direction::Send && self.payload.touching == Touching::None
    }
}

fn memory_limit() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit) / 2
}

/// Replaces `buffer` if it is too small.
fn grow(buffer: &mut Option<Buffer>, capacity: u64, allocated: &mut u64, span: Span) -> Result<(), Fault> {
    let present = buffer.as_ref().map(|buffer| buffer.capacity() as u64);
    if present >= Some(capacity) {
        return Ok(());
    }
    *allocated = allocated.saturating_add(capacity - present.unwrap_or(0));
    *buffer = None;
    *buffer = (*allocated <= memory_limit()).then(|| Buffer::aligned(capacity as usize, 0, 0).ok()).flatten();
    buffer.as_ref().map(drop).ok_or_else(|| too_much(span))
}

fn too_much(span: Span) -> Fault {
    span.fault(
        "this needs more than half the machine's memory",
        "use smaller messages, or await completion sooner",
    )
}

impl Buffers {
    /// Allocates what `steps` will need, and gives the operations then pending.
    pub fn prepare(&mut self, steps: &[Step], mut pending: usize) -> Result<usize, Fault> {
        for Step { span, kind } in steps {
            match kind {
                StepKind::Transfer(transfer) => {
                    self.reserve(&transfer.payload, pending, *span)?;
                    if transfer.is_async && !transfer.only_reads() && transfer.payload.home != Home::Unique {
                        self.reserve(&Payload { home: Home::Recycled, ..transfer.payload }, pending, *span)?;
                    }
                    pending += usize::from(transfer.is_async);
                    if pending > MAX_PENDING {
                        return Err(too_many(*span));
                    }
                }
                StepKind::Wait => pending = 0,
                StepKind::Multicast { payload, .. } => self.reserve(payload, pending, *span)?,
                StepKind::Reduce(reduction) => {
                    self.reserve(&reduction.sent, pending, *span)?;
                    self.reserve(&reduction.received, pending + 1, *span)?;
                }
                StepKind::Sweep(sweep) => {
                    let mut region = Some(std::mem::take(&mut self.region));
                    grow(&mut region, sweep.region_bytes, &mut self.allocated_bytes, *span)?;
                    self.region = region.unwrap_or_default();
                }
                StepKind::Repeat(count, body) => pending = self.prepare_loop(*count, body, pending, *span)?,
                StepKind::Timed { body, .. } => pending = self.prepare_loop(2, body, pending, *span)?,
                _ => {}
            }
        }
        Ok(pending)
    }

    /// Follows a loop until a repetition needs nothing new.
    fn prepare_loop(
        &mut self,
        count: u64,
        body: &[Step],
        mut pending: usize,
        span: Span,
    ) -> Result<usize, Fault> {
        for done in 1..=count {
            let before = (pending, self.allocated_bytes);
            pending = self.prepare(body, pending)?;
            if before == (pending, self.allocated_bytes) {
                break;
            }
            // From the second repetition on, growth is steady, so a hopeless loop need not fill the memory first.
            let to_come = |growth: u64| growth.saturating_mul(count - done);
            if done == 2 && pending > before.0 {
                if to_come((pending - before.0) as u64) > MAX_PENDING as u64 {
                    return Err(too_many(span));
                } else if to_come(self.allocated_bytes - before.1) > memory_limit() {
                    return Err(too_much(span));
                }
            }
        }
        Ok(pending)
    }

    fn reserve(&mut self, payload: &Payload, pending: usize, span: Span) -> Result<(), Fault> {
        let capacity = payload.capacity();
        let slot = match payload.home {
            Home::Recycled => self.recycled_slot(pending),
            Home::Numbered(number) => Slot::Numbered(number),
            Home::Unique => {
                let ring = self.unique.entry(capacity).or_default();
                if ring.is_empty() || self.unique_bytes < UNIQUE_BYTES {
                    let mut fresh = None;
                    grow(&mut fresh, capacity, &mut self.allocated_bytes, span)?;
                    self.unique_bytes += capacity + OVERHEAD_BYTES;
                    fresh.into_iter().for_each(|fresh| ring.push_front(fresh));
                }
                return Ok(());
            }
        };
        let buffer = match slot {
            Slot::Recycled(index) => &mut self.recycled[index],
            Slot::Numbered(number) => self.numbered.entry(number).or_default(),
            Slot::Unique(_) | Slot::Shared => return Ok(()),
        };
        grow(buffer, capacity, &mut self.allocated_bytes, span)
    }

    #[inline]
    fn recycled_slot(&mut self, index: usize) -> Slot {
        if self.recycled.len() <= index {
            self.recycled.resize(index + 1, None);
        }
        Slot::Recycled(index)
    }

    /// The one that a blocking message would take now, if it has been allocated.
    pub fn next_recycled(&mut self) -> Option<&mut Buffer> {
        self.recycled.get_mut(self.pending)?.as_mut()
    }

    /// A buffer for a message, until it is put back. A numbered one that is in use is replaced by a recycled one.
    #[inline]
    pub fn take(&mut self, payload: &Payload, only_reads: bool, span: Span) -> Result<(Buffer, Slot), Fault> {
        let own = match payload.home {
            Home::Recycled => None,
            Home::Unique => {
                let ring = self.unique.get_mut(&payload.capacity());
                Some((ring.and_then(VecDeque::pop_front), Slot::Unique(payload.capacity())))
            }
            Home::Numbered(number) => match self.numbered.get_mut(&number) {
                Some(Some(buffer)) if only_reads => Some((Some(buffer.clone()), Slot::Shared)),
                Some(kept) if kept.as_ref().is_some_and(|it| !it.is_shared()) => {
                    Some((kept.take(), Slot::Numbered(number)))
                }
                _ => None,
            },
        };
        let (mut buffer, slot) = own.unwrap_or_else(|| {
            let slot = self.recycled_slot(self.pending);
            (self.recycled[self.pending].take(), slot)
        });
        if buffer.as_ref().is_none_or(|buffer| (buffer.capacity() as u64) < payload.capacity()) {
            grow(&mut buffer, payload.capacity(), &mut self.allocated_bytes, span)?;
        }
        let mut buffer = buffer.ok_or_else(|| too_much(span))?;
        buffer.select(payload.bytes as usize, payload.alignment as usize, payload.offset as usize);
        Ok((buffer, slot))
    }

    #[inline]
    pub fn put_back(&mut self, buffer: Buffer, slot: Slot) {
        match slot {
            Slot::Recycled(index) => self.recycled[index] = Some(buffer),
            Slot::Numbered(number) => drop(self.numbered.insert(number, Some(buffer))),
            Slot::Unique(capacity) => self.unique.entry(capacity).or_default().push_back(buffer),
            Slot::Shared => {}
        }
    }

    pub fn count_pending(&mut self, span: Span) -> Result<(), Fault> {
        self.pending += 1;
        if self.pending > MAX_PENDING { Err(too_many(span)) } else { Ok(()) }
    }

    /// Touches one buffer, or all that are not in use.
    pub fn touch(&mut self, which: Option<Home>) {
        let buffers: Vec<&mut Option<Buffer>> = match which {
            None => self.recycled.iter_mut().chain(self.numbered.values_mut()).collect(),
            Some(Home::Numbered(number)) => self.numbered.get_mut(&number).into_iter().collect(),
            Some(_) => self.recycled.get_mut(self.pending).into_iter().collect(),
        };
        for buffer in buffers.into_iter().flatten().filter(|buffer| !buffer.is_shared()) {
            buffer.select(buffer.capacity(), 1, 0);
            memory::touch(buffer);
        }
    }
}

fn too_many(span: Span) -> Fault {
    span.fault(
        format!("more than {MAX_PENDING} asynchronous messages are pending"),
        "await completion sooner",
    )
}
