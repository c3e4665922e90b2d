//! The system calls with which a job is started and looked after.

mod bounded;
mod fork;
mod launch;
mod peer;
pub mod signals;
mod user;

pub use bounded::within;
pub use fork::{Forked, fork, fork_alone, retitle, silence};
pub use launch::{Change, adopt_orphans, has_children, launch, next_change};
pub use peer::Peer;
pub use user::User;
