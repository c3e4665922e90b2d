//! The library that trimtab preloads into MPI programs. Internal.
//!
//! It links to no MPI, and does nothing until a process calls `MPI_Init`. Whatever goes wrong in it, the
//! rank says so in one line and runs on untraced.

#[path = "../src/shared/mod.rs"]
pub mod shared;

mod clock;
mod comms;
mod completion;
mod exclusive;
mod exports;
mod hash;
mod intercept;
mod mpi;
mod recorder;
mod roster;
mod sink;
mod stopwatch;
mod symbols;
mod sys;
mod tracer;
mod waiting;

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("the tracer relies on the calling conventions of 64-bit little-endian Linux");
