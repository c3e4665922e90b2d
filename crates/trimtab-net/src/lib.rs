//! Network benchmarks in coNCePTuaL, and the message-cost model fitted from them.
//!
//! Internal to trimtab, with no stable interface.
#![forbid(unsafe_code)]

mod calls;
pub mod model;
pub mod op;
pub mod simulate;
pub mod transport;
