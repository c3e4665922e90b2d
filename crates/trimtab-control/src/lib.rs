//! trimtab's decisions. Internal: nothing here is a stable interface.
//!
//! The crate is pure: no clock, files or threads. Live runs and replays drive the same [`Controller`].
#![forbid(unsafe_code)]

pub mod allot;
mod controller;
mod ladder;
mod ratio;
pub mod replay;
mod reward;
mod steering;
mod trial;

pub use controller::{Controller, Decision, Period, Proposal, Reason, Search, Setting};
pub use ladder::Ladder;
pub use ratio::Ratio;
pub use reward::{Goal, Sample};
pub use steering::{
    Cause, Estimate, Event, Options, PhaseAccount, Policy, Space, Steering, SteeringError, parse_slowdown,
};
pub use trial::{Evidence, Trial, Verdict};
