//! Results go to stdout, and progress and errors to stderr. A closed pipe is never a panic.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

/// Prints a command's result, as JSON or for people.
pub fn result(value: &(impl Serialize + Display), json: bool) -> Result<ExitCode> {
    let text = if json { serde_json::to_string_pretty(value)? } else { value.to_string() };
    writeln!(io::stdout(), "{}", text.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

/// Prints a line of progress or a warning.
pub fn note(message: impl Display) {
    // With stderr gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "trimtab: {message}");
}

/// Reports an error and gives the exit status for it. A reader that left early is no error.
pub fn failure(error: &anyhow::Error) -> ExitCode {
    let reader_left = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|io| io.kind() == io::ErrorKind::BrokenPipe);
    if reader_left {
        return ExitCode::SUCCESS;
    }
    note(format_args!("{error:#}"));
    ExitCode::FAILURE
}
