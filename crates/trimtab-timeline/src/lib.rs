//! Timelines: one event model, the formats that it is read from and written to, and its viewer.
//!
//! Internal to trimtab, with no stable interface.
//!
//! ```
//! use trimtab_timeline::{Builder, ContainerId, Extra, Scale, Seconds, page, paje};
//!
//! let mut builder = Builder::new();
//! let job = builder.container(ContainerId::ROOT, "Job", "sort", Seconds(0.0));
//!
//! let phase = builder.states(job, "Phase");
//! builder.set_state(phase, Seconds(0.0), "scan");
//!
//! let readahead = builder.variable(job, "Readahead", "KiB", Scale::Log);
//! builder.sample(readahead, Seconds(0.0), 128.0);
//! builder.sample(readahead, Seconds(1.5), 4096.0);
//!
//! let decisions = builder.events(job, "Decision");
//! builder.event(decisions, Seconds(1.5), "Kept 4096 KiB: 2.1x the control.", Extra::NONE);
//!
//! let trace = builder.finish_at(Seconds(3.0));
//! paje::write(&trace, std::io::sink())?;
//! let html = page::report(&page::Report { title: "sort".into(), ..Default::default() }, &trace);
//! assert!(html.contains("<h1>sort</h1>"));
//! # Ok::<(), std::io::Error>(())
//! ```
#![forbid(unsafe_code)]

mod akypuera;
mod build;
mod error;
pub mod export;
mod load;
mod model;
pub mod mpi;
pub mod page;
pub mod paje;
pub mod stats;
pub mod view;
mod warnings;

pub use build::{Builder, Label, TrackId};
pub use error::Error;
pub use load::{Input, Options, Precision, RUN_TIMELINE, load, load_all};
pub use model::{
    Color, Container, ContainerId, Endpoint, Event, Extra, Field, Kind, Link, Name, Sample, Scale, Seconds,
    State, Trace, Track, Type, TypeId,
};
