//! The readers and writers, through the crate's interface.
#![allow(clippy::unwrap_used)]

mod akypuera;
mod model;
mod paje;
mod properties;

use std::fs;

use trimtab_timeline::export::dump;
use trimtab_timeline::{Error, Seconds, Trace, load};

/// Loads bytes from a file with the given name.
fn load_as(name: &str, bytes: impl AsRef<[u8]>) -> Result<Trace, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    load(&path)
}

/// The sorted lines of a dump that start with `kind`, with their extra fields.
fn lines(trace: &Trace, kind: &str, decimals: usize) -> Vec<String> {
    let options =
        dump::Options { decimals, extra_fields: true, end: Some(Seconds(f64::MAX)), ..Default::default() };
    let mut out = Vec::new();
    dump::write(trace, &options, &mut out).unwrap();
    let text = String::from_utf8(out).unwrap();
    let mut lines: Vec<String> = text.lines().filter(|line| line.starts_with(kind)).map(Into::into).collect();
    lines.sort();
    lines
}

/// The first track of states, as `value start-end/depth`.
fn states(trace: &Trace) -> String {
    let shown = trace.states()[0].items.iter();
    let shown = shown.map(|it| format!("{} {}-{}/{}", trace.text(it.value), it.start.0, it.end.0, it.depth));
    shown.collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_warns(trace: &Trace, parts: &[&str]) {
    let warnings = trace.warnings();
    let all_found = warnings.iter().zip(parts).all(|(warning, part)| warning.contains(part));
    assert!(all_found && warnings.len() == parts.len(), "{warnings:?}");
}
