//! A loop of nothing but plain blocking messages, with all worked out beforehand. In shared memory a round trip
//! takes 300 ns, so even fetching a buffer for each message would show.

use std::ops::Range;

use super::buffers::Buffers;
use super::counters::{Counters, Tally};
use super::watchdog::Progress;
use crate::language::ast::Touching;
use crate::language::schedule::step::{Direction, Home, Step, StepKind, Transfer};
use crate::language::source::Span;
use crate::op::{Tag, Task};
use crate::transport::{Error, Transport};

/// Fewer rounds would not repay the preparation.
const LEAST_ROUNDS: u64 = 16;

struct Stroke {
    direction: Direction,
    peer: Task,
    tag: Tag,
    window: Range<usize>,
    tally: Tally,
    span: Span,
}

pub struct Rally<'a> {
    rounds: u64,
    strokes: Vec<Stroke>,
    memory: &'a mut [u8],
}

impl<'a> Rally<'a> {
    /// `None` for any other loop.
    pub fn of(rounds: u64, body: &[Step], buffers: &'a mut Buffers) -> Option<Self> {
        let buffer = buffers.next_recycled().filter(|_| rounds >= LEAST_ROUNDS)?;
        let stroke = |step: &Step| {
            let StepKind::Transfer(Transfer { direction, is_async: false, peer, payload }) = step.kind else {
                return None;
            };
            let is_plain = payload.home == Home::Recycled && payload.touching == Touching::None;
            let window = buffer
                .place(payload.bytes as usize, payload.alignment as usize, payload.offset as usize)
                .filter(|_| is_plain)?;
            Some(Stroke {
                direction,
                peer,
                tag: payload.tag,
                window,
                tally: Tally::of(&payload),
                span: step.span,
            })
        };
        let strokes = body.iter().map(stroke).collect::<Option<_>>()?;
        buffer.select(buffer.capacity(), 1, 0);
        Some(Rally { rounds, strokes, memory: buffer })
    }

    pub fn play(
        self,
        transport: &mut (impl Transport + ?Sized),
        progress: &Progress,
        counters: &mut Counters,
    ) -> Result<(), (Span, Error)> {
        for _ in 0..self.rounds {
            for &Stroke { direction, peer, tag, ref window, span, .. } in &self.strokes {
                progress.begin(span.line);
                let data = &mut self.memory[window.clone()];
                match direction {
                    Direction::Send => transport.send(peer, tag, data),
                    Direction::Receive => transport.recv(peer, tag, data),
                }
                .map_err(|error| (span, error))?;
            }
        }
        for Stroke { direction, tally, .. } in self.strokes {
            let total =
                if direction == Direction::Send { &mut counters.sent } else { &mut counters.received };
            total.add(Tally { messages: tally.messages * self.rounds, bytes: tally.bytes * self.rounds });
        }
        Ok(())
    }
}
