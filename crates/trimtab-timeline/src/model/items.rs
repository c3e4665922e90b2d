//! What happens on a timeline. These are kept small, because a trace holds tens of millions.

use std::ops::{Add, Sub};
use std::time::Duration;

use super::{ContainerId, Extra, Name};

/// A time on a trace's axis, or a length of time. It resolves nanoseconds for the first 100 days.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Seconds(pub f64);

impl Seconds {
    pub fn from_nanos(nanos: i64) -> Self {
        Seconds(nanos as f64 / 1e9)
    }

    pub fn min(self, other: Self) -> Self {
        Seconds(self.0.min(other.0))
    }

    pub fn max(self, other: Self) -> Self {
        Seconds(self.0.max(other.0))
    }

    /// A total order in which the two zeros are equal.
    pub fn total_cmp(&self, other: &Self) -> std::cmp::Ordering {
        (self.0 + 0.0).total_cmp(&(other.0 + 0.0))
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Seconds(duration.as_secs_f64())
    }
}

impl Add for Seconds {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Seconds(self.0 + other.0)
    }
}

impl Sub for Seconds {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Seconds(self.0 - other.0)
    }
}

/// A period. It lies within the last state before it whose depth is one less.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub start: Seconds,
    pub end: Seconds,
    pub value: Name,
    pub depth: u32,
    pub extra: Extra,
}

/// A variable's value from `time` until the next sample or the end of its container. NaN means unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub time: Seconds,
    pub value: f64,
    pub extra: Extra,
}

/// Something that happened at one instant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub time: Seconds,
    pub value: Name,
    pub extra: Extra,
}

/// An arrow between two containers, such as a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub start: Seconds,
    pub end: Seconds,
    pub from: ContainerId,
    pub to: ContainerId,
    pub value: Name,
    /// What paired the two ends in the source file. It may be empty.
    pub key: Name,
    pub extra: Extra,
}

/// One end of a link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Endpoint {
    pub container: ContainerId,
    pub time: Seconds,
}
