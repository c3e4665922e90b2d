//! What both the preloaded library and trimtab itself compile. Only `std` may be used here.

pub mod abi;
pub mod call;
pub mod format;
pub mod settings;
pub mod tally;
