//! Network benchmarks in coNCePTuaL, and the message-cost model fitted from them.
//!
//! Internal to trimtab, with no stable interface.
#![forbid(unsafe_code)]

mod calls;
pub mod language;
pub mod model;
pub mod op;
pub mod plan;
pub mod run;
pub mod simulate;
pub mod transport;
