//! The predeclared variables that a task keeps.

use crate::language::ast::CounterValues;
use crate::language::schedule::step::Payload;

/// The monotonic clock, which all processes of a host share.
pub fn now_ns() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

impl Tally {
    pub fn of(payload: &Payload) -> Tally {
        if payload.is_counted { Tally { messages: 1, bytes: payload.bytes } } else { Tally::default() }
    }

    pub fn add(&mut self, more: Tally) {
        *self = Tally { messages: self.messages + more.messages, bytes: self.bytes + more.bytes };
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// When the elapsed time was zero. Moving it on hides time from the program.
    pub origin_ns: i64,
    pub sent: Tally,
    pub received: Tally,
    pub bit_errors: u64,
}

/// Counters whose clock stands still.
#[derive(Clone, Copy)]
pub struct Stored {
    counters: Counters,
    elapsed_ns: i64,
}

impl Counters {
    pub fn zero() -> Self {
        Counters { origin_ns: now_ns(), ..Counters::default() }
    }

    pub fn store(self) -> Stored {
        Stored { counters: self, elapsed_ns: now_ns() - self.origin_ns }
    }
}

impl Stored {
    pub fn restore(self) -> Counters {
        Counters { origin_ns: now_ns() - self.elapsed_ns, ..self.counters }
    }

    pub fn values(&self) -> CounterValues {
        let Counters { sent, received, bit_errors, .. } = self.counters;
        let (bytes, messages) = (sent.bytes + received.bytes, sent.messages + received.messages);
        let mut values =
            [0, sent.bytes, received.bytes, bytes, sent.messages, received.messages, messages, bit_errors]
                .map(|count| count as f64);
        values[0] = self.elapsed_ns as f64 / 1e3;
        values
    }
}
