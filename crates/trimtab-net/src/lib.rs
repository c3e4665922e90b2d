//! Network benchmarks in coNCePTuaL, and the message-cost model fitted from them.
//!
//! Internal to trimtab, with no stable interface.
#![forbid(unsafe_code)]

pub mod language;
pub mod op;
pub mod plan;
pub mod run;
pub mod transport;
