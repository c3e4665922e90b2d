//! The system calls with which a job is started and looked after.

mod bounded;
mod fork;
mod launch;
pub mod signals;
mod user;

pub use bounded::within;
pub use fork::{Forked, fork, retitle, silence};
pub use launch::{Change, adopt_orphans, launch, next_change};
pub use user::User;
